"""The first projection: complete a batch with its missing cells and its hidden units."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..._arrays.functions import at_least, at_most, inner
from ..._arrays.namespace import Array
from ..._arrays.random import Random
from ..._inference.chains.sampler import Chains
from ..._inference.ensemble import WeightedStates
from ..._inference.incomplete.bank import Bank
from ..._inference.incomplete.clamping import PartialRows, clamped
from ..._model.rbm import RBM
from ..dataset import BatchPart


class Completed(NamedTuple):
    """A completed batch.

    Attributes
    ----------
    mean : array of the shape of Θ
        T̄, the mean statistic.
    blocks : list of WeightedStates
        The completed rows: all blocks if `keep_rows` asked for them, else the first.
    activity : array of shape (n_hidden,)
        The hidden units' mean, before any shift towards a sparsity target.
    log_visible : scalar
        Mean of log p(v) + log Z, if it was asked for.
    """

    mean: Array
    blocks: list[WeightedStates]
    activity: Array
    log_visible: Array


@dataclass(frozen=True)
class Completion:
    """How rows get their hidden units.

    Attributes
    ----------
    sample : bool
        Draw h, instead of taking its mean.
    sparsity : float or None
        Shift each hidden field, so that the unit's mean moves to this target.
    keep_rows : bool
        Keep all the completed rows, and not only their mean statistic.
    """

    sample: bool = False
    sparsity: float | None = None
    keep_rows: bool = False

    @property
    def is_exact(self) -> bool:
        return not self.sample and self.sparsity is None

    def __call__(
        self,
        model: RBM,
        batch: Iterable[BatchPart],
        recent_activity: Array,
        random: Random,
        *,
        score: bool = False,
    ) -> Completed:
        kept: list[WeightedStates] = []
        mean: Array = None
        activity = log_visible = 0.0
        for part in batch:
            rows = WeightedStates.of(model, part.v, part.weights)
            activity = activity + part.weights @ rows.h
            if score:
                log_visible += inner(part.weights, rows.log_marginal(model))
            if self.sparsity is not None:
                shift = model.hidden.field(0 * recent_activity + self.sparsity)
                shift -= model.hidden.field(at_most(at_least(recent_activity, 1e-3), 1 - 1e-3))
                rows = WeightedStates.of(model, part.v, part.weights, rows.field + shift)
            if self.sample:
                rows = replace(rows, h=model.hidden.draw(rows.field, random))
            mean = rows.mean() if mean is None else mean + rows.mean()
            if self.keep_rows or not kept:
                kept.append(rows)
        return Completed(mean, kept, activity, log_visible)


def with_cells_drawn(bank: Bank, rows: PartialRows, random: Random) -> Array:
    """Draw the rows' missing cells from the bank's model.

    They start from one of the bank's hidden states, chosen by how well it explains the row, and
    then take a sweep with the observed cells clamped.
    """
    model = bank.model
    observed = rows.observed(model.visible)
    given = clamped(model, rows, model.hidden_field(observed))
    chains = Chains.from_hidden(given, bank.draw(rows, random), random)
    h = model.hidden.draw(given.hidden_field(chains.v), random)
    return observed + Chains.from_hidden(given, h, random).v
