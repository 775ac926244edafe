"""Inference given part of a row.

Given only some visible units, the hidden units are no longer independent. A small hidden layer is
enumerated. Otherwise mean field gives repeatable answers, and clamped chains give draws.
"""

from typing import NamedTuple

from .._arrays.functions import logsumexp, softmax
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._model.rbm import RBM
from .enumeration import list_states

MAX_EXACT_HIDDEN = 12
_MEAN_FIELD_STEPS = 25


class Posterior(NamedTuple):
    """Means of both layers given the observed cells, and log p(observed cells) + log Z."""

    v: Array
    h: Array
    log_observed: Array


class Incomplete:
    """Rows with missing cells.

    Parameters
    ----------
    model : RBM
    v : array of shape (n_rows, visible.size)
        Statistics, with a first guess at the missing ones.
    missing : array of shape (n_rows, visible.n_units)
        1.0 where a cell is missing, else 0.0.
    """

    def __init__(self, model: RBM, v: Array, missing: Array) -> None:
        self.model, self.guess, self.missing = model, v, missing
        self.mask = model.visible.per_entry(missing)
        self.observed = v - v * self.mask

    def _fill(self, values: Array) -> Array:
        filled = values * self.mask
        filled += self.observed
        return filled

    def _enumerate(self) -> tuple[Array, Array, Array]:
        """Return every h, its visible field, and log p(h, observed cells) + log Z for each row."""
        model = self.model
        h = list_states(model.hidden, model.place.arange(0, 2**model.hidden.size), model.place)
        field = model.visible_field(h)
        log_p = self.observed @ field.T + self.missing @ model.visible.log_normalizers(field).T
        return h, field, log_p + h @ model.hidden_bias

    def _mean_field(self, n_steps: int) -> Array:
        """Return the visible field after `n_steps` rounds."""
        field = self.model.visible_field(self.model.hidden_mean(self.guess))
        for _ in range(n_steps):
            v = self._fill(self.model.visible.mean(field))
            field = self.model.visible_field(self.model.hidden_mean(v))
        return field

    def posterior(self) -> Posterior:
        """Return exact results if the hidden layer is small, else means and a lower bound."""
        model, xp = self.model, self.model.place.xp
        if model.hidden.size <= MAX_EXACT_HIDDEN:
            h, field, log_p = self._enumerate()
            p = softmax(log_p)
            return Posterior(self._fill(p @ model.visible.mean(field)), p @ h, logsumexp(log_p))
        field = self._mean_field(_MEAN_FIELD_STEPS)
        v = self._fill(model.visible.mean(field))
        entropy = xp.vecdot(self.missing, model.visible.log_normalizers(field))
        entropy -= xp.vecdot(self.mask * v, field)
        return Posterior(v, model.hidden_mean(v), model.log_visible(v) + entropy)

    def draw(
        self, random: Random, n_sweeps: int, max_exact_hidden: int = MAX_EXACT_HIDDEN
    ) -> Array:
        """Return the rows with their missing cells drawn from the model."""
        model, xp = self.model, self.model.place.xp
        if model.hidden.size <= max_exact_hidden:
            _, field, log_p = self._enumerate()
            field = xp.take(field, random.categorical(log_p), axis=0)
            return self._fill(model.visible.draw(field, random))
        v = self._fill(model.visible.mean(self._mean_field(0)))
        for _ in range(n_sweeps):
            h = model.hidden.draw(model.hidden_field(v), random)
            v = self._fill(model.visible.draw(model.visible_field(h), random))
        return v
