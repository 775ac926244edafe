"""Inference where a row's missing units are absent from its model, and not summed over.

A missing cell is predicted from the hidden units that the observed cells give.
"""

from functools import cached_property

import numpy as np

from ..._arrays.functions import blocks
from ..._arrays.namespace import Array, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._model.rbm import RBM
from ..chains.sampler import Chains, Sampler
from .bank import Bank
from .clamping import Masked, PartialRows, clamped
from .conditionals import Conditionals, Results

_BLOCK_CELLS, _SWEEPS = 2**20, 3


def draw_hidden(model: RBM, starts: Array, absent_share: float, size: int, random: Random) -> Array:
    """Draw the hidden states of typical rows, each from a chain in a model of random columns."""
    place = model.place
    h = place.xp.take(starts, place.move(random.host.integers(starts.shape[0], size=size)), axis=0)
    present = random.bernoulli(place.full((size, model.visible.n_units), 1 - absent_share))
    own = model.given(Masked(model.visible, present), model.hidden_bias)
    chains = Chains.from_hidden(own, place.array(h), random)
    return Sampler().run(own, chains, _SWEEPS, random).chains.h


class OwnColumns(Conditionals):
    """Answers from each row's own model."""

    def _observed(self, rows: PartialRows) -> tuple[PartialRows, Array]:
        rows = rows.map(self._model.place.array)
        return rows, rows.observed(self._model.visible)

    def means(self, rows: PartialRows) -> Results:
        model, (rows, v) = self._model, self._observed(rows)
        h = model.hidden_mean(v)
        means = clamped(model, rows, model.hidden_bias).visible_mean(h)
        return rows.filled_means(model.visible, means), h

    def draw(self, rows: PartialRows, random: Random) -> Array:
        single, (rows, v) = self._single, self._observed(rows)
        h = single.hidden.draw(single.place.array(self._model.hidden_field(v)), random)
        part = self._clamp(rows, 1)
        drawn = part.visible.draw(part.visible_field(h), random)
        return rows.filled(single.visible, self._model.place.array(drawn))

    @cached_property
    def _bank(self) -> Bank:
        return Bank(self._model, self._model.place.array(self._source.hidden_states()), True)

    def log_complete(self, v: Array) -> Array:
        if self._source.densest_share == 1:
            return super().log_complete(v)
        none_missing = self._model.place.full((v.shape[0], self._model.visible.n_units), 0.0)
        return self.log_mass(PartialRows(dense(v), none_missing))

    def log_mass(self, rows: PartialRows) -> Array:
        """Score a row by its own model, unless it has more cells than training's rows had.

        Every column pulls the hidden units its way, so a model of too many is far too sure of
        them. Such a row gets its probability under the distribution that `sample` draws from.
        """
        place, rows = self._model.place, rows.map(self._model.place.array)
        is_dense = 1 - to_numpy(rows.missing).mean(axis=1) > self._source.densest_share + 1e-9
        log_p = np.empty(len(rows))
        for is_chosen, score in (is_dense, self._under_samples), (~is_dense, self._under_own_model):
            index = np.flatnonzero(is_chosen)
            for block in blocks(
                len(index), 2 * self._n_chains * self._width, _BLOCK_CELLS, least=1
            ):
                log_p[index[block]] = score(rows.take(place.move(index[block])))
        return place.array(log_p + self._source.log_z())

    def _under_samples(self, rows: PartialRows) -> np.ndarray:
        return to_numpy(self._bank.weigh(rows).log_mass)

    def _under_own_model(self, rows: PartialRows) -> np.ndarray:
        model, v = self._model, rows.observed(self._model.visible)
        # A row's own Z is the mass of a row that lacks those columns, and has 0 in the others.
        inverse = PartialRows(0 * v, 1 - rows.missing)
        log_z = self._annealed_mass(inverse, model.visible_mean(model.hidden_mean(v)))[0]
        return to_numpy(model.log_visible(v)) - log_z
