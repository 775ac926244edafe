"""Operations on runs of adjacent columns, of differing lengths."""

from collections.abc import Callable

import numpy as np

from .functions import as_type_of, logsumexp, softmax
from .namespace import Array, Constant, Place, is_compiled, kernels, namespace
from .random import Random
from .threads import by_rows

_NOTHING = np.empty((0, 0), np.float32)


class Segments:
    """A partition of the columns into runs of these lengths.

    Without a kernel, runs of one length form a block of shape (n_rows, length, n_runs).
    """

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths, self.bounds = lengths, np.concatenate([[0], np.cumsum(lengths)])
        self._longest = int(lengths.max())
        members = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        columns = [self.bounds[m] + np.arange(lengths[m[0]])[:, None] for m in members]
        self._shapes = [block.shape for block in columns]
        self._to_blocks = Constant(np.concatenate([block.ravel() for block in columns]))
        self._from_blocks = Constant(np.argsort(self._to_blocks.host))
        self._runs_from_blocks = Constant(np.argsort(np.concatenate(members)))
        self._run = Constant(np.repeat(np.arange(len(lengths)), lengths))
        self._position = Constant(np.arange(self.bounds[-1]) - self.bounds[self._run.host])

    def _by_block(self, function: Callable[[Array], Array], x: Array, order: Constant) -> Array:
        xp, n_rows = namespace(x), x.shape[0]
        x, start, parts = self._to_blocks.take(x), 0, []
        for length, n_runs in self._shapes:
            block = xp.reshape(x[:, start : start + length * n_runs], (n_rows, length, n_runs))
            parts.append(xp.reshape(function(block), (n_rows, -1)))
            start += length * n_runs
        return order.take(xp.concat(parts, axis=1))

    def _run_kernel(self, kernel: Callable[..., None], *arrays: np.ndarray) -> None:
        by_rows(kernel, (self.bounds, self._longest), *arrays, cells=arrays[0].size)

    def sums(self, x: Array) -> Array:
        return self._by_block(lambda b: namespace(b).sum(b, axis=1), x, self._runs_from_blocks)

    def argmax(self, x: Array) -> Array:
        return self._by_block(lambda b: namespace(b).argmax(b, axis=1), x, self._runs_from_blocks)

    def logsumexp(self, x: Array) -> Array:
        if is_compiled(x):
            out = np.empty((len(x), len(self.lengths)), np.float32)
            self._run_kernel(kernels().segment_softmax, x, _NOTHING, out)
            return out
        return self._by_block(lambda b: logsumexp(b, axis=1), x, self._runs_from_blocks)

    def softmax(self, x: Array) -> Array:
        if is_compiled(x):
            out = np.empty_like(x)
            self._run_kernel(kernels().segment_softmax, x, out, _NOTHING)
            return out
        return self._by_block(lambda b: softmax(b, axis=1), x, self._from_blocks)

    def draw(self, x: Array, random: Random) -> Array:
        """Draw one column of each run from its softmax, and mark it with a 1."""
        if is_compiled(x):
            out = np.zeros(x.shape, np.float32)
            self._run_kernel(kernels().segment_draws, x, random.keys(len(x)), out)
            return out
        return self.one_hot(self.draw_positions(x, random))

    def draw_positions(self, x: Array, random: Random) -> Array:
        """Draw one column of each run from its softmax, and return its position in the run."""

        def positions(block: Array) -> Array:
            xp = namespace(block)
            edges = xp.cumulative_sum(softmax(block, axis=1), axis=1)
            point = random.uniform((block.shape[0], block.shape[2])) * edges[:, -1, :]
            return as_type_of(xp.count_nonzero(edges < point[:, None, :], axis=1), block)

        return self._by_block(positions, x, self._runs_from_blocks)

    def one_hot(self, positions: Array) -> Array:
        """Mark one column of each run. A position that is NaN or out of range marks none."""
        if not isinstance(positions, np.ndarray):
            wanted = self._position.numbers(Place.of(positions))
            return as_type_of(self._run.take(positions) == wanted, positions)
        size, is_valid = self.bounds[-1], (positions >= 0) & (positions < self.lengths)
        cells = np.where(is_valid, positions, 0).astype(np.intp)
        cells += self.bounds[:-1]
        cells += np.arange(0, len(positions) * size, size)[:, None]
        out = np.zeros((len(positions), size), positions.dtype)
        out.ravel()[cells] = is_valid
        return out
