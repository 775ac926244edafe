"""Exact results for rows that can be completed in only a few ways."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.functions import logsumexp, softmax
from ..._arrays.namespace import Array, namespace, to_numpy
from ..._arrays.random import Random
from ..._model.rbm import RBM
from .clamping import PartialRows


def count_completions(model: RBM, rows: PartialRows) -> np.ndarray:
    """Return the number of ways to fill each row, which may be infinite."""
    if model.visible.counts is None:
        return np.full(len(rows), np.inf)
    return np.rint(2 ** np.minimum(to_numpy(rows.missing) @ np.log2(model.visible.counts), 60))


@dataclass(frozen=True, eq=False)
class Completions:
    """Every way to fill each of some rows.

    Attributes
    ----------
    v, hidden_field : arrays of shape (n_rows * n_ways, size of the layer)
    log_p : array of shape (n_rows, n_ways)
        log p + log Z.
    """

    model: RBM
    v: Array
    hidden_field: Array
    log_p: Array

    @classmethod
    def of(cls, model: RBM, rows: PartialRows, n_ways: int) -> "Completions":
        """List them, padded with impossible ones to `n_ways` for each row."""
        place, visible = model.place, model.visible
        assert visible.counts is not None
        counts = np.where(to_numpy(rows.missing) > 0, visible.counts, 1).astype(np.int32)
        # The ways are numbered in a mixed radix, with a digit for each missing unit.
        strides = np.cumprod(counts, axis=1, dtype=np.int32)
        ways = np.arange(n_ways, dtype=np.int32)
        row, unit = np.nonzero(counts > 1)
        digits = ways % strides[row, unit, None] // (strides // counts)[row, unit, None]
        codes = np.zeros((len(rows), n_ways, visible.n_units), np.float32)
        codes[row, :, unit] = digits
        rows = rows.repeat(n_ways)
        states = visible.statistic(place.array(codes.reshape(-1, visible.n_units)))
        v = rows.filled(visible, states)
        field = model.hidden_field(v)
        log_p = model.log_visible(v, field) - 1e30 * place.array((ways >= strides[:, -1:]).ravel())
        if rows.ruled_out is not None:
            log_p -= 1e30 * place.xp.vecdot(visible.features(v), rows.ruled_out)
        return cls(model, v, field, place.xp.reshape(log_p, (-1, n_ways)))

    @property
    def log_mass(self) -> Array:
        return logsumexp(self.log_p)

    def means(self) -> tuple[Array, Array]:
        xp, p = namespace(self.v), softmax(self.log_p)[:, None, :]
        v, h = (
            (p @ xp.reshape(x, (*self.log_p.shape, -1)))[:, 0, :]
            for x in (
                self.model.visible.unpacked(self.v),
                self.model.hidden.mean(self.hidden_field),
            )
        )
        return v, h

    def draw(self, random: Random) -> Array:
        first = self.model.place.arange(0, self.log_p.shape[0]) * self.log_p.shape[1]
        return namespace(self.v).take(self.v, first + random.categorical(self.log_p), axis=0)
