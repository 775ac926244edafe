"""The objective of a model that is small enough to list the states of one layer."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial

from ..._arrays.namespace import Array
from ..._arrays.random import Random
from ..._inference.chains.sampler import Chains
from ..._inference.ensemble import Ensemble, WeightedStates
from ..._inference.enumeration import Enumeration
from ..._model.rbm import RBM
from ..solvers.cg import Curvature, summed
from ..solvers.preconditioner import EXACT_DAMPING, Damping
from ..state import TrainingState
from .completion import Completed
from .objective import BANK_SIZE, ENUMERATED, NOISELESS, Objective, Projection, Trust
from .prior import Prior


class Enumerated(Objective):
    """Expectations are exact. If the batch is too, a solver can search along a line."""

    @cached_property
    def enumeration(self) -> Enumeration:
        return Enumeration(self.data.visible, self.hidden)

    @cached_property
    def enumerate(self) -> Callable[[RBM], tuple[Ensemble, Array]]:
        """Gives a model's ensemble and log Z. A line search ends where the next step starts."""
        return lru_cache(2)(self.enumeration.ensemble)

    @cached_property
    def complete(self) -> Callable[[RBM], Completed]:
        """Completes all rows with a model, if that needs no randomness."""
        data, completion, unused = self.data, self.completion, Random(self.data.place, 0)
        return lru_cache(2)(lambda model: completion(model, data.whole(), None, unused, score=True))

    @property
    def is_exact(self) -> bool:
        return self.whole_set and not self.data.is_random and self.completion.is_exact

    @cached_property
    def trust(self) -> Trust:
        return NOISELESS if self.is_exact else ENUMERATED

    def damping(self, prior: Prior) -> Damping:
        return EXACT_DAMPING if self.is_exact else super().damping(prior)

    def project(
        self, state: TrainingState, positions: Array | None, n_chains: int, random: Random
    ) -> tuple[TrainingState, Projection]:
        if self.is_exact:
            return state, ExactProjection(self, self.complete(state.model), state.prior, random)
        if self.data.missing_share:
            state = state._replace(chains=self._chains(state.model, random))
        return super().project(state, positions, n_chains, random)

    def expect(self, state: TrainingState, problem: Projection) -> tuple[TrainingState, Ensemble]:
        return state, self.enumerate(state.model)[0]

    def curvature(self, model: RBM, ensemble: Ensemble, problem: Projection) -> Curvature:
        of_pseudo_row = partial(problem.prior.pseudo_curvature, model)
        return summed(super().curvature(model, ensemble, problem), of_pseudo_row)

    def typical_states(
        self, state: TrainingState, rows: WeightedStates, random: Random
    ) -> WeightedStates:
        state = state._replace(chains=self._chains(state.model, random))
        return super().typical_states(state, rows, random)

    def with_fresh_chains(self, state: TrainingState, random: Random) -> TrainingState:
        return state._replace(chains=self._chains(state.average, random))

    def _chains(self, model: RBM, random: Random) -> Chains:
        weights = model.place.xp.concat([b.weights for b in self.enumerate(model)[0].blocks])
        return Chains(*self.enumeration.draw(model, random.choice(weights, BANK_SIZE), random))


class ExactProjection(Projection):
    """A projection of all rows with no noise, so that values can be compared."""

    objective: Enumerated

    def value(self, model: RBM) -> float:
        """Return the value of the convex problem, whose rows stay as they were completed."""
        fit = model.place.xp.vecdot(model.theta, self.rows.mean)
        return float(fit - self.objective.enumerate(model)[1] - self.prior.value(model))

    def log_likelihood(self, model: RBM) -> float:
        """Return the penalised log-likelihood, with the rows completed by `model`."""
        fit = self.objective.complete(model).log_visible
        return float(fit - self.objective.enumerate(model)[1] - self.prior.value(model))

    def likelihood_gradient(self, model: RBM) -> Array:
        problem = replace(self, rows=self.objective.complete(model))
        return problem.gradient(model, self.objective.enumerate(model)[0])
