"""Fit one RBM or a stack of them, as the first stage of a larger fit."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._arrays.namespace import Array
from .._estimators.base import BaseRBM
from .._estimators.rbms.ipqn import IPQNRBM
from .._estimators.validation import POSITIVE, check_argument, check_parameters
from . import inputs
from .clock import Clock
from .inputs import Inputs
from .wrapper import Wrapper

_BATCH = 128
# On a table, features gain nothing from more steps.
_TABLE_STEPS = 60
# An RBM takes one step in any time, but the time must be positive.
_INSTANT = 1e-6


def layers_of(estimator: Any) -> list[BaseRBM]:
    """Return the RBMs in an estimator, from the lowest up."""
    steps = (
        [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    layers = [step for step in steps if step not in (None, "passthrough")]
    if not layers or not all(isinstance(layer, BaseRBM) for layer in layers):
        raise TypeError(
            f"estimator must be one of skipqn's RBMs, or a Pipeline of them. Got {estimator!r}."
        )
    return layers


class Pretrained(Wrapper):
    """An estimator that begins by fitting RBMs to the rows alone."""

    max_time: float | None
    verbose: int
    _inputs: dict[str, Any]

    def _start_clock(self) -> Clock:
        """With no `max_time` of its own, the whole fit has the seconds of its RBMs."""
        check_argument("max_time", self.max_time, [None, POSITIVE])
        for layer in self._given_layers:
            check_parameters(layer.get_params(deep=False))
        limits = [layer.max_time or math.inf for layer in self._given_layers]
        return Clock(self.max_time or sum(limits) or math.inf)

    @property
    def _given_layers(self) -> list[BaseRBM]:
        return [] if self.estimator is None else layers_of(self.estimator)

    @property
    def _is_verbose(self) -> bool:
        return bool(self.verbose) or any(layer.verbose for layer in self._given_layers)

    def _pretrain(
        self, X: Any, weights: np.ndarray, clock: Clock, share: float, n_steps: int | None
    ) -> Any:
        """Return a fitted copy of `estimator`, in at most this share of the time that is left.

        The default RBM takes `n_steps` on images and text, or with None as many as it needs.
        """
        reserve = (1 - share) * clock.seconds_left if math.isfinite(clock.seconds_left) else 0.0
        if self.estimator is None:
            # Only a fit shows what the rows are, so the brief one comes first.
            rbm = _default_rbm(_TABLE_STEPS, weights)
            self._fit_layer(rbm, X, weights, clock, clock.seconds_left - reserve)
            if inputs.has_many_bits(rbm) and clock.seconds_left > reserve:
                rbm = _default_rbm(n_steps, weights)
                self._fit_layer(rbm, X, weights, clock, clock.seconds_left - reserve)
            return rbm
        estimator = clone(self.estimator)
        layers = layers_of(estimator)
        for depth, layer in enumerate(layers):
            if depth:
                X = layers[depth - 1].transform(X)
                _fit_on_top(layer, layers[depth - 1])
            seconds = (clock.seconds_left - reserve) / (len(layers) - depth)
            self._fit_layer(layer, X, weights, clock, seconds)
        return estimator

    def _fit_layer(
        self, rbm: BaseRBM, X: Any, weights: np.ndarray, clock: Clock, seconds: float
    ) -> None:
        seconds = min(seconds, rbm.max_time or math.inf)
        rbm.set_params(verbose=self.verbose or rbm.verbose)
        if math.isfinite(seconds):
            rbm.set_params(max_time=max(seconds, _INSTANT))
        if self.random_state is not None:
            rbm.set_params(random_state=self.random_state)
        with clock.catching_interrupt():
            rbm.fit(X, sample_weight=weights)
        if not rbm.__sklearn_is_fitted__():  # there is no work to keep
            clock.raise_interrupt()

    def _adopt_layers(self, estimator: Any, learned: Inputs) -> None:
        self._adopt(layers_of(estimator)[0])
        self.estimator_ = estimator
        self._inputs = dict(vars(learned))

    def _read(self, X: Any) -> tuple[BaseRBM, Array, Any]:
        """Return the lowest RBM, the cells as its numbers, and the dtype for results."""
        if "estimator_" not in vars(self):  # the full check takes as long as one row's product
            check_is_fitted(self)
        rbm = layers_of(self.estimator_)[0]
        return rbm, *inputs.read(rbm, X)


def _default_rbm(n_steps: int | None, weights: np.ndarray) -> BaseRBM:
    rbm = IPQNRBM(sparsity="auto", feature_temperature="auto", missing="level", relations=None)
    if n_steps is None:
        return rbm
    n_passes = math.ceil(n_steps * min(1, _BATCH / np.count_nonzero(weights)))
    return rbm.set_params(n_iter=n_passes, batch_size=_BATCH)


def _fit_on_top(layer: BaseRBM, below: BaseRBM) -> None:
    """Give a layer the visible units that suit the hidden ones below, and are linear in them."""
    visible = "binary" if below.hidden == "binary" else "gaussian"
    if layer.visible not in ("auto", visible):
        raise ValueError(
            f"Above hidden={below.hidden!r}, a layer needs visible={visible!r} or 'auto'. "
            f"Got {layer.visible!r}."
        )
    layer.set_params(visible=visible, feature_range=(0, 1) if visible == "binary" else None)
