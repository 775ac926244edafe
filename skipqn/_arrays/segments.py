"""Operations on runs of adjacent columns, of differing lengths."""

from collections.abc import Callable

import numpy as np

from .compiled import SINGLE_OR_DOUBLE, has_kernel, kernels
from .functions import as_type_of, logsumexp, softmax
from .namespace import Array, Constant, Place, namespace
from .random import Random
from .threads import by_rows

_NOT_WANTED = np.empty((0, 0), np.float32)


class Segments:
    """A partition of the columns into runs of these lengths.

    Without a kernel, runs of one length form a block of shape (n_rows, length, n_runs).
    """

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths = lengths
        self.bounds = np.concatenate([[0], np.cumsum(lengths)])
        self._layout = self.bounds, int(lengths.max())
        members = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        columns = [self.bounds[m] + np.arange(lengths[m[0]])[:, None] for m in members]
        self._shapes = [block.shape for block in columns]
        self._to_blocks = Constant(np.concatenate([block.ravel() for block in columns]))
        self._from_blocks = Constant(np.argsort(self._to_blocks.host))
        self._runs_from_blocks = Constant(np.argsort(np.concatenate(members)))
        self._run = Constant(np.repeat(np.arange(len(lengths)), lengths))
        self._position = Constant(np.arange(self.bounds[-1]) - self.bounds[self._run.host])

    def _by_block(self, function: Callable[[Array], Array], x: Array, order: Constant) -> Array:
        """Apply a function to each block, and put the columns of its results in this order."""
        xp = namespace(x)
        n_rows = x.shape[0]
        x = self._to_blocks.take(x)
        start = 0
        parts = []
        for length, n_runs in self._shapes:
            block = xp.reshape(x[:, start : start + length * n_runs], (n_rows, length, n_runs))
            parts.append(xp.reshape(function(block), (n_rows, -1)))
            start += length * n_runs
        return order.take(xp.concat(parts, axis=1))

    def sums(self, x: Array) -> Array:
        if has_kernel(x, SINGLE_OR_DOUBLE):
            out = np.empty((len(x), len(self.lengths)), x.dtype)
            by_rows(kernels().segment_sums, (self.bounds,), x, out, cells=x.size)
            return out
        return self._by_block(lambda b: namespace(b).sum(b, axis=1), x, self._runs_from_blocks)

    def argmax(self, x: Array) -> Array:
        if has_kernel(x, SINGLE_OR_DOUBLE):
            out = np.empty((len(x), len(self.lengths)), np.int64)
            by_rows(kernels().segment_argmax, (self.bounds,), x, out, cells=x.size)
            return out
        return self._by_block(lambda b: namespace(b).argmax(b, axis=1), x, self._runs_from_blocks)

    def logsumexp(self, x: Array) -> Array:
        if has_kernel(x):
            out = np.empty((len(x), len(self.lengths)), np.float32)
            by_rows(kernels().segment_softmax, self._layout, x, _NOT_WANTED, out, cells=x.size)
            return out
        return self._by_block(lambda b: logsumexp(b, axis=1), x, self._runs_from_blocks)

    def softmax(self, x: Array) -> Array:
        if has_kernel(x):
            out = np.empty(x.shape, np.float32)
            by_rows(kernels().segment_softmax, self._layout, x, out, _NOT_WANTED, cells=x.size)
            return out
        return self._by_block(lambda b: softmax(b, axis=1), x, self._from_blocks)

    def draw(self, x: Array, random: Random) -> Array:
        """Draw one column of each run from its softmax, and mark it with a 1."""
        return self.one_hot(self.draw_positions(x, random))

    def draw_positions(self, x: Array, random: Random) -> Array:
        """Draw one column of each run from its softmax, and return its position in the run."""
        if has_kernel(x):
            out = np.empty((len(x), len(self.lengths)), np.float32)
            keys = random.keys(len(x))
            by_rows(kernels().segment_draws, self._layout, x, keys, out, cells=x.size)
            return out

        def positions(block: Array) -> Array:
            xp = namespace(block)
            edges = xp.cumulative_sum(softmax(block, axis=1), axis=1)
            point = random.uniform((block.shape[0], block.shape[2])) * edges[:, -1, :]
            return as_type_of(xp.count_nonzero(edges < point[:, None, :], axis=1), block)

        return self._by_block(positions, x, self._runs_from_blocks)

    def one_hot(self, positions: Array) -> Array:
        """Mark one column of each run. A position that is NaN or out of range marks none."""
        if has_kernel(positions, SINGLE_OR_DOUBLE):
            out = np.zeros((len(positions), self.bounds[-1]), positions.dtype)
            kernels().one_hot(self.bounds, positions, out)
            return out
        wanted = self._position.numbers(Place.of(positions))
        return as_type_of(self._run.take(positions) == wanted, positions)
