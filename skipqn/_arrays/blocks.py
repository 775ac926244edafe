"""Products with a block-diagonal matrix of many small blocks."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .compiled import SINGLE_OR_DOUBLE, has_kernel, kernels
from .namespace import Array, Constant, Place
from .threads import by_rows


class _Stack(NamedTuple):
    """Blocks that are padded with zeros to one shape, so that one batched product applies them."""

    blocks: Constant  # (n_blocks, height, width)
    columns: Constant  # (n_blocks * width,), the input that each column of each block meets


class BlockDiagonal:
    """The matrix that has these blocks on its diagonal."""

    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        self._blocks = blocks
        self.shapes = np.array([block.shape for block in blocks], np.int64)
        self.shape = tuple(self.shapes.sum(axis=0).tolist())
        entries = np.concatenate([block.ravel() for block in blocks])
        self.entries = {kind: entries.astype(kind) for kind in (np.float32, np.float64)}

    def layout(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what a kernel needs: the blocks' shapes, and their entries in the type of `x`."""
        return self.shapes, self.entries[x.dtype.type]

    def apply(self, x: Array) -> Array:
        """Multiply each row of `x` by the matrix: return x @ matrix.T."""
        n_rows = x.shape[0]
        if has_kernel(x, SINGLE_OR_DOUBLE):
            out = np.empty((n_rows, self.shape[0]), x.dtype)
            by_rows(kernels().block_product, self.layout(x), x, out, cells=x.size + out.size)
            return out
        place = Place.of(x)
        xp = place.xp
        stacks, wanted_rows = self._stacked
        parts = []
        for stack in stacks:
            n_blocks, height, width = stack.blocks.host.shape
            inputs = xp.reshape(stack.columns.take(x.T, axis=0), (n_blocks, width, n_rows))
            product = stack.blocks.numbers(place) @ inputs
            parts.append(xp.reshape(product, (n_blocks * height, n_rows)))
        return wanted_rows.take(xp.concat(parts).T)

    @cached_property
    def _stacked(self) -> tuple[list[_Stack], Constant]:
        """Return the stacks, and where the matrix's rows are among their padded ones.

        Blocks share a stack if their sides round up to the same powers of 2. So there are few
        stacks, and padding at most doubles a side.
        """
        heights, widths = self.shapes.T
        first_rows, first_columns = (np.cumsum(self.shapes, axis=0) - self.shapes).T
        size_classes = np.ceil(np.log2(np.maximum(self.shapes, 1)))
        stacks = []
        wanted_rows = np.empty(self.shape[0], np.int64)
        n_padded_rows = 0
        for size_class in np.unique(size_classes, axis=0):
            members = np.flatnonzero((size_classes == size_class).all(axis=1))
            height, width = self.shapes[members].max(axis=0)
            padded = np.zeros((len(members), height, width))
            for slot, b in enumerate(members.tolist()):
                padded[slot, : heights[b], : widths[b]] = self._blocks[b]
                own_rows = np.arange(heights[b])
                wanted_rows[first_rows[b] + own_rows] = n_padded_rows + own_rows
                n_padded_rows += height
            # Padding meets its own block's last input, so that no NaN spreads to other blocks.
            own_columns = np.minimum(np.arange(width), widths[members, None] - 1)
            columns = first_columns[members, None] + own_columns
            stacks.append(_Stack(Constant(padded), Constant(columns.ravel())))
        return stacks, Constant(wanted_rows)
