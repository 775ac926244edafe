"""Inference where a row's missing units are absent from its model, and not summed over.

A missing cell is predicted from the hidden units that the observed cells give.
"""

import numpy as np

from .._arrays.functions import blocks
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._model.rbm import RBM
from .clamping import Masked, PartialRows, clamped
from .conditionals import Conditionals, Results
from .sampler import Chains, Sampler

_BLOCK_CELLS, _SWEEPS = 2**20, 3


def draw_rows(model: RBM, starts: Array, absent_share: float, size: int, random: Random) -> Array:
    """Draw whole rows. Each has a chain in a model of random columns, which then predicts all."""
    place = model.place
    h = place.xp.take(starts, place.move(random.host.integers(starts.shape[0], size=size)), axis=0)
    present = random.bernoulli(place.full((size, model.visible.n_units), 1 - absent_share))
    own = model.given(Masked(model.visible, present), model.hidden_bias)
    chains = (
        Sampler().run(own, Chains.from_hidden(own, place.array(h), random), _SWEEPS, random).chains
    )
    return Chains.from_hidden(model, chains.h, random).v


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

    def log_mass(self, rows: PartialRows) -> Array:
        model, (rows, v) = self._model, self._observed(rows)
        means, log_z = model.visible_mean(model.hidden_mean(v)), np.empty(len(rows))
        for block in blocks(len(rows), 2 * self._n_chains * self._width, _BLOCK_CELLS, least=1):
            # A row's own Z is the mass of a row that lacks those columns, and has 0 in the others.
            inverse = PartialRows(0 * v[block, :], 1 - rows.missing[block, :])
            log_z[block] = self._annealed_mass(inverse, means[block, :])[0]
        return model.log_visible(v) + model.place.array(self._source.log_z() - log_z)
