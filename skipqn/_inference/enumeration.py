"""Exact results, by listing the states of the smaller layer."""

import math
from collections.abc import Callable

import numpy as np

from .._arrays.functions import blocks, logsumexp, softmax
from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._model.layer import Layer
from .._model.rbm import RBM
from .ensemble import Ensemble, WeightedStates

MAX_STATES = 2**20
# Training holds the other layer's mean for every state.
MAX_TRAINING_CELLS = 2**27


def list_states(units: Layer, index: Array, place: Place) -> Array:
    """Return the states with these numbers. The first unit changes fastest."""
    assert units.counts is not None
    strides = place.move(np.cumprod(units.counts) // units.counts)
    return units.statistic(place.array(index[:, None] // strides % place.move(units.counts)))


class Enumeration:
    """One layer of `model`: by default, the one that has fewer states."""

    units: Layer
    other: Layer

    def __init__(self, model: RBM, hidden_given: bool | None = None) -> None:
        if hidden_given is None:
            hidden_given = model.hidden.n_states <= model.visible.n_states
        self.model, self.hidden_given = model, hidden_given
        self._field: Callable[[Array], Array]
        if self.hidden_given:
            self.units, self.other = model.hidden, model.visible
            self._field, self._bias = model.visible_field, model.hidden_bias
        else:
            self.units, self.other = model.visible, model.hidden
            self._field, self._bias = model.hidden_field, model.visible_bias
        self.n_states = int(self.units.n_states)

    @property
    def is_feasible(self) -> bool:
        return self.n_states <= MAX_STATES

    def check(self, *, training: bool = False) -> None:
        """Refuse work that is past the limits."""
        size = f"The smaller layer has 2**{math.log2(self.n_states):.4g} states"
        if not self.is_feasible:
            raise ValueError(
                f"{size}, and exact work is limited to 2**20 states (20 binary units). "
                "Use fewer components, or let the method be 'auto'."
            )
        if training and self.n_states * self.other.size > MAX_TRAINING_CELLS:
            raise ValueError(
                f"{size} and the other has size {self.other.size}. Exact training is limited to "
                "2**27 for their product. Use fewer components, or expectation='sample'."
            )

    def _states(self, index: Array) -> Array:
        return list_states(self.units, index, self.model.place)

    def log_table(self) -> Array:
        """Return log p(state) + log Z for every state."""
        self.check()
        place = self.model.place
        assert self.units.counts is not None
        # Fields are affine in the state, so each is a sum of two from much shorter lists.
        sizes = np.cumprod(self.units.counts)
        n_low = int(sizes[max(0, int((sizes <= 512).sum()) - 1)])
        low = self._states(place.arange(0, n_low))
        high = self._states(place.arange(0, self.n_states // n_low) * n_low)
        origin = low[:1, :]
        table = self.other.log_normalizer_table(
            self._field(high), self._field(low) - self._field(origin)
        )
        table += (high @ self._bias)[:, None] + (low - origin) @ self._bias
        return place.xp.reshape(table, (-1,))

    def ensemble(self) -> tuple[Ensemble, Array]:
        """Return all states with their probabilities, and log Z."""
        log_p = self.log_table()
        weights, parts = softmax(log_p), []
        for rows in blocks(self.n_states, self.other.size):
            given = self._states(self.model.place.arange(rows.start, rows.stop))
            other = self.other.mean(self._field(given))
            parts.append(WeightedStates(self.model, given, other, weights[rows], self.hidden_given))
        return Ensemble(parts), logsumexp(log_p)

    def sample(self, n_samples: int, random: Random) -> Array:
        """Draw independent visible states."""
        states = self._states(random.choice(softmax(self.log_table()), n_samples))
        return self.other.draw(self._field(states), random) if self.hidden_given else states
