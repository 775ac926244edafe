"""Turn the settings and the user's data into steps of the training loop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._model.layer import Layer
from .._model.rbm import RBM
from .._tables.cells import frames
from .._tables.cells.source import Source, take_rows
from .._tables.encoding import Encoding
from .._tables.learning import learn_encoding
from .._training.control.course import Report
from .._training.control.evaluator import Evaluator
from .._training.dataset import Dataset
from .._training.objectives.prior import Prior
from .._training.state import TrainingState
from . import attributes
from .fitted_model import FittedModel
from .limits import check_model_size
from .settings import Settings
from .transfer import transferred
from .validation import draw_seed


class Previous(NamedTuple):
    """The model that a call resumes, with any edits that the user has made.

    Attributes
    ----------
    fitted : FittedModel
    model : callable
        Gives the model at a place.
    hidden_types, hidden_states : ndarray
    prior : Prior
    place : Place
        Of the public attributes.
    """

    fitted: FittedModel
    model: Callable[[Place], RBM]
    hidden_types: np.ndarray
    hidden_states: np.ndarray
    prior: Prior
    place: Place


class Run(NamedTuple):
    """A call's steps, ready to go.

    Attributes
    ----------
    steps : iterator of Report
    data : Dataset
        The rows that it trains on.
    validation : Evaluator or None
        For early stopping.
    encoding : Encoding
    output : Place
        Where its results belong.
    """

    steps: Iterator[Report]
    data: Dataset
    validation: Evaluator | None
    encoding: Encoding
    output: Place


@dataclass(frozen=True, eq=False)
class Call:
    """One call of `fit` or `partial_fit`.

    Attributes
    ----------
    X
        As the user gave it.
    source : Source
    weights : ndarray of shape (n_samples,)
    started : float
        When the call began, by `time.perf_counter`.
    """

    settings: Settings
    X: Any
    source: Source
    weights: np.ndarray
    previous: Previous | None
    started: float

    def __post_init__(self) -> None:
        """Refuse a model that is too large, or whose shape has changed."""
        shape = self.settings.shape
        check_model_size(self.source.shape[1], shape.n_components)
        if self.previous is None:
            return
        before, n_present = self.previous.fitted.shape, len(self.previous.hidden_types)
        is_same_size = shape.n_components in (before.n_components, n_present)  # it may be pruned
        before = before._replace(n_components=shape.n_components if is_same_size else n_present)
        for name, now, then in zip(shape._fields, shape, before, strict=True):
            if now != then:
                raise ValueError(
                    f"{name} is now {now!r}, but the model was fitted with {then!r}. "
                    "Call fit with warm_start=False."
                )

    @cached_property
    def hidden_types(self) -> np.ndarray:
        if self.previous:
            return self.previous.hidden_types
        return attributes.hidden_types(self.settings.shape.hidden, self.settings.shape.n_components)

    @cached_property
    def hidden(self) -> Layer:
        return attributes.hidden_layer(self.hidden_types)

    @cached_property
    def seed(self) -> int:
        return self.previous.fitted.seed if self.previous else draw_seed(self.settings.random_state)

    @cached_property
    def place(self) -> Place:
        """Where to train."""
        device = self.settings.device
        return (self.source.place if device is None else Place.named(device)).single

    def random(self, place: Place) -> Random:
        return Random(place, self.seed, 1, self.previous.fitted.n_steps if self.previous else 0)

    def learn_encoding(self, source: Source, weights: np.ndarray, old: Encoding | None) -> Encoding:
        settings = self.settings
        layout = frames.Layout.of(frames.wrap(self.X)) if frames.is_frame(self.X) else None
        encoding = learn_encoding(
            source,
            weights,
            settings.shape.visible,
            settings.feature_range,
            layout,
            old,
            missing=settings.missing,
        )
        check_model_size(encoding.layer.size, settings.shape.n_components)
        settings.training.check(encoding.layer, self.hidden)
        return encoding

    def dataset(self, encoding: Encoding, X: Array, weights: np.ndarray) -> Dataset:
        """Read numbers a batch at a time. What is small moves to the device at once."""
        place = self.place
        if not sparse.issparse(X) and not isinstance(X, np.memmap) and math.prod(X.shape) <= 2**28:
            X = place.move(X)
        return Dataset.scan(
            lambda index: encoding.values(take_rows(X, index), place),
            encoding.layer,
            place,
            weights,
        )


def prepare_fit(call: Call) -> Run:
    training, previous = call.settings.training, call.previous
    old = previous.fitted.encoding if previous else None
    encoding = call.learn_encoding(call.source, call.weights, old)
    data, held_out = _split(call, call.dataset(encoding, encoding.read(call.source), call.weights))
    objective = training.objective(data, call.hidden)
    data = objective.data
    held_out = held_out and replace(held_out, place=data.place)

    random = call.random(data.place)
    state = training.first_state(objective, random)
    if previous and old:
        model = transferred(old, previous.model(Place().double), encoding, state.model, data)
        h = data.place.array(previous.hidden_states)
        state = TrainingState.start(model, state.prior, h, random)
    steps = training.course(objective, held_out, call.started).run(state, random)
    validation = Evaluator(objective, held_out) if held_out else None
    return Run(steps, data, validation, encoding, call.source.place)


def _split(call: Call, data: Dataset) -> tuple[Dataset, Dataset | None]:
    if (fraction := call.settings.validation_fraction) is None:
        return data, None
    if halves := data.split(fraction, np.random.default_rng(call.seed)):
        return halves
    raise ValueError("Early stopping leaves no row to train on. Lower validation_fraction.")
