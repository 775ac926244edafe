"""The course of a fit: explore while it gains, settle, and check the result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._arrays.random import Random
from .._inference.regions import N_CHAINS
from .balance import FIRST_STEPS, balanced
from .dataset import Dataset
from .loop import Loop, Problem
from .probe import Probe
from .review import Review
from .schedule import HOLD, Batches, Budget, pace, stream_pace
from .state import TrainingState

# With n_iter="auto", a fit explores for at most HOLD of these steps.
MAX_STEPS = 10_000
_HELD_SHARE, _MAX_HELD = 0.15, 4096
# The share of the training's work that the final check may take.
_CHECK_SHARE = 0.06


@dataclass(frozen=True)
class Report:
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
        return max(self.progress, HOLD * self.state.n_steps / (self.state.n_steps + 200))


@dataclass(frozen=True)
class Course:
    """One call of `fit`.

    Attributes
    ----------
    ends_itself : bool
        Whether to settle as soon as the fit stalls, however much of the budget is left.
    tunes_alpha : bool
    held_out : Dataset or None
        Rows that are never trained on. Without them, the fit holds some out while it explores.
    may_hold_out : bool
    """

    problem: Problem
    batches: Batches
    budget: Budget
    ends_itself: bool
    tunes_alpha: bool
    held_out: Dataset | None
    may_hold_out: bool

    def run(self, state: TrainingState, random: Random) -> Iterator[Report]:
        """Take steps, and report after each."""
        problem, held = self._while_exploring(random)
        loop, budget = Loop(problem, random), self.budget
        state = state.with_prior(n_rows=problem.data.total)
        guess = state.prior.alpha if self.tunes_alpha and held else None
        checks = Review(Probe(held or problem.data), guess, is_held_out=held is not None)
        report = Report(state, 0.0, 0, 0.0)
        while report.progress < HOLD:
            report = self._step(loop, report, budget)
            if checks.is_due(report.state) and report.progress < 1:
                state = checks.run(loop, report.state)
                report = replace(report, state=state, converged=checks.has_stalled)
                if checks.has_stalled and self.ends_itself:
                    budget = replace(budget, n_steps=math.ceil(state.n_steps / HOLD))
            if report.progress < 1:
                yield report
        if problem is not self.problem:
            loop = Loop(self.problem, random)
            report = replace(report, state=report.state.with_prior(n_rows=self.problem.data.total))
        while report.progress < 1:
            report = self._step(loop, report, budget)
            if report.state.is_stationary and self.ends_itself:
                report = replace(report, progress=1.0, converged=True)
            if report.progress < 1:
                yield report
        yield replace(report, state=self._checked(loop, report))

    def _while_exploring(self, random: Random) -> tuple[Problem, Dataset | None]:
        data = self.problem.data
        if self.held_out is not None or not self.may_hold_out or data.effective_size < 20:
            return self.problem, self.held_out
        if halves := data.split(min(_HELD_SHARE, _MAX_HELD / data.effective_size), random.host):
            return replace(self.problem, data=halves[0]), halves[1]
        return self.problem, self.held_out

    def _step(self, loop: Loop, report: Report, budget: Budget) -> Report:
        state, data = report.state, loop.problem.data
        n_chains = wanted = self.batches.size(state.n_steps)
        if loop.problem.whole_set or not data.is_random:
            length = self.problem.data.pass_length
            wanted = length if loop.problem.whole_set else min(wanted, length)
        n_rows = int(min(wanted, budget.n_rows - report.rows_done))
        state = loop.step(state, n_rows, n_chains, pace(report.progress) * n_rows / wanted)
        progress = budget.progress(report.rows_done + n_rows, state.n_steps)
        passes = int((report.rows_done + n_rows) // self.problem.data.pass_length)
        return Report(state, report.rows_done + n_rows, n_rows, progress, report.converged, passes)

    def _checked(self, loop: Loop, report: Report) -> TrainingState:
        state, trainer = report.state, self.problem.trainer
        if self.problem.enumeration is not None:
            return replace(state, chains=loop.exact_chains(state.average))
        max_sweeps = _CHECK_SHARE * state.n_steps * len(state.chains) * (2 + state.n_sweeps)
        is_likelihood = (
            trainer.keeps_chains
            and trainer.averages
            and trainer.completion.sparsity is None
            and not self.problem.labels
        )
        if is_likelihood and (self.ends_itself or max_sweeps > 3 * FIRST_STEPS * N_CHAINS):
            return balanced(loop, state, max_sweeps)
        return state


def stream_steps(
    loop: Loop, state: TrainingState, batches: Batches, n_rows: int
) -> Iterator[Report]:
    """Take steps over `n_rows` rows. More data will follow, so they shrink only slowly."""
    n_steps = max(1, round(n_rows / batches.size(state.n_steps)))
    for step in range(1, n_steps + 1):
        size = min(n_rows // n_steps, batches.last)
        state = loop.step(state, size, batches.size(state.n_steps), stream_pace(state.n_steps))
        yield Report(state, step * size, size, step / n_steps)
