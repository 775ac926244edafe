"""Share rows among models by a hash of their cells.

A row is scored by the model that left its fold out. The fold follows from the row alone, so a
training row is as new to its model as any other row is, and no row has to be remembered.
"""

import zlib
from numbers import Real

import numpy as np
from scipy import sparse

from ..._arrays.functions import blocks
from ..._arrays.namespace import to_numpy
from ..._tables.cells.column import Column
from ..._tables.cells.source import Source
from ..._training.dataset import observations

N_FOLDS = 3
_COUNTED_ROWS = 256


def row_keys(source: Source) -> np.ndarray:
    """Return a uint64 for each row, the same in any container and in single precision."""
    n_rows, n_columns = source.shape
    multipliers = _mixed(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)
    X = source.matrix
    if X is None:
        sums = np.zeros(n_rows, np.uint64)
        for i, multiplier in enumerate(multipliers):
            sums += _cell_keys(_as_numbers(source.column(i))) * multiplier
    elif sparse.issparse(X):
        sums = sparse.csr_array((_cell_keys(X.data), X.indices, X.indptr), X.shape) @ multipliers
    else:
        parts = (_cell_keys(to_numpy(X[rows, :])) for rows in blocks(n_rows, n_columns))
        sums = np.concatenate([keys @ multipliers for keys in parts])
    return _mixed(sums)


def fold_of(keys: np.ndarray) -> np.ndarray:
    return (keys % N_FOLDS).astype(int)


def training_weights(source: Source, keys: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return the rows' weights for each fold's model.

    It lacks one observation of each row in its fold. So a frequent row is still frequent.
    """
    kept = np.flatnonzero(weights)
    _, first, group = np.unique(keys[kept], return_index=True, return_inverse=True)

    def log2_possible_rows() -> float:
        some = source.take(kept[first[:_COUNTED_ROWS]])
        columns = (_as_numbers(some.column(i)) for i in range(some.shape[1]))
        return sum(np.log2(len(np.unique(column))) for column in columns)

    totals = np.bincount(group, weights[kept])
    # The first copy of a row takes all that remains, so that whole counts stay whole.
    remaining = np.zeros(len(weights))
    remaining[kept[first]] = totals - totals / observations(totals, log2_possible_rows)
    folds = fold_of(keys)
    of_folds = (np.where(folds == fold, remaining, weights) for fold in range(N_FOLDS))
    # A handful of rows may all fall in one fold.
    return [own if own.any() else weights for own in of_folds]


def _as_numbers(column: Column) -> np.ndarray:
    values = column.values
    if column.kind in "mM":
        values = values.astype(f"{column.kind}8[us]").astype(np.int64)
    elif column.kind == "O":
        values = np.array([x if isinstance(x, Real) else _text_key(str(x)) for x in values], float)
    return column.spread(values)


def _text_key(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _cell_keys(x: np.ndarray) -> np.ndarray:
    """Hash numbers by their leading 24 bits. Zero gives 0, so sparse rows hash as dense ones do."""
    fraction, exponent = np.frexp(np.nan_to_num(x.astype(float), nan=-np.pi))
    with np.errstate(over="ignore"):
        rounded = np.ldexp(fraction.astype(np.float32).astype(float), exponent)
    return _mixed((rounded + 0.0).view(np.uint64))  # the sum turns -0.0 into 0.0


def _mixed(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64, in which each bit depends on all bits of the input."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)
