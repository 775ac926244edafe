"""Watch a fit: record its history, stop it early, and notice if it diverges."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays.functions import inner
from .._arrays.random import Random
from .._inference import scores
from .._model.rbm import RBM
from .._training.completion import draw_states
from .._training.loop import Report
from .._training.state import TrainingState
from .preparation import PreparedFit

_PROBE_ROWS, _VALIDATION_ROWS, _VALIDATION_COLUMNS = 128, 1000, 64
_MAX_RECORDS = 200
# Passes over a small set are single steps, too short to tell a plateau from noise.
_MIN_STEPS_BETWEEN_VALIDATIONS = 10


class Monitor:
    """Keeps a record at the end of a pass, but no more than 200 in a fit.

    Attributes
    ----------
    latest : Report or None
    """

    def __init__(self, job: PreparedFit, patience: int) -> None:
        self._data, self._schedule, self._patience = (
            job.problem.data,
            job.problem.schedule,
            patience,
        )
        self._probe = self._data.head(_PROBE_ROWS)
        self._validation = job.held_out.head(_VALIDATION_ROWS) if job.held_out else None
        columns = job.random.host.permutation(self._data.units.n_units)
        self._columns = columns[:_VALIDATION_COLUMNS].tolist()
        self._records: list[dict[str, float]] = []
        self._passes, self._progress, self._n_steps = 0, 0.0, 0
        self.latest: Report | None = None
        self._best: Report | None = None
        self._best_score, self._n_worse = -math.inf, 0

    @property
    def _is_over(self) -> bool:
        return self._progress == 1 or self._n_worse >= self._patience

    @property
    def state(self) -> TrainingState:
        """The latest state or, once a fit with validation rows is over, the best."""
        report = self._best if self._best and self._is_over else self.latest
        assert report is not None
        return report.state

    def follow(self, steps: Iterator[Report], bar: Any) -> bool:
        """Take steps up to the next record, and return whether the fit is over."""
        for report in steps:
            self.latest = report
            if bar is not None:
                bar.update(int(100 * report.progress) - bar.n)
            if self._is_due(report):
                self.record(report)
                return self._is_over
        return True

    def _is_due(self, report: Report) -> bool:
        gap = 1 if self._validation is None else _MIN_STEPS_BETWEEN_VALIDATIONS
        return report.progress == 1 or (
            report.rows_done // self._data.pass_length > self._passes
            and (report.progress - self._progress) * _MAX_RECORDS > 1
            and report.state.n_steps - self._n_steps >= gap
        )

    def record(self, report: Report) -> None:
        model = report.state.average
        self._passes = int(report.rows_done // self._data.pass_length)
        self._progress, self._n_steps = report.progress, report.state.n_steps
        record = {
            "n_iter": max(1, self._passes),
            "n_steps": report.state.n_steps,
            "batch_size": report.batch_size,
            "time": self._schedule.elapsed(),
            "reconstruction_score": self._reconstruction_score(model),
        }
        if not math.isfinite(record["reconstruction_score"]):
            raise _diverged()
        if self._validation is not None:
            record["validation_score"] = score = self._validation_score(model)
            self._n_worse = 0 if score > self._best_score + 1e-4 else self._n_worse + 1
            if score > self._best_score:
                self._best, self._best_score = report, score
        self._records.append(record)

    def _reconstruction_score(self, model: RBM) -> float:
        v, missing, weights = self._probe
        return float(inner(weights, scores.reconstruction(model, v, missing)))

    def _validation_score(self, model: RBM) -> float:
        """Estimate the held-out pseudo-likelihood, from the same columns and noise each time."""
        assert self._validation is not None
        rows = next(draw_states(model, [self._validation], Random(model.place, 0)))
        score = scores.pseudo_likelihood(model, rows.v, self._validation.missing, self._columns)
        return float(inner(rows.weights, score)) * model.visible.n_units / len(self._columns)

    def history(self) -> dict[str, np.ndarray]:
        return {key: np.array([row[key] for row in self._records]) for key in self._records[0]}

    def check(self) -> None:
        """Refuse a model that reconstructs its own training rows far worse than noise does."""
        model = self.state.average
        place, units = model.place, model.visible
        if not bool(place.xp.all(place.xp.isfinite(model.theta))):
            raise _diverged()
        if not self._schedule.sees_all_rows and len(self._data.index) < 100:
            return  # a few odd rows are no evidence
        noise = units.field(units.neutral(place))
        entropy = float(
            place.xp.sum(units.log_normalizers(noise)) - inner(units.neutral(place), noise)
        )
        if not self._reconstruction_score(model) > -2 * entropy - 1:
            raise _diverged()


def _diverged() -> ValueError:
    return ValueError(
        "Training diverged, so the estimator keeps its earlier state. Lower learning_rate, raise "
        "alpha, or leave step='auto'."
    )
