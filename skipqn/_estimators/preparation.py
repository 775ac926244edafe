"""Turn an estimator's parameters and the user's data into a course for the training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._inference.enumeration import Enumeration
from .._model.layer import Layer
from .._model.rbm import RBM
from .._tables import frames
from .._tables.encoding import Encoding
from .._tables.learning import learn_encoding
from .._tables.source import Source, take_rows
from .._training.course import MAX_STEPS, Course, Report
from .._training.dataset import Dataset
from .._training.loop import MIN_CHAINS
from .._training.own_columns import OwnColumnsProblem
from .._training.prior import Prior, default_l1_ratio, first_alpha
from .._training.problem import Problem
from .._training.schedule import Batches, Budget
from .._training.state import TrainingState, first_model
from .._training.summary import Summary
from .._training.supervision import Supervision
from .._training.trainer import Trainer
from . import attributes
from .limits import check_model_size
from .target import Target
from .transfer import transferred
from .validation import draw_seed

# Enumeration pays while its table has at most this many cells, and few states for each row.
_AUTO_EXACT_CELLS, _AUTO_STATES_PER_ROW = 2**18, 2
_AUTO_WHOLE_CELLS, _MAX_WHOLE_STEPS = 2**21, 1000
# A fit of fewer steps than this is over before rows that are held out could tell it anything.
_STEPS_TO_HOLD_OUT = 150
_MOSTLY_BITS = 0.9


@dataclass(frozen=True)
class Run:
    """One call of `fit` or `partial_fit`, ready to go.

    Attributes
    ----------
    steps : iterator of Report
    data, held_out : Dataset
        The rows that it trains on, and those for early stopping or None.
    output : Place
        Where its results belong.
    """

    steps: Iterator[Report]
    data: Dataset
    held_out: Dataset | None
    encoding: Encoding
    hidden_types: np.ndarray
    seed: int
    output: Place


def prepare_fit(
    estimator: Any,
    X: Any,
    source: Source,
    weights: np.ndarray,
    started: float,
    target: Target | None = None,
) -> Run:
    resumes = estimator.warm_start and estimator.__sklearn_is_fitted__()
    types = hidden_types_for(estimator, source, resumes=resumes)
    encoding = encoding_for(estimator, X, source, weights, estimator._encoding if resumes else None)
    seed = estimator._seed if resumes else draw_seed(estimator.random_state)
    hidden, numbers = attributes.hidden_layer(types), encoding.read(source)
    encoding, numbers = (
        target.appended(encoding, numbers, weights) if target else (encoding, numbers)
    )
    requested = requested_enumeration(estimator, encoding.layer, hidden)
    data = dataset(encoding, numbers, weights, workplace(estimator, source))
    data, labels = target.supervised(encoding, data, weights) if target else (data, None)
    halves = _split(estimator, data, seed)
    problem, held_out = problem_for(estimator, *halves, hidden, requested, labels)
    random = Random(problem.data.place, seed, 1, estimator._memory["n_steps"] if resumes else 0)
    state = first_state(estimator, problem, encoding, hidden, random, resumes=resumes)
    course = _course(estimator, problem, held_out, hidden, started)
    output = source.place if not target or source.place.xp is np else Place().double
    return Run(course.run(state, random), problem.data, held_out, encoding, types, seed, output)


def trainer_for(estimator: Any, visible: Layer) -> Trainer:
    """Rare units suit the parts of images and texts. In a table they lose information."""
    trainer, counts = estimator._trainer(), visible.counts
    if estimator.sparsity == "auto" and (counts is None or np.mean(counts == 2) < _MOSTLY_BITS):
        return replace(trainer, completion=replace(trainer.completion, sparsity=None))
    return trainer


def new_problem(
    trainer: Trainer,
    data: Dataset,
    summary: Summary,
    enumeration: Enumeration | None,
    *,
    whole_set: bool = False,
    labels: Supervision | None = None,
) -> Problem:
    """Return the kind of problem that suits the data."""
    if data.is_scant:  # each row has its own model, so there is no one model to enumerate
        return OwnColumnsProblem(trainer, data, summary, None, whole_set, labels)
    return Problem(trainer, data, summary, enumeration, whole_set, labels)


def problem_for(
    estimator: Any,
    data: Dataset,
    held_out: Dataset | None,
    hidden: Layer,
    requested: Enumeration | None,
    labels: Supervision | None,
) -> tuple[Problem, Dataset | None]:
    trainer, enumeration = (
        trainer_for(estimator, data.visible),
        requested or cheap_enumeration(estimator, data, hidden, len(data.index)),
    )
    whole_set = _takes_whole(estimator, trainer, data, None if labels else enumeration)
    problem = new_problem(
        trainer, data, Summary.of(data), enumeration, whole_set=whole_set, labels=labels
    )
    if not problem.is_deterministic:
        return problem, held_out
    double = data.place.double  # a line search must see small differences
    return replace(problem, data=replace(data, place=double)), held_out and replace(
        held_out, place=double
    )


def hidden_types_for(estimator: Any, source: Source, *, resumes: bool) -> np.ndarray:
    """Return each hidden unit's type. Refuse a model that is too large, or that has changed."""
    check_model_size(source.shape[1], estimator.n_components)
    wanted = attributes.hidden_types(estimator.hidden, estimator.n_components)
    if not resumes:
        return wanted
    (size, hidden), present = estimator._memory["asked"], estimator._remembered("hidden_types")
    changes = {
        "n_components": (len(wanted) not in (size, len(present)), len(present)),
        "hidden": (estimator.hidden != hidden, hidden),
        "visible": (
            estimator.visible != estimator._memory["visible"],
            estimator._memory["visible"],
        ),
    }
    for name, (has_changed, value) in changes.items():
        if has_changed:
            raise ValueError(
                f"{name} is now {getattr(estimator, name)!r}, but the model was fitted with "
                f"{value!r}. Call fit with warm_start=False."
            )
    return present


def encoding_for(
    estimator: Any, X: Any, source: Source, weights: np.ndarray, previous: Encoding | None
) -> Encoding:
    layout = frames.Layout.of(frames.wrap(X)) if frames.is_frame(X) else None
    encoding = learn_encoding(
        source,
        weights,
        estimator.visible,
        estimator.feature_range,
        layout,
        previous,
        missing=estimator.missing,
    )
    check_model_size(encoding.layer.size, estimator.n_components)
    return encoding


def workplace(estimator: Any, source: Source) -> Place:
    return (source.place if estimator.device is None else Place.named(estimator.device)).single


def dataset(encoding: Encoding, X: Array, weights: np.ndarray, place: Place) -> Dataset:
    """Read numbers a batch at a time. What is on the host and small moves to the device at once."""
    if not sparse.issparse(X) and not isinstance(X, np.memmap) and math.prod(X.shape) <= 2**28:
        X = place.move(X)
    return Dataset.scan(
        lambda index: encoding.values(take_rows(X, index), place), encoding.layer, place, weights
    )


def _split(estimator: Any, data: Dataset, seed: int) -> tuple[Dataset, Dataset | None]:
    if not estimator.early_stopping:
        return data, None
    if halves := data.split(estimator.validation_fraction, np.random.default_rng(seed)):
        return halves
    raise ValueError("Early stopping leaves no row to train on. Lower validation_fraction.")


def requested_enumeration(estimator: Any, visible: Layer, hidden: Layer) -> Enumeration | None:
    if estimator.expectation != "exact":
        return None
    (enumeration := Enumeration(visible, hidden)).check(training=True)
    return enumeration


def cheap_enumeration(
    estimator: Any, data: Dataset, hidden: Layer, n_rows: int
) -> Enumeration | None:
    states = Enumeration(data.visible, hidden)
    may_choose = estimator.expectation == "auto" and estimator._trainer().is_second_order
    is_cheap = states.n_cells <= _AUTO_EXACT_CELLS and not data.place.is_accelerator
    is_few = is_cheap and states.n_states <= _AUTO_STATES_PER_ROW * max(n_rows, 32)
    return states if may_choose and is_few else None


def _takes_whole(
    estimator: Any, trainer: Trainer, data: Dataset, enumeration: Enumeration | None
) -> bool:
    """A small set that can be fitted with no noise at all is best taken whole."""
    if estimator.batch_size != "auto":
        return estimator.batch_size is None
    is_noiseless = enumeration is not None and not data.is_random and trainer.completion.is_exact
    is_small = len(data.index) * data.visible.size <= _AUTO_WHOLE_CELLS
    return is_noiseless and is_small and trainer.is_second_order


def prior_for(
    estimator: Any, problem: Problem, n_rows: float, repeats: float, n_hidden: int
) -> Prior:
    """Return the first prior, for data in which each observation has the weight `repeats`."""
    alpha = first_alpha(problem.summary) * repeats if estimator.alpha == "auto" else estimator.alpha
    if (l1_ratio := estimator.l1_ratio) == "auto":
        smaller_layer = min(problem.data.visible.n_units, n_hidden)
        l1_ratio = default_l1_ratio(problem.summary, alpha / n_rows, smaller_layer)
    return Prior(float(alpha), float(l1_ratio), n_rows)


def first_state(
    estimator: Any,
    problem: Problem,
    encoding: Encoding,
    hidden: Layer,
    random: Random,
    *,
    resumes: bool,
) -> TrainingState:
    data, sparsity = problem.data, problem.trainer.completion.sparsity
    prior = prior_for(estimator, problem, data.total, data.total / data.effective_size, hidden.size)
    model: RBM = first_model(encoding.layer, hidden, problem.summary, sparsity, random)
    if resumes:
        model = transferred(
            estimator._encoding, estimator._model(Place().double), encoding, model, data
        )
        h = data.place.array(estimator._remembered("hidden"))
    else:
        field = model.hidden_field(data.place.array(problem.summary.mean))
        h = hidden.draw(field + data.place.full((MIN_CHAINS, 1), 0.0), random)
    weight = problem.labels.first_weight(data) if problem.labels else 0.0
    return replace(TrainingState.start(model, prior, h, random), label_weight=weight)


def _course(
    estimator: Any, problem: Problem, held_out: Dataset | None, hidden: Layer, started: float
) -> Course:
    data, size, is_auto = problem.data, estimator.batch_size, estimator.n_iter == "auto"
    budget = Budget(started, max_time=estimator.max_time or math.inf)
    ends_itself = is_auto and estimator.max_time is None
    if ends_itself:
        budget = replace(budget, n_steps=_MAX_WHOLE_STEPS if problem.whole_set else MAX_STEPS)
    elif not is_auto:
        budget = replace(budget, n_rows=float(estimator.n_iter * data.pass_length))
    width = max(data.visible.size, hidden.size)
    batches = Batches.growing(
        width, budget.n_rows, is_accelerator=data.place.is_accelerator, row_share=problem.row_share
    )
    if size is None:
        batches = Batches(*[min(batches.last, max(data.pass_length, 256))] * 2)
    elif size != "auto":
        batches = Batches(*[min(size, data.pass_length)] * 2)
    step_rows = data.pass_length if problem.whole_set else batches.first
    takes_all = size is None or (size != "auto" and size >= data.pass_length)
    tunes_alpha = estimator.alpha == "auto"
    may_hold_out = (
        (tunes_alpha or ends_itself or problem.labels is not None)
        and not takes_all
        and budget.n_rows >= _STEPS_TO_HOLD_OUT * step_rows
    )
    return Course(problem, batches, budget, ends_itself, tunes_alpha, held_out, may_hold_out)
