"""The first projection: complete a batch with its hidden units and missing cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .._arrays.functions import at_least, at_most, inner
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.bank import Bank
from .._inference.clamping import PartialRows, clamped
from .._inference.ensemble import WeightedStates
from .._inference.sampler import Chains
from .._model.rbm import RBM
from .cg import Curvature
from .dataset import BatchPart, Dataset

BANK_SIZE, _CLAMPED_SWEEPS = 128, 2


@dataclass(frozen=True, eq=False)
class Completed:
    """A completed batch.

    Attributes
    ----------
    mean : array of the shape of Θ
        T̄, the mean statistic.
    blocks : list of WeightedStates
        The completed rows: all blocks if the trainer asked for them, else the first.
    activity : array of shape (n_hidden,)
        The hidden units' mean, before any shift towards a sparsity target.
    log_visible : scalar
        Mean of log p(v) + log Z, if it was asked for.
    label_curvature : callable or None
        Of a hybrid objective's second term, whose gradient is then part of `mean`.
    """

    mean: Array
    blocks: list[WeightedStates]
    activity: Array
    log_visible: Array
    label_curvature: Curvature | None = None


@dataclass(frozen=True)
class Completion:
    """Settings of the first projection.

    Attributes
    ----------
    sample : bool
        Draw h, instead of taking its mean.
    sparsity : float or None
        Shift each hidden field, so that the unit's mean moves to this target.
    keep_rows : bool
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
        activity: Array,
        random: Random,
        *,
        score: bool,
    ) -> Completed:
        """Complete the batch. `activity` is the hidden units' recent mean."""
        mean, log_visible, use, kept = None, 0.0, 0.0, []  # type: ignore[var-annotated]
        for part in batch:
            rows = WeightedStates.of(model, part.v, part.weights)
            use = use + part.weights @ rows.h
            if score:
                log_visible += inner(part.weights, rows.log_marginal(model))
            if self.sparsity is not None:
                shift = model.hidden.field(0 * activity + self.sparsity)
                shift -= model.hidden.field(at_most(at_least(activity, 1e-3), 1 - 1e-3))
                rows = WeightedStates.of(model, part.v, part.weights, rows.field + shift)
            if self.sample:
                rows = replace(rows, other=model.hidden.draw(rows.field, random))
            mean = rows.weighted_sum() if mean is None else mean + rows.weighted_sum()
            if self.keep_rows or not kept:
                kept.append(rows)
        return Completed(mean, kept, use, log_visible)


def draw_states(
    data: Dataset, batch: Iterable[BatchPart], model: RBM, h: Array, random: Random
) -> Iterator[BatchPart]:
    """Turn probabilities and missing cells into states of the visible layer.

    A row's missing cells start from one of the model's hidden states `h`, chosen by how well it
    explains the row, and then take a few clamped sweeps. In scant data they stay missing, as 0.
    """
    bank = Bank(model, h, is_sample=True)
    for v, missing, weights in batch:
        v = model.visible.realize(v, random) if data.is_grey else v
        if missing is not None and data.is_scant:
            yield BatchPart(PartialRows(v, missing).observed(model.visible), missing, weights)
            continue
        if missing is not None:
            rows = PartialRows(v, missing)
            observed = rows.observed(model.visible)
            given = clamped(model, rows, model.hidden_field(observed))
            chains = Chains.from_hidden(given, bank.draw(rows, random), random)
            for _ in range(_CLAMPED_SWEEPS):
                fresh = model.hidden.draw(given.hidden_field(chains.v), random)
                chains = Chains.from_hidden(given, fresh, random)
            v = observed + chains.v
        yield BatchPart(v, None, weights)


def fixed_states(data: Dataset, rows: BatchPart, model: RBM, chains: Chains) -> Array:
    """Return `draw_states` of some rows, always from the same noise."""
    return next(draw_states(data, [rows], model, chains[:BANK_SIZE].h, Random(model.place, 0))).v
