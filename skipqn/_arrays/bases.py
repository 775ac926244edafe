"""Units whose many levels are described by a few functions each.

A *code* names a level by a float: 1 + its index among the levels of all units, or 0 for none.
"""

from collections.abc import Sequence

import numpy as np

from .blocks import BlockDiagonal
from .compiled import SINGLE_OR_DOUBLE, has_kernel, kernels
from .functions import as_type_of
from .namespace import Array, Constant, Place, namespace
from .random import Random
from .segments import Segments
from .threads import by_rows


class Bases:
    """A basis for each of U units, with L levels and F functions in all.

    Parameters
    ----------
    matrices : list of ndarray of shape (n_levels, n_functions)
        The value of each of a unit's functions at each of its levels.
    """

    def __init__(self, matrices: Sequence[np.ndarray]) -> None:
        self._basis = BlockDiagonal(matrices)
        self._transpose = BlockDiagonal([matrix.T for matrix in matrices])
        n_levels, n_functions = self._basis.shapes.T
        self.segments = Segments(n_levels)
        self.n_units = len(matrices)
        self.n_levels, self.n_functions = self._basis.shape
        self._first_codes = Constant(self.segments.bounds[:-1] + 1)

        # For `rows` without a kernel: the basis rows end to end, after a row of zeros for code 0.
        lengths = np.r_[n_functions.max(), np.repeat(n_functions, n_levels)]
        self._entries = Constant(np.r_[np.zeros(lengths[0]), self._basis.entries[np.float64]])
        self._row_starts = Constant(np.cumsum(lengths) - lengths)
        self._unit_of_function = Constant(np.repeat(np.arange(self.n_units), n_functions))
        self._rank_of_function = Constant(np.concatenate([np.arange(n) for n in n_functions]))

    def expand(self, x: Array) -> Array:
        """Return x @ basis.T, which takes the shape (n, F) to (n, L)."""
        return self._basis.apply(x)

    def contract(self, p: Array) -> Array:
        """Return p @ basis, which takes the shape (n, L) to (n, F)."""
        return self._transpose.apply(p)

    def rows(self, codes: Array) -> Array:
        """Return the basis rows that codes of shape (n, U) name, side by side: (n, F)."""
        if has_kernel(codes, SINGLE_OR_DOUBLE):
            out = np.empty((len(codes), self.n_functions), codes.dtype)
            by_rows(kernels().basis_rows, self._basis.layout(codes), codes, out, cells=out.size)
            return out
        place = Place.of(codes)
        starts = _look_up(self._row_starts.indices(place), place.xp.astype(codes, place.xp.int64))
        cells = self._unit_of_function.take(starts) + self._rank_of_function.indices(place)
        return _look_up(self._entries.numbers(place), cells)

    def draw(self, field: Array, bias: Array, random: Random) -> Array:
        """Draw a level of each unit, from the softmax of `expand(field) + bias`.

        Returns the levels' basis rows and then their codes, in one array of shape (n, F + U).
        """
        n_rows = field.shape[0]
        if _can_fuse(field, bias):
            out = np.empty((n_rows, self.n_functions + self.n_units), np.float32)
            shared = *self._basis.layout(field), np.ascontiguousarray(bias[0], np.float32)
            keys = random.keys(n_rows)
            by_rows(kernels().basis_draws, shared, field, keys, out, cells=n_rows * self.n_levels)
            return out
        codes = self.segments.draw_positions(self._log_odds(field, bias), random)
        codes += self._first_codes.numbers(Place.of(codes))
        return namespace(codes).concat([self.rows(codes), codes], axis=1)

    def log_sums(self, field: Array, bias: Array) -> Array:
        """Return each unit's logsumexp of `expand(field) + bias`, of shape (n, U)."""
        n_rows = field.shape[0]
        if _can_fuse(field, bias):
            out = np.empty((n_rows, self.n_units), np.float32)
            shared = *self._basis.layout(field), np.ascontiguousarray(bias[0], np.float32)
            by_rows(kernels().basis_log_sums, shared, field, out, cells=n_rows * self.n_levels)
            return out
        return self.segments.logsumexp(self._log_odds(field, bias))

    def _log_odds(self, field: Array, bias: Array) -> Array:
        log_odds = self.expand(field)
        log_odds += bias
        return log_odds


def _can_fuse(field: Array, bias: Array) -> bool:
    """Whether one kernel can go from functions to results, with no array of all levels between."""
    return has_kernel(field) and len(bias) == 1


def _look_up(values: Array, indices: Array) -> Array:
    """Return values[indices], in a way that every library knows."""
    xp = namespace(values)
    return xp.reshape(xp.take(values, xp.reshape(indices, (-1,))), indices.shape)


def code_sums(codes: Array, weights: Array, n_levels: int) -> Array:
    """Add up, for each level, the weights (n,) of the rows of `codes` (n, U) that name it."""
    if has_kernel(codes, SINGLE_OR_DOUBLE):
        out = np.zeros(n_levels)
        kernels().code_sums(codes, weights, out)
        return out.astype(codes.dtype)
    # The standard cannot add at indices. In sorted order, each level's weights are one run.
    place = Place.of(codes)
    xp = place.xp
    flat = xp.reshape(xp.astype(codes, xp.int64), (-1,))
    order = xp.argsort(flat)
    sorted_weights = xp.take(xp.astype(weights, xp.float64), order // codes.shape[1])
    totals = xp.cumulative_sum(sorted_weights, include_initial=True)
    edges = xp.take(totals, xp.searchsorted(xp.take(flat, order), place.arange(1, n_levels + 2)))
    return as_type_of(edges[1:] - edges[:-1], codes)


def code_terms(codes: Array, table: Array) -> Array:
    """Add up the columns of `table` (k, L) that each row of `codes` (n, U) names: (n, k)."""
    if has_kernel(codes, SINGLE_OR_DOUBLE) and has_kernel(table, SINGLE_OR_DOUBLE):
        out = np.empty((len(codes), len(table)), table.dtype)
        by_rows(kernels().code_terms, (table,), codes, out, cells=codes.size * len(table))
        return out
    place = Place.of(table)
    xp = place.xp
    by_code = xp.concat([place.full((1, table.shape[0]), 0.0), table.T])
    terms = xp.take(by_code, xp.reshape(xp.astype(codes, xp.int64), (-1,)), axis=0)
    return xp.sum(xp.reshape(terms, (*codes.shape, table.shape[0])), axis=1)
