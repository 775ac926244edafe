"""What every objective offers: a completed batch, a gradient, and products with the curvature."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

from ..._arrays.functions import inner
from ..._arrays.namespace import Array, Place
from ..._arrays.random import Random
from ..._inference.ensemble import Ensemble, WeightedStates
from ..._inference.incomplete.bank import Bank
from ..._inference.incomplete.clamping import PartialRows
from ..._model.layer import Layer
from ..._model.rbm import RBM
from ..dataset import BatchPart, Dataset
from ..solvers.cg import Curvature, Newton, summed
from ..solvers.preconditioner import Damping
from ..state import TrainingState
from ..summary import Summary
from .completion import Completed, Completion, with_cells_drawn
from .prior import Prior

BANK_SIZE = 128
_MOMENT_ROWS, _MOMENT_CELLS = 512, 2**23
_ODD_ROWS = 8


class Trust(NamedTuple):
    """How far a solver can rely on an objective's gradient and curvature.

    Attributes
    ----------
    damping : float
        What to add to the curvature, in units of the inverse preconditioner.
    n_cg_iter : int
        The iterations of conjugate gradients that it is precise enough for.
    radius : float
        The nats of KL divergence by which one step may move the model.
    max_relaxation : float
        The largest factor on a Newton step.
    n_states : int or None
        So many of the model's states show the curvature along one direction. None is all.
    """

    damping: float
    n_cg_iter: int
    radius: float
    max_relaxation: float
    n_states: int | None


# A few hundred chains miss most of the curvature, and overstate it along their own noise.
SAMPLED = Trust(damping=0.7, n_cg_iter=1, radius=16.0, max_relaxation=2.2, n_states=128)
# The quadratic understates the growth of rare states, which enumeration sees.
ENUMERATED = Trust(damping=0.1, n_cg_iter=3, radius=4.0, max_relaxation=1.4, n_states=None)
NOISELESS = Trust(damping=0.01, n_cg_iter=3, radius=1.0, max_relaxation=1.0, n_states=None)


@dataclass(frozen=True, eq=False)
class Objective(ABC):
    """The penalised likelihood of some rows. Subclasses differ in how they find E[T].

    Attributes
    ----------
    data : Dataset
    summary : Summary
    hidden : Layer
    completion : Completion
    n_sweeps : int or None
        Of the chains in a step. None leaves it to their measured mobility.
    whole_set : bool
        Whether every batch is the whole set.
    """

    data: Dataset
    summary: Summary
    hidden: Layer
    completion: Completion
    n_sweeps: int | None
    whole_set: bool

    keeps_chains: ClassVar[bool] = False
    """Whether Markov chains persist from step to step."""
    is_likelihood: ClassVar[bool] = True
    """Whether the gradient is the likelihood's, and not contrastive divergence's."""

    @property
    def is_exact(self) -> bool:
        """Whether every step sees the objective itself, with no noise."""
        return False

    @cached_property
    def trust(self) -> Trust:
        # A step may move the model further where it has more to learn.
        trust = SAMPLED._replace(radius=max(SAMPLED.radius, self.summary.variance / 3))
        if self.hidden.counts is None:  # the quadratic understates how unbounded units grow
            trust = trust._replace(radius=ENUMERATED.radius)
        if self.data.place.is_accelerator:  # its chains are many, and show the curvature well
            trust = trust._replace(n_cg_iter=ENUMERATED.n_cg_iter)
        return trust

    def damping(self, prior: Prior) -> Damping:
        """Return what the preconditioner adds to each layer's covariance."""
        return Damping.for_noise(self.summary.mean_variance)

    @property
    def row_cost(self) -> float:
        """The work for a row, as a share of that for a complete one."""
        return 1.0

    def is_clustered(self, state: TrainingState) -> bool:
        """Whether the model may have modes that are far apart. Only then do its guards pay."""
        return True

    def prior(self, state: TrainingState) -> Prior:
        return state.prior

    # One step

    def project(
        self, state: TrainingState, positions: Array | None, n_chains: int, random: Random
    ) -> tuple[TrainingState, "Projection"]:
        """Complete the rows at `positions`, or all rows."""
        batch = self.data.whole() if positions is None else self.data.batch(positions)
        if self.data.is_random:
            batch = self.drawn(batch, state.model, state.chains.h, random)
        rows = self.completion(state.model, batch, state.activity, random)
        return state, Projection(self, rows, state.prior, random)

    @abstractmethod
    def expect(self, state: TrainingState, problem: "Projection") -> tuple[TrainingState, Ensemble]:
        """Return states that stand for the current model."""

    def curvature(self, model: RBM, ensemble: Ensemble, problem: "Projection") -> Curvature:
        return summed(ensemble.fisher, partial(problem.prior.curvature, model))

    def odd_rise(self, rows: Completed, newton: Newton) -> Array | float:
        """Return the most that a whole step would raise a row, beyond the others' spread.

        No chain is near a rare row, so they miss its curvature. One step could make it a mode that
        then captures them all.
        """
        block = rows.blocks[0]
        xp, change = block.model.place.xp, block.model.with_theta(newton.step)
        gaps = block.h - rows.activity
        oddest = xp.argsort(-xp.vecdot(gaps, gaps))[: min(_ODD_ROWS, len(block))]
        v, h = xp.take(block.v, oddest, axis=0), xp.take(block.h, oddest, axis=0)
        rises = xp.vecdot(change.hidden_field(v), h) + change.visible_term(v)
        # The gain is the variance of the rise under the model.
        return xp.max(rises) - inner(newton.step, rows.mean) - 3 * abs(newton.gain) ** 0.5

    def drawn(
        self, batch: Iterable[BatchPart], model: RBM, h: Array, random: Random
    ) -> Iterator[BatchPart]:
        """Turn probabilities and missing cells into states. `h` is a sample from the model."""
        bank = Bank(model, h[: min(BANK_SIZE, h.shape[0]), :], is_sample=True)
        for v, missing, weights in batch:
            if self.data.is_grey:
                v = model.visible.realize(v, random)
            if missing is not None:
                v = with_cells_drawn(bank, PartialRows(v, missing), random)
            yield BatchPart(v, None, weights)

    @property
    def n_typical_rows(self) -> int:
        return min(2 * _MOMENT_ROWS, max(256, _MOMENT_CELLS // self.data.visible.full_size))

    def typical_states(
        self, state: TrainingState, rows: WeightedStates, random: Random
    ) -> WeightedStates:
        """Return some of the rows and of the chains, from which to learn the layers' moments."""
        model, xp = state.model, state.model.place.xp
        rows = rows.head(self.n_typical_rows)
        v = window(state.chains.v, _MOMENT_ROWS, random)
        weights = xp.concat([rows.weights, model.place.full(v.shape[0], 1 / v.shape[0])]) / 2
        return WeightedStates.of(model, xp.concat([rows.v, v]), weights)

    def with_fresh_chains(self, state: TrainingState, random: Random) -> TrainingState:
        """Return the state with chains that stand for its average model."""
        return state

    # Measurements between steps

    def sample(self, data: Dataset, size: int) -> Any:
        """Return some rows of `data` for `terms`. They have `weights`."""
        return data.head(size)

    def fixed_states(self, rows: BatchPart, state: TrainingState) -> Array:
        """Return states of some rows under the average model, always from the same noise."""
        noise = Random(state.average.place, 0)
        return next(self.drawn([rows], state.average, state.chains.h, noise)).v

    def terms(self, rows: Any, state: TrainingState) -> list[Array]:
        """Return states whose log p under the average model, first less second, scores the rows."""
        return [self.fixed_states(rows, state)]


@dataclass(frozen=True, eq=False)
class Projection:
    """The convex problem on one completed batch: maximise ⟨Θ, T̄⟩ - log Z(Θ) - penalty."""

    objective: Objective
    rows: Completed
    prior: Prior
    random: Random

    @property
    def trust(self) -> Trust:
        return self.objective.trust

    def expect(self, state: TrainingState) -> tuple[TrainingState, Ensemble]:
        return self.objective.expect(state, self)

    def gradient(self, model: RBM, ensemble: Ensemble) -> Array:
        gradient = self.rows.mean - ensemble.mean
        gradient -= self.prior.gradient(model)
        return gradient

    def curvature(self, model: RBM, ensemble: Ensemble) -> Curvature:
        """Return the negative Hessian: the Fisher matrix, plus the penalty's."""
        return self.objective.curvature(model, ensemble, self)

    def odd_rise(self, newton: Newton) -> Array | float:
        return self.objective.odd_rise(self.rows, newton)


def window(rows: Array, size: int, random: Random) -> Array:
    """Return at most `size` consecutive rows, from a random start and wrapping round."""
    place, n_rows = Place.of(rows), rows.shape[0]
    if n_rows <= size:
        return rows
    start = int(random.host.integers(n_rows))
    return place.xp.take(rows, place.arange(start, start + size) % n_rows, axis=0)
