"""Turn an estimator's parameters and the user's data into a job for the training loop."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._inference.enumeration import Enumeration
from .._model.binary import Binary
from .._model.rbm import RBM
from .._tables import ENCODERS, Encoder
from .._tables.encoder import contains_nan, take_rows
from .._training.dataset import Dataset
from .._training.loop import Problem, is_deterministic
from .._training.prior import (
    TYPICAL_NOISE_SHARE,
    Prior,
    default_alpha,
    default_l1_ratio,
    noise_share,
)
from .._training.schedule import Schedule, fit_schedule, stream_schedule
from .._training.state import TrainingState
from .._training.summary import Summary
from .._training.trainer import Trainer
from . import memory
from .placement import result_place
from .validation import check_weights, draw_seed

# Enumeration pays while its table has at most this many cells, and few states for each row.
_AUTO_EXACT_CELLS, _AUTO_STATES_PER_ROW = 2**18, 2
_AUTO_WHOLE_CELLS = 2**21
# Every chunk of a stream counts as this many rows, so that all are treated alike.
_STREAM_ROWS = 128


@dataclass(frozen=True)
class PreparedFit:
    """All that one call of `fit` or `partial_fit` needs. `output` is where its results belong."""

    problem: Problem
    state: TrainingState
    random: Random
    held_out: Dataset | None
    encoder: Encoder
    seed: int
    output: Place


def prepare(
    estimator: Any, X: Any, sample_weight: Any, *, resumes: bool, is_stream: bool
) -> PreparedFit:
    started, trainer = time.perf_counter(), estimator._trainer()
    previous = _check_resumable(estimator) if resumes else None
    kind = ENCODERS[estimator.visible]
    X = kind.validate(estimator, X, reset=not resumes)
    weights, output = check_weights(sample_weight, X.shape[0]), result_place(X)
    encoder = kind.learn(X, weights, previous, estimator.feature_range)
    place = output.single if estimator.device is None else Place.named(estimator.device).single
    rows_needed = _rows_needed_for_exact(estimator, trainer, encoder, place)
    data = _dataset(encoder, encoder.numbers(X), weights, place)
    exact = rows_needed <= (_STREAM_ROWS if is_stream else max(len(data.index), 32))

    seed = estimator._seed if resumes else draw_seed(estimator.random_state)
    held_out = None
    if estimator.early_stopping and not is_stream:
        data, held_out = data.split(estimator.validation_fraction, np.random.default_rng(seed))
    schedule = _schedule(estimator, trainer, data, started, exact=exact, is_stream=is_stream)
    if is_deterministic(trainer, data, schedule, exact):
        data = replace(data, place=place.double)  # a line search must see small differences
        held_out = held_out and replace(held_out, place=place.double)

    past: memory.Memory = estimator._memory if resumes else {"n_steps": 0, "rows_drawn": 0}
    random = Random(data.place, seed, 1, past["n_steps"], int(past["rows_drawn"]))
    summary, n_rows = data.summary, data.total
    if previous is None:
        state = TrainingState.initial(
            data, Binary(estimator.n_components), estimator.sparsity, random
        )
    else:
        model = estimator._model(data.place)
        if (entries := encoder.inherited(previous)) is not None:
            past, model = memory.grown(past, model, encoder.units, entries)
        state = memory.resume(past, model, random)
        if is_stream:
            summary = Summary(**past["spread"]).merged(summary, data.units)
            n_rows += past["n_rows"]
            fitted = Place.of(estimator.components_)
            output = output.single if fitted.dtype == fitted.xp.float32 else output.double
        else:
            state = TrainingState(
                model, model, state.chains, state.activity, rows_drawn=state.rows_drawn
            )

    prior = _prior(estimator, data, summary, n_rows, is_stream=is_stream)
    problem = Problem(trainer, data, summary, prior, schedule, exact)
    return PreparedFit(problem, state, random, held_out, encoder, seed, output)


def _prior(
    estimator: Any, data: Dataset, summary: Summary, n_rows: float, *, is_stream: bool
) -> Prior:
    if (alpha := estimator.alpha) == "auto":
        # A fixed seed: the prior is a property of the data.
        share = TYPICAL_NOISE_SHARE if is_stream else noise_share(data, Random(data.place, 0))
        alpha = default_alpha(summary, share)
    if (l1_ratio := estimator.l1_ratio) == "auto":
        smaller_layer = min(data.units.n_units, estimator.n_components)
        l1_ratio = default_l1_ratio(summary, alpha / n_rows, smaller_layer)
    return Prior(float(alpha), float(l1_ratio), n_rows)


def _schedule(
    estimator: Any, trainer: Trainer, data: Dataset, started: float, *, exact: bool, is_stream: bool
) -> Schedule:
    if is_stream:
        return stream_schedule(data, estimator.n_components, estimator.batch_size, started)
    # A small set that can be fitted with no noise at all is best taken whole.
    is_small = len(data.index) * data.units.size <= _AUTO_WHOLE_CELLS
    is_noiseless = exact and not data.is_random and trainer.completion.is_exact
    takes_whole = is_small and is_noiseless and trainer.is_second_order
    return fit_schedule(
        data,
        estimator.n_components,
        n_iter=estimator.n_iter,
        batch_size=None if estimator.batch_size == "auto" and takes_whole else estimator.batch_size,
        max_time=estimator.max_time,
        started=started,
        has_sparsity=estimator.sparsity is not None,
    )


def _check_resumable(estimator: Any) -> Encoder:
    fitted = {"n_components": estimator.components_.shape[0], "visible": estimator._encoder.name}
    for name, value in fitted.items():
        if getattr(estimator, name) != value:
            raise ValueError(
                f"{name} is now {getattr(estimator, name)!r}, but the model was fitted with "
                f"{value!r}. Call fit with warm_start=False."
            )
    return estimator._encoder


def _rows_needed_for_exact(
    estimator: Any, trainer: Trainer, encoder: Encoder, place: Place
) -> float:
    """Return the distinct rows from which to enumerate. Refuse a request past the limits."""
    shape = encoder.units.size + 1, estimator.n_components + 1
    enumeration = Enumeration(
        RBM(encoder.units, Binary(estimator.n_components), np.broadcast_to(0.0, shape))
    )
    if estimator.expectation == "exact":
        enumeration.check(training=True)
        return 0
    is_cheap = enumeration.n_states * enumeration.other.size <= _AUTO_EXACT_CELLS
    may_choose = estimator.expectation == "auto" and trainer.is_second_order
    if is_cheap and may_choose and not place.is_accelerator:
        return enumeration.n_states / _AUTO_STATES_PER_ROW
    return math.inf


def _dataset(encoder: Encoder, X: Array, weights: np.ndarray, place: Place) -> Dataset:
    has_missing = contains_nan(X)
    if not sparse.issparse(X):
        X = place.move(X)

    def read(index: Array) -> tuple[Array, Array | None]:
        return encoder.statistics(take_rows(X, index), place, has_missing)

    return Dataset.scan(read, encoder.units, place, weights)
