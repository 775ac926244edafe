"""Watch a fit: record its history, stop it early, and notice if it diverges."""

import math

import numpy as np

from .._arrays.functions import inner
from .._arrays.random import Random
from .._inference import scores
from .._model.rbm import RBM
from .._training.completion import draw_states
from .._training.dataset import Dataset
from .._training.loop import Report
from .._training.schedule import Schedule

_PROBE_ROWS, _VALIDATION_ROWS, _VALIDATION_COLUMNS = 128, 1000, 64
_MAX_RECORDS = 100
# Passes over a small set are single steps, too short to tell a plateau from noise.
_MIN_STEPS_BETWEEN_VALIDATIONS = 10


class Monitor:
    """Keeps a record at the end of a pass, but no more than about 100 in a fit.

    Attributes
    ----------
    best : Report or None
        The step with the best validation score, if there are validation rows.
    """

    def __init__(
        self,
        data: Dataset,
        held_out: Dataset | None,
        patience: int,
        schedule: Schedule,
        random: Random,
    ) -> None:
        self._data, self._patience, self._schedule, self._random = data, patience, schedule, random
        self._probe = data.head(_PROBE_ROWS)
        self._validation = None if held_out is None else held_out.head(_VALIDATION_ROWS)
        self._columns = random.host.permutation(data.units.n_units)[:_VALIDATION_COLUMNS].tolist()
        self._records: list[dict[str, float]] = []
        self._passes, self._progress, self._n_steps = 0, 0.0, 0
        self.best: Report | None = None
        self._best_score, self._n_worse = -math.inf, 0

    def is_over(self, report: Report) -> bool:
        return report.progress == 1 or self._n_worse >= self._patience

    def is_due(self, report: Report) -> bool:
        if report.progress == 1:
            return True
        gap = 1 if self._validation is None else _MIN_STEPS_BETWEEN_VALIDATIONS
        return (
            report.rows_done // self._data.pass_length > self._passes
            and (report.progress - self._progress) * _MAX_RECORDS > 0.5
            and report.state.n_steps - self._n_steps >= gap
        )

    def record(self, report: Report) -> bool:
        """Add to the history, and return whether validation scores have stopped rising."""
        model = report.state.average
        self._passes = int(report.rows_done // self._data.pass_length)
        self._progress, self._n_steps = report.progress, report.state.n_steps
        v, missing, weights = self._probe
        record = {
            "n_iter": max(1, self._passes),
            "n_steps": report.state.n_steps,
            "batch_size": report.batch_size,
            "time": self._schedule.elapsed(),
            "reconstruction_score": float(inner(weights, scores.reconstruction(model, v, missing))),
        }
        self._records.append(record)
        if not math.isfinite(record["reconstruction_score"]):
            raise _diverged()
        if self._validation is None:
            return False
        record["validation_score"] = score = self._validation_score(model)
        self._n_worse = 0 if score > self._best_score + 1e-4 else self._n_worse + 1
        if score > self._best_score:
            self.best, self._best_score = report, score
        return self.is_over(report)

    def _validation_score(self, model: RBM) -> float:
        """Estimate the held-out pseudo-likelihood, from the same columns and noise each time."""
        assert self._validation is not None
        rows = next(draw_states(model, [self._validation], Random(model.place, 0)))
        score = scores.pseudo_likelihood(model, rows.v, self._validation.missing, self._columns)
        return float(inner(rows.weights, score)) * model.visible.n_units / len(self._columns)

    def history(self) -> dict[str, np.ndarray]:
        records = [record for record in self._records if record.keys() == self._records[0].keys()]
        return {key: np.array([record[key] for record in records]) for key in self._records[0]}

    def check(self, model: RBM) -> None:
        """Refuse a model that reconstructs its own training rows far worse than noise does."""
        place, (v, missing, weights) = model.place, self._probe
        if not bool(place.xp.all(place.xp.isfinite(model.theta))):
            raise _diverged()
        if self._schedule.is_stream and len(self._data.index) < 100:
            return  # a few odd rows are no evidence
        score = float(inner(weights, scores.reconstruction(model, v, missing)))
        noise = model.visible.field(model.visible.neutral(place))
        worst = float(place.xp.sum(model.visible.log_normalizers(noise)))
        worst -= float(inner(model.visible.neutral(place), noise))
        if not score > -2 * worst - 1:
            raise _diverged()


def _diverged() -> ValueError:
    return ValueError(
        "Training diverged, so the estimator keeps its earlier state. Lower learning_rate, raise "
        "alpha, or leave step='auto'."
    )
