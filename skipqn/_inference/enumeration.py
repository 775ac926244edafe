"""Exact results, by listing the states of the smaller layer."""

import math
from functools import cached_property

import numpy as np

from .._arrays.functions import blocks, logsumexp, softmax
from .._arrays.namespace import Array, Constant, Place
from .._arrays.random import Random
from .._model.layer import Layer
from .._model.rbm import RBM
from .ensemble import Ensemble, HiddenStates, WeightedStates

MAX_LOG2_STATES = 20
# Training holds the other layer's mean for every state.
MAX_TRAINING_CELLS = 2**27


class Enumeration:
    """The states of one layer: by default, the one that has fewer."""

    def __init__(self, visible: Layer, hidden: Layer, hidden_given: bool | None = None) -> None:
        if hidden_given is None:
            hidden_given = hidden.log2_states <= visible.log2_states
        self.hidden_given = hidden_given
        self.listed, self.other = (hidden, visible) if hidden_given else (visible, hidden)

    @property
    def is_feasible(self) -> bool:
        return self.listed.log2_states < MAX_LOG2_STATES + 1e-9

    @property
    def n_states(self) -> int:
        return round(2**self.listed.log2_states)

    @property
    def n_cells(self) -> float:
        """The work of one pass over the states."""
        return self.n_states * self.other.full_size if self.is_feasible else math.inf

    def check(self, *, training: bool = False) -> None:
        """Refuse work that is past the limits."""
        size = f"The smaller layer has 2**{self.listed.log2_states:.4g} states"
        if not self.is_feasible:
            raise ValueError(
                f"{size}, and exact work is limited to 2**20 states (20 binary units). "
                "Use fewer components, or let the method be 'auto'."
            )
        if training and self.n_cells > MAX_TRAINING_CELLS:
            raise ValueError(
                f"{size} and the other has size {self.other.full_size}. Exact training is limited "
                "to 2**27 for their product. Use fewer components, or expectation='sample'."
            )

    @cached_property
    def _radix(self) -> tuple[Constant, Constant]:
        counts = self.listed.counts
        assert counts is not None
        return Constant(np.cumprod(counts) // counts), Constant(counts)

    def states(self, index: Array, place: Place) -> Array:
        """Return the states with these numbers. The first unit changes fastest."""
        strides, counts = (constant.indices(place) for constant in self._radix)
        return self.listed.statistic(place.array(index[:, None] // strides % counts))

    def _field(self, model: RBM, states: Array) -> Array:
        return model.visible_field(states) if self.hidden_given else model.hidden_field(states)

    def _bias_term(self, model: RBM, states: Array) -> Array:
        return states @ model.hidden_bias if self.hidden_given else model.visible_term(states)

    def _summed(self, model: RBM) -> Layer:
        return model.visible if self.hidden_given else model.hidden

    def log_table(self, model: RBM) -> Array:
        """Return log p(state) + log Z for every state."""
        self.check()
        place, summed = model.place, self._summed(model)
        # Fields are sums over units, so each is a sum of two from much shorter lists.
        sizes = np.cumprod(self._radix[1].host)
        n_low = int(sizes[max(0, int((sizes**2 <= self.n_states).sum()) - 1)])
        low = self.states(place.arange(0, n_low), place)
        high = self.states(place.arange(0, self.n_states // n_low) * n_low, place)
        fields, shifts = self._field(model, high), self._field(model, low)
        low_terms = self._bias_term(model, low)
        table = summed.log_normalizer_changes(fields, shifts - shifts[:1, :])
        table += (summed.log_normalizer(fields) + self._bias_term(model, high))[:, None]
        return place.xp.reshape(table + (low_terms - low_terms[0]), (-1,))

    def ensemble(self, model: RBM) -> tuple[Ensemble, Array]:
        """Return all states with their probabilities, and log Z."""
        place, log_p = model.place, self.log_table(model)
        weights = softmax(log_p)
        parts: list[WeightedStates] = []
        for rows in blocks(self.n_states, self.other.full_size):
            states = self.states(place.arange(rows.start, rows.stop), place)
            field = self._field(model, states)
            mean = self._summed(model).mean(field)
            if self.hidden_given:
                parts.append(HiddenStates(model, mean, states, field, weights[rows]))
            else:
                parts.append(WeightedStates(model, states, mean, field, weights[rows]))
        return Ensemble(parts), logsumexp(log_p)

    def draw(self, model: RBM, index: Array, random: Random) -> tuple[Array, Array]:
        """Return (v, h): the states with these numbers, and draws of the other layer."""
        states = self.states(index, model.place)
        others = self._summed(model).draw(self._field(model, states), random)
        return (others, states) if self.hidden_given else (states, others)
