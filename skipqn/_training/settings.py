"""An estimator's settings for training, and what follows from them and the data."""

import math
from dataclasses import dataclass, replace

from .._arrays.random import Random
from .._inference.enumeration import Enumeration
from .._model.layer import Layer
from .control.course import Course
from .control.schedule import Batches, Budget
from .dataset import Dataset
from .loop import MIN_CHAINS
from .objectives.completion import Completion
from .objectives.enumerated import Enumerated
from .objectives.objective import Objective
from .objectives.own_columns import OwnColumns
from .objectives.prior import Prior, default_l1_ratio, first_alpha
from .objectives.sampled import Contrastive, Persistent
from .solvers.solver import Solver
from .state import TrainingState, first_model
from .summary import Summary

# With n_iter="auto", a fit takes at most so many steps, or so many on the whole set.
MAX_STEPS, _MAX_WHOLE_STEPS = 10_000, 1000
# Enumeration pays while its table has at most this many cells, and few states for each row.
_EXACT_CELLS, _STATES_PER_ROW = 2**18, 2
_WHOLE_SET_CELLS = 2**21
# A fit of fewer steps than this is over before rows that are held out could tell it anything.
_STEPS_TO_HOLD_OUT = 150
# With sparsity="auto", the share of the hidden units that is on in a row, but at least so many.
_SPARSITY, _ACTIVE_UNITS = 0.04, 6


@dataclass(frozen=True)
class TrainingSettings:
    """The estimators' parameters of these names. None stands for "auto", unless that is a value."""

    solver: Solver
    alpha: float | None
    l1_ratio: float | None
    sparsity: float | str | None
    n_iter: int | None
    batch_size: int | str | None
    max_time: float | None
    expectation: str
    n_gibbs_steps: int | None
    completion: str
    persistent: bool

    def check(self, visible: Layer, hidden: Layer) -> None:
        """Refuse an exact fit that would be too large, before any work is done."""
        if self.expectation == "exact":
            Enumeration(visible, hidden).check(training=True)

    def objective(self, data: Dataset, hidden: Layer) -> Objective:
        """Return the objective of a fit."""
        objective = self.batch_objective(data, Summary.of(data), hidden, len(data.index))
        whole = replace(objective, whole_set=True)
        if self.batch_size == "auto":  # a small set with no noise at all is best taken whole
            is_small = len(data.index) * data.visible.size <= _WHOLE_SET_CELLS
            if not (is_small and whole.is_exact and self.solver.is_second_order):
                return objective
        elif self.batch_size is not None:
            return objective
        if not whole.is_exact:
            return whole
        # A line search must see small differences.
        return replace(whole, data=replace(data, place=data.place.double))

    def batch_objective(
        self, data: Dataset, summary: Summary, hidden: Layer, n_rows: int
    ) -> Objective:
        """Return the objective for steps on batches, out of about `n_rows` distinct rows."""
        kind: type[Objective] = Persistent if self.persistent else Contrastive
        if data.is_scant:
            kind = OwnColumns
        elif self.expectation == "exact" or self._prefers_enumeration(data, hidden, n_rows):
            kind = Enumerated
        keep_rows = self.solver.compares_rows_with_chains or not self.persistent
        sparsity = self._sparsity(data.visible, hidden)
        completion = Completion(self.completion == "sample", sparsity, keep_rows)
        return kind(data, summary, hidden, completion, self.n_gibbs_steps, whole_set=False)

    def _prefers_enumeration(self, data: Dataset, hidden: Layer, n_rows: int) -> bool:
        if self.expectation != "auto" or not self.solver.is_second_order:
            return False
        states = Enumeration(data.visible, hidden)
        is_cheap = states.n_cells <= _EXACT_CELLS and not data.place.is_accelerator
        return is_cheap and states.n_states <= _STATES_PER_ROW * max(n_rows, 32)

    def _sparsity(self, visible: Layer, hidden: Layer) -> float | None:
        """Rare units suit the parts of images and texts. In a table they lose information."""
        if not isinstance(self.sparsity, str):
            return self.sparsity
        if visible.counts is None or (visible.counts == 2).mean() < 0.9:
            return None
        return min(0.3, max(_SPARSITY, _ACTIVE_UNITS / hidden.size))

    def prior(self, objective: Objective, n_rows: float, repeats: float) -> Prior:
        """Return the first prior, for data in which each observation has the weight `repeats`."""
        summary = objective.summary
        alpha = first_alpha(summary) * repeats if self.alpha is None else self.alpha
        l1_ratio = self.l1_ratio
        if l1_ratio is None:
            smaller_layer = min(objective.data.visible.n_units, objective.hidden.size)
            l1_ratio = default_l1_ratio(summary, alpha / n_rows, smaller_layer)
        return Prior(float(alpha), float(l1_ratio), n_rows)

    def first_state(self, objective: Objective, random: Random) -> TrainingState:
        data, hidden, summary = objective.data, objective.hidden, objective.summary
        prior = self.prior(objective, data.total, data.total / data.effective_size)
        model = first_model(data.visible, hidden, summary, objective.completion.sparsity, random)
        field = model.hidden_field(data.place.array(summary.mean))
        h = hidden.draw(field + data.place.full((MIN_CHAINS, 1), 0.0), random)
        return TrainingState.start(model, prior, h, random)

    def course(self, objective: Objective, held_out: Dataset | None, started: float) -> Course:
        data, size = objective.data, self.batch_size
        budget = Budget(started, max_time=self.max_time or math.inf)
        ends_itself = self.n_iter is None and self.max_time is None
        if ends_itself:
            budget = replace(budget, n_steps=_MAX_WHOLE_STEPS if objective.whole_set else MAX_STEPS)
        elif self.n_iter is not None:
            budget = replace(budget, n_rows=float(self.n_iter * data.pass_length))

        batches = Batches.for_fit(objective, size, budget.n_rows)
        step_rows = data.pass_length if objective.whole_set else batches.first
        takes_all = size is None or (not isinstance(size, str) and size >= data.pass_length)
        tunes_alpha = self.alpha is None
        is_long = budget.n_rows >= _STEPS_TO_HOLD_OUT * step_rows
        may_hold_out = (tunes_alpha or ends_itself) and is_long and not takes_all
        return Course(
            objective,
            self.solver,
            batches,
            budget,
            ends_itself,
            tunes_alpha,
            held_out,
            may_hold_out,
        )
