"""Watch a fit: record its history, stop it early, and notice if it diverges."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays.functions import inner
from .._inference import scores
from .._model.independent import Independent
from .._model.rbm import RBM
from .._training.control.course import Report
from .preparation import Run

_PROBE_ROWS = 128
# Early on there is a record after each pass. Later, the steps must have grown by this share.
_DENSE_RECORDS, _RECORD_GROWTH = 32, 0.05
# Passes over a small set are single steps, too short to tell a plateau from noise.
_MIN_STEPS_BETWEEN_VALIDATIONS = 10


class Diverged(ArithmeticError):
    """Training has left the model useless."""


class Monitor:
    """Keeps a record at the end of a pass, thinned out as the fit grows long.

    Attributes
    ----------
    latest : Report or None
    """

    def __init__(self, run: Run, patience: int, started: float) -> None:
        self._patience = patience
        self._started = started
        self.rows = run.data.head(_PROBE_ROWS)
        self._validation = run.validation
        self._records: list[dict[str, float]] = []
        self.latest: Report | None = None
        self._best: Report | None = None
        self._best_score = -math.inf
        self._n_worse = 0

    @property
    def has_stopped_early(self) -> bool:
        return self._n_worse >= self._patience

    @property
    def has_finished(self) -> bool:
        """Whether the call has taken all its steps."""
        return self.latest is not None and self.latest.progress == 1

    @property
    def has_converged(self) -> bool:
        return self.has_stopped_early or (self.latest is not None and self.latest.converged)

    @property
    def _is_over(self) -> bool:
        return self.has_stopped_early or self.has_finished

    @property
    def result(self) -> Report:
        """The latest report or, once a fit with validation rows is over, the best."""
        report = self._best if self._best and self._is_over else self.latest
        assert report is not None
        return report

    def follow(self, steps: Iterator[Report], bar: Any) -> bool:
        """Take steps up to the next record, and return whether the fit is over."""
        for report in steps:
            self.latest = report
            if bar is not None:
                bar.update(max(0, int(100 * report.shown_progress) - bar.n))
            if self._is_due(report):
                self.record(report)
                return self._is_over
        return True

    def _is_due(self, report: Report) -> bool:
        last = self._records[-1] if self._records else {"n_iter": 0, "n_steps": 0}
        gap = _RECORD_GROWTH * last["n_steps"] if len(self._records) >= _DENSE_RECORDS else 1
        gap = gap if self._validation is None else max(gap, _MIN_STEPS_BETWEEN_VALIDATIONS)
        is_new_pass = report.passes > last["n_iter"]
        return report.progress == 1 or (
            is_new_pass and report.state.n_steps - last["n_steps"] >= gap
        )

    def record(self, report: Report) -> None:
        record = {
            "n_iter": max(1, report.passes),
            "n_steps": report.state.n_steps,
            "batch_size": report.batch_size,
            "time": time.perf_counter() - self._started,
            "reconstruction_score": self._reconstruction_score(report.state.average),
        }
        if not math.isfinite(record["reconstruction_score"]):
            raise Diverged
        if self._validation is not None:
            record["validation_score"] = score = self._validation.pseudo_likelihood(report.state)
            self._n_worse = 0 if score > self._best_score + 1e-4 else self._n_worse + 1
            if score > self._best_score:
                self._best, self._best_score = report, score
        self._records.append(record)

    def _reconstruction_score(self, model: RBM) -> float:
        v, missing, weights = self.rows
        return float(inner(weights, scores.reconstruction(model, v, missing)))

    def history(self) -> dict[str, np.ndarray]:
        return {key: np.array([row[key] for row in self._records]) for key in self._records[0]}

    def check(self) -> None:
        """Refuse a model that reconstructs its own training rows far worse than noise does."""
        model = self.result.state.average
        place, visible = model.place, model.visible
        neutral = visible.neutral(place)
        log_normalizer = Independent.with_mean(visible, neutral).log_normalizer[0]
        entropy = float(log_normalizer - inner(neutral, visible.field(neutral)))
        is_finite = bool(place.xp.all(place.xp.isfinite(model.theta)))
        if not (is_finite and self._records[-1]["reconstruction_score"] > -5 * entropy - 10):
            raise Diverged
