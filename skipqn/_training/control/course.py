"""The course of a fit: explore while it gains, settle, and check the result."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..._arrays.random import Random
from ..dataset import Dataset
from ..loop import Loop
from ..objectives.objective import Objective
from ..solvers.solver import Solver
from ..state import TrainingState
from . import schedule
from .alpha import AlphaTuner
from .balance import CHECK_SHARE, balanced, needs_balancing
from .evaluator import Evaluator
from .length import Length
from .mixing import with_tuned_chains
from .schedule import Batches, Budget, pace

# The first review comes after so many steps, and the next whenever they have grown by this factor.
_FIRST_REVIEW, _SPACING = 32, 1.6
_HELD_SHARE, _MAX_HELD = 0.15, 4096


class Report(NamedTuple):
    """Where a call stands after a step."""

    state: TrainingState
    rows_done: float
    batch_size: int
    progress: float
    converged: bool = False
    passes: int = 0

    @property
    def shown_progress(self) -> float:
        """A guess at the share that is done, even while the fit's length is open."""
        return max(self.progress, schedule.HOLD * self.state.n_steps / (self.state.n_steps + 200))


@dataclass(frozen=True)
class Course:
    """One call of `fit`.

    Attributes
    ----------
    ends_itself : bool
        Whether to settle as soon as the fit stalls, however much of the budget is left.
    tunes_alpha : bool
    held_out : Dataset or None
        Rows that are never trained on.
    may_hold_out : bool
        Whether, without those, to hold some rows out while the fit explores.
    """

    objective: Objective
    solver: Solver
    batches: Batches
    budget: Budget
    ends_itself: bool
    tunes_alpha: bool
    held_out: Dataset | None
    may_hold_out: bool

    def run(self, state: TrainingState, random: Random) -> Iterator[Report]:
        """Take steps, and report after each."""
        objective, held_out = self._while_exploring(random)
        evaluator = Evaluator(objective, held_out or objective.data)
        alpha = None
        if self.tunes_alpha and held_out:
            alpha = AlphaTuner(objective, evaluator, state.prior.alpha)
            state = state.with_prior(replace(state.prior, alpha=alpha.guess))
        loop = Loop(objective, self.solver, random)
        report, budget = yield from self._explore(loop, state, Length(evaluator), alpha)

        if objective is not self.objective:
            loop = Loop(self.objective, self.solver, random, loop)
        is_checked = needs_balancing(loop, report.state, self.ends_itself)
        if is_checked:
            budget = replace(budget, max_time=(1 - CHECK_SHARE) * budget.max_time)
        report = yield from self._settle(loop, report, budget, alpha)

        state = self.objective.with_fresh_chains(report.state, random)
        if is_checked:
            state = self.objective.with_fresh_chains(balanced(loop, state, self.budget), random)
        yield report._replace(state=state)

    def _while_exploring(self, random: Random) -> tuple[Objective, Dataset | None]:
        data = self.objective.data
        if self.held_out is not None or not self.may_hold_out or data.effective_size < 20:
            return self.objective, self.held_out
        if halves := data.split(min(_HELD_SHARE, _MAX_HELD / data.effective_size), random.host):
            return replace(self.objective, data=halves[0]), halves[1]
        return self.objective, None

    def _explore(
        self, loop: Loop, state: TrainingState, length: Length, alpha: AlphaTuner | None
    ) -> Generator[Report, None, tuple[Report, Budget]]:
        """Take steps at full length. Return the last report, and the budget for the whole fit."""
        report = Report(_for_rows(state, loop), 0.0, 0, 0.0)
        next_review = float(_FIRST_REVIEW)
        while report.progress < schedule.HOLD:
            report = self._step(loop, report, self.budget, alpha)
            if report.progress == 1:
                break
            state = report.state
            if state.n_steps >= next_review:
                next_review *= _SPACING
                length.review(loop, state)
                if alpha:
                    state = state.with_prior(alpha.revised(state))
                state = with_tuned_chains(loop, state)
            report = report._replace(state=state, converged=state.n_steps >= length.earned)
            yield report
            if report.converged and self.ends_itself:
                return report, replace(
                    self.budget, n_steps=math.ceil(state.n_steps / schedule.HOLD)
                )
        return report, self.budget

    def _settle(
        self, loop: Loop, report: Report, budget: Budget, alpha: AlphaTuner | None
    ) -> Generator[Report, None, Report]:
        """Take ever shorter steps. Return the last report, which is not yielded."""
        report = report._replace(state=_for_rows(report.state, loop))
        while report.progress < 1:
            report = self._step(loop, report, budget, alpha)
            if report.state.is_stationary and self.ends_itself:
                report = report._replace(progress=1.0, converged=True)
            if report.progress < 1:
                yield report
        return report

    def _step(self, loop: Loop, report: Report, budget: Budget, alpha: AlphaTuner | None) -> Report:
        state, pass_length = report.state, self.objective.data.pass_length
        n_chains = wanted = self.batches.size(state.n_steps)
        if loop.objective.whole_set:
            wanted = pass_length
        elif not loop.objective.data.is_random:
            wanted = min(wanted, pass_length)
        n_rows = int(min(wanted, budget.n_rows - report.rows_done))
        speed, prior = pace(report.progress), state.prior
        state = state._replace(prior=alpha.tightened(prior, speed)) if alpha else state
        state = loop.step(state, n_rows, n_chains, speed * n_rows / wanted)._replace(prior=prior)
        rows_done = report.rows_done + n_rows
        progress = budget.progress(rows_done, state.n_steps)
        return Report(
            state, rows_done, n_rows, progress, report.converged, int(rows_done // pass_length)
        )


def _for_rows(state: TrainingState, loop: Loop) -> TrainingState:
    """Share the prior among the loop's rows."""
    return state.with_prior(replace(state.prior, n_rows=loop.objective.data.total))
