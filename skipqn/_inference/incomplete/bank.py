"""Hidden states of a model, weighed by how well each explains a row's observed cells."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..._arrays.functions import at_least, logsumexp, softmax
from ..._arrays.namespace import Array, namespace, to_numpy
from ..._arrays.products import Factor
from ..._arrays.random import Random
from ..._arrays.segments import Segments
from ..._model.rbm import RBM
from .clamping import PartialRows

_one_run = lru_cache(8)(lambda size: Segments(np.array([size])))


@dataclass(frozen=True, eq=False)
class Bank:
    """Hidden states `h`: all that there are, or a sample from the model."""

    model: RBM
    h: Array
    is_sample: bool

    @cached_property
    def fields(self) -> Array:
        return self.model.visible_field(self.h)

    @cached_property
    def _means(self) -> Array:
        return self.model.visible.mean(self.fields)

    @cached_property
    def _factors(self) -> tuple[Factor, Factor, Array]:
        xp, normalizers = self.model.place.xp, self.model.visible.log_normalizers(self.fields)
        if self.is_sample:
            log_prior = self.model.place.full(self.h.shape[0], -np.log(self.h.shape[0]))
        else:
            log_prior = self.h @ self.model.hidden_bias + xp.sum(normalizers, axis=1)
        return Factor(self.fields.T), Factor(-normalizers.T), log_prior

    def _restricted(self, rows: PartialRows) -> list[tuple[Array, Array]]:
        """For each unit that has values ruled out: its allowed entries, and their probability."""
        if rows.ruled_out is None:
            return []
        visible, place, parts = self.model.visible, self.model.place, []
        for unit in np.unique(visible.unit_of_feature[to_numpy(rows.ruled_out).any(axis=0)]):
            allowed = place.array(visible.unit_of_feature == unit) * (1 - rows.ruled_out)
            parts.append((allowed, at_least(allowed @ visible.features(self._means).T, 1e-30)))
        return parts

    def log_joint(self, rows: PartialRows) -> Array:
        """Return each state's term of p(observed cells), of shape (n_rows, n_states).

        If the bank is not a sample, the terms are of p(observed cells) Z. They leave out the
        observed cells' own biases, which are the same for every state.
        """
        fields, normalizers, log_prior = self._factors
        log_p = fields.times(rows.observed(self.model.visible), log_prior)
        log_p += normalizers.times(1 - rows.missing)
        for _, mass in self._restricted(rows):
            log_p += namespace(mass).log(mass)
        return log_p

    def draw(self, rows: PartialRows, random: Random) -> Array:
        """Draw one of the states for each row."""
        chosen = _one_run(self.h.shape[0]).draw(self.log_joint(rows), random)
        return Factor(self.h).times(chosen)

    def weigh(self, rows: PartialRows) -> "Weighed":
        log_p, visible = self.log_joint(rows), self.model.visible
        log_mass = logsumexp(log_p)
        if visible.n_own:
            log_mass += visible.own_terms(rows.observed(visible)[:, visible.n_features :])
        return Weighed(self, rows, softmax(log_p), log_mass)


@dataclass(frozen=True, eq=False)
class Weighed:
    """A bank's states, given each row.

    Attributes
    ----------
    p : array of shape (n_rows, n_states)
    log_mass : array of shape (n_rows,)
        log p(observed cells), plus log Z unless the bank is a sample.
    """

    bank: Bank
    rows: PartialRows
    p: Array
    log_mass: Array

    @cached_property
    def effective_size(self) -> Array:
        return 1 / namespace(self.p).vecdot(self.p, self.p)

    def means(self) -> tuple[Array, Array]:
        """Return the mean of each layer."""
        bank, xp = self.bank, namespace(self.p)
        v = self.p @ bank._means
        visible = bank.model.visible
        if self.rows.ruled_out is not None:
            x = visible.features(v)
            for allowed, mass in bank._restricted(self.rows):
                x = xp.where(allowed > 0, (self.p / mass) @ visible.features(bank._means), x)
            x = x * (1 - self.rows.ruled_out)
            v = xp.concat([x, v[:, visible.n_features :]], axis=1) if visible.n_own else x
        return self.rows.filled_means(visible, v), self.p @ bank.h

    def states(self, points: Array) -> Array:
        """Return the states at these points in (0, 1] of each row's cumulative distribution.

        `points` has shape (n_rows or 1, n). The result has each row's n states in turn.
        """
        xp, (n_rows, n_states) = namespace(self.p), self.p.shape
        double = self.bank.model.place.double
        edges = xp.cumulative_sum(double.array(self.p), axis=1)
        row = double.array(double.arange(0, n_rows))[:, None]
        edges = xp.reshape(edges / edges[:, -1:] + row, (-1,))
        index = xp.searchsorted(edges, xp.reshape(row + (1 - 1e-9) * double.array(points), (-1,)))
        return xp.take(self.bank.h, index % n_states, axis=0)
