"""The course of a fit: explore while it gains, settle, and check the result."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

from .._arrays.random import Random
from .alpha import AlphaTuner
from .balance import balanced
from .dataset import Dataset
from .loop import Loop
from .probe import Probe
from .problem import Problem
from .review import Review
from .schedule import HOLD, Batches, Budget, pace
from .state import TrainingState

# With n_iter="auto", a fit explores for at most HOLD of these steps.
MAX_STEPS = 10_000
# A fit that has settled within this share of its bound may explore again.
_SHORT_SHARE = 0.15
_HELD_SHARE, _MAX_HELD = 0.15, 4096
# The share of the training's work that the final check may take. A round of it costs about so many
# steps, so a fit of a set length is checked only if that share covers one.
_CHECK_SHARE, _ROUND_STEPS = 0.06, 30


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
        labels = problem.labels.probe(problem.data, held) if problem.labels and held else None
        probe = Probe(problem, held or problem.data)
        alpha = AlphaTuner(probe, state.prior.alpha, labels) if self.tunes_alpha and held else None
        checks = Review(probe, alpha, labels)
        report = Report(state.with_prior(alpha=alpha.first) if alpha else state, 0.0, 0, 0.0)
        while True:
            loop = Loop(problem, random)
            report, budget = yield from self._explore(loop, report, checks)
            if is_checked := self._deserves_check(report.state):
                budget = replace(budget, max_time=(1 - _CHECK_SHARE) * budget.max_time)
            loop = loop if problem is self.problem else Loop(self.problem, random)
            report = yield from self._settle(loop, report, budget, alpha)
            state = report.state
            may_go_on = self.ends_itself and state.n_steps < _SHORT_SHARE * self.budget.n_steps
            if not (may_go_on and checks.reopen_if_gained(problem, state)):
                break
            report = replace(report, progress=0.0, converged=False)
        if is_checked:
            state = self._with_fresh_chains(loop, state)
            max_sweeps = _CHECK_SHARE * state.n_steps * len(state.chains) * (2 + state.n_sweeps)
            state = balanced(loop, state, max_sweeps, self.budget)
        yield replace(report, state=self._with_fresh_chains(loop, state))

    def _with_fresh_chains(self, loop: Loop, state: TrainingState) -> TrainingState:
        if self.problem.enumeration is None:
            return state
        return replace(state, chains=loop.exact_chains(state.average))

    def _explore(
        self, loop: Loop, report: Report, checks: Review
    ) -> Generator[Report, None, tuple[Report, Budget]]:
        """Take steps at full length. Return the last report, and the budget for the whole fit."""
        report = replace(report, state=report.state.with_prior(n_rows=loop.problem.data.total))
        while report.progress < HOLD:
            report = self._step(loop, report, self.budget, checks.alpha)
            if checks.is_due(report.state) and report.progress < 1:
                report = replace(report, state=checks.run(loop, report.state))
            report = replace(report, converged=report.state.n_steps >= checks.last_step)
            if report.progress < 1:
                yield report
            if report.converged and self.ends_itself:
                return report, replace(self.budget, n_steps=math.ceil(report.state.n_steps / HOLD))
        return report, self.budget

    def _settle(
        self, loop: Loop, report: Report, budget: Budget, alpha: AlphaTuner | None
    ) -> Generator[Report, None, Report]:
        """Take ever shorter steps. Return the last report, which is not yielded."""
        report = replace(report, state=report.state.with_prior(n_rows=loop.problem.data.total))
        while report.progress < 1:
            report = self._step(loop, report, budget, alpha)
            if report.state.is_stationary and self.ends_itself:
                report = replace(report, progress=1.0, converged=True)
            if report.progress < 1:
                yield report
        return report

    def _while_exploring(self, random: Random) -> tuple[Problem, Dataset | None]:
        data = self.problem.data
        if self.held_out is not None or not self.may_hold_out or data.effective_size < 20:
            return self.problem, self.held_out
        if halves := data.split(min(_HELD_SHARE, _MAX_HELD / data.effective_size), random.host):
            return replace(self.problem, data=halves[0]), halves[1]
        return self.problem, self.held_out

    def _step(self, loop: Loop, report: Report, budget: Budget, alpha: AlphaTuner | None) -> Report:
        state, data = report.state, loop.problem.data
        n_chains = wanted = self.batches.size(state.n_steps)
        if loop.problem.whole_set or not data.is_random:
            length = self.problem.data.pass_length
            wanted = length if loop.problem.whole_set else min(wanted, length)
        n_rows = int(min(wanted, budget.n_rows - report.rows_done))
        speed, prior = pace(report.progress), state.prior
        state = replace(state, prior=alpha.tightened(prior, speed)) if alpha else state
        state = replace(loop.step(state, n_rows, n_chains, speed * n_rows / wanted), prior=prior)
        progress = budget.progress(report.rows_done + n_rows, state.n_steps)
        passes = int((report.rows_done + n_rows) // self.problem.data.pass_length)
        return Report(state, report.rows_done + n_rows, n_rows, progress, report.converged, passes)

    def _deserves_check(self, explored: TrainingState) -> bool:
        problem, trainer = self.problem, self.problem.trainer
        is_likelihood = trainer.completion.sparsity is None and not problem.labels
        # Even with exact expectations, an average of iterates need not have their shares.
        has_samples = trainer.keeps_chains if problem.has_chains else bool(problem.enumeration)
        is_averaged = has_samples and trainer.averages and not problem.is_deterministic
        is_long = _CHECK_SHARE * explored.n_steps / HOLD >= _ROUND_STEPS
        # Between two unbounded layers, a small step can raise a mode that no chain has seen.
        is_safe = any(x.counts is not None for x in (explored.model.visible, explored.model.hidden))
        return is_likelihood and is_averaged and is_safe and (self.ends_itself or is_long)
