"""The first projection: complete a batch with its hidden units and missing cells."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .._arrays.functions import at_least, at_most, inner
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.ensemble import WeightedStates
from .._inference.missing import Incomplete
from .._model.rbm import RBM
from .dataset import BatchPart

_CLAMPED_SWEEPS = 2
_MAX_EXACT_HIDDEN = 8


@dataclass(frozen=True, eq=False)
class Completed:
    """A completed batch.

    Attributes
    ----------
    mean : array of the shape of Θ
        T̄, the mean statistic.
    blocks : list of WeightedStates
        The completed rows: all blocks if the trainer asked for them, else the first.
    log_visible : scalar
        Mean of log p(v) + log Z, if it was asked for.
    """

    mean: Array
    blocks: list[WeightedStates]
    log_visible: Array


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
    ) -> tuple[Completed, Array]:
        """Complete the batch. Also return the hidden units' mean before any shift."""
        mean, log_visible, use, kept = None, 0.0, 0.0, []  # type: ignore[var-annotated]
        for block in batch:
            field = model.hidden_field(block.v)
            h = model.hidden.mean(field)
            use = use + block.weights @ h
            if score:
                log_visible += inner(block.weights, model.log_visible(block.v, field))
            if self.sparsity is not None:
                now = model.hidden.field(at_most(at_least(activity, 1e-3), 1 - 1e-3))
                h = model.hidden.mean(field + (math.log(self.sparsity / (1 - self.sparsity)) - now))
            states = WeightedStates(
                model, block.v, random.bernoulli(h) if self.sample else h, block.weights
            )
            mean = states.weighted_sum() if mean is None else mean + states.weighted_sum()
            if self.keep_rows or not kept:
                kept.append(states)
        return Completed(mean, kept, log_visible), use


def draw_states(model: RBM, batch: Iterable[BatchPart], random: Random) -> Iterator[BatchPart]:
    """Turn probabilities and missing cells into states of the visible layer."""
    for v, missing, weights in batch:
        v = model.visible.realize(v, random)
        if missing is not None:
            v = Incomplete(model, v, missing).draw(random, _CLAMPED_SWEEPS, _MAX_EXACT_HIDDEN)
        yield BatchPart(v, None, weights)
