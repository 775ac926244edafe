"""The user's input, as one array of numbers or as a list of columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ..._arrays.functions import blocks
from ..._arrays.namespace import Array, Place, namespace, to_numpy
from ..._arrays.sparse import dense
from . import frames
from .column import Column


def take_rows(X: Array, index: Array) -> Array:
    # `numpy.take` would first copy the whole of an array that is not in C order.
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[Place().move(index)]
    return namespace(X).take(X, Place.of(X).move(index), axis=0)


def take_columns(X: Array, index: np.ndarray) -> Array:
    if index[-1] - index[0] == len(index) - 1 and (len(index) == 1 or (np.diff(index) == 1).all()):
        return X if len(index) == X.shape[1] else X[:, int(index[0]) : int(index[-1]) + 1]
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[:, index]
    return namespace(X).take(X, Place.of(X).move(index), axis=1)


def weighted_blocks(X: Array, weights: np.ndarray) -> Iterator[tuple[Array, np.ndarray]]:
    """Yield the rows that have weight, on the host, with their weights."""
    width = X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
    for rows in blocks(X.shape[0], width, 2**20):
        block = X[rows, :]
        kept = np.flatnonzero(weights[rows])
        if len(kept):
            block = block if len(kept) == block.shape[0] else take_rows(block, kept)
            yield block if sparse.issparse(block) else to_numpy(block), weights[rows][kept]


def column_name(names: Sequence[Any] | None, i: int) -> str:
    return f"column {int(i) if names is None else names[i]!r}"


@contextmanager
def naming(names: Sequence[Any] | None, i: int) -> Iterator[None]:
    """Put the column's name before the message of an error."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In {column_name(names, i)}: {error}") from error


@dataclass(frozen=True, eq=False)
class Source:
    """Validated input. It has either `matrix` or `columns`.

    Attributes
    ----------
    matrix : array or CSR array of numbers, or None
    columns : list of Column, or None
    names : list or None
    """

    matrix: Array | None
    columns: list[Column] | None = None
    names: list[Any] | None = None

    @classmethod
    def of(cls, X: Any) -> "Source":
        if not frames.is_frame(X) or 0 in X.shape:
            X = as_array(X)
            if isinstance(X, np.ndarray) and X.dtype.kind not in "biuf":
                return cls._by_column(lambda i: Column.of(X[:, i]), X.shape[1], None)
            return cls(X)
        frame = frames.wrap(X)
        if (matrix := frame.matrix()) is not None:
            return cls(as_array(matrix), None, frame.names)
        return cls._by_column(frame.column, len(frame.names), frame.names)

    @classmethod
    def _by_column(cls, read: Any, n_columns: int, names: list[Any] | None) -> "Source":
        columns = []
        for i in range(n_columns):
            with naming(names, i):
                columns.append(read(i))
        return cls(None, columns, names)

    @property
    def shape(self) -> tuple[int, int]:
        if self.columns is None:
            return self.matrix.shape  # type: ignore[union-attr]
        return len(self.columns[0].codes), len(self.columns)

    @property
    def place(self) -> Place:
        """Where results belong. float32 stays, and all else gives float64."""
        if self.columns is not None:
            is_single = all(column.values.dtype == np.float32 for column in self.columns)
            return Place().single if is_single else Place().double
        return result_place(self.matrix)

    def column(self, i: int) -> Column:
        if self.columns is not None:
            return self.columns[i]
        return Column.of(to_numpy(dense(take_columns(self.matrix, np.array([i]))))[:, 0])

    def take(self, rows: np.ndarray) -> "Source":
        """Return a copy of these rows, on the host."""
        if self.columns is not None:
            return replace(self, columns=[column.take(rows) for column in self.columns])
        matrix = take_rows(self.matrix, rows)
        return replace(self, matrix=matrix if sparse.issparse(matrix) else to_numpy(matrix))

    @classmethod
    def concat(cls, sources: Sequence["Source"]) -> "Source":
        names = sources[-1].names
        matrices = [source.matrix for source in sources]
        if len(sources) == 1:
            return sources[0]
        if any(matrix is None for matrix in matrices):
            join = lambda i: Column.concat([source.column(i) for source in sources])  # noqa: E731
            return cls._by_column(join, sources[0].shape[1], names)
        if any(map(sparse.issparse, matrices)):
            return cls(sparse.vstack(list(map(sparse.csr_array, matrices)), "csr"), None, names)
        return cls(np.concatenate(matrices), None, names)  # type: ignore[arg-type]


def result_place(X: Array) -> Place:
    place = Place(dtype=X.dtype) if sparse.issparse(X) else Place.of(X)
    return place if place.dtype == place.xp.float32 else place.double


def as_array(X: Any) -> Array:
    """Check the shape of anything but a frame, without converting its values."""
    if frames.is_lazy(X):
        raise TypeError("X is a lazy frame. Call its collect(), or give partial_fit its batches.")
    if isinstance(X, np.ma.MaskedArray):  # scikit-learn would read what lies under the mask
        X = np.ma.filled(
            X.astype(
                float if X.dtype.kind in "biu" else object if X.dtype.kind != "f" else X.dtype
            ),
            np.nan,
        )
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
        return X  # `check_array` would take longer than one row's product
    if hasattr(X, "detach"):  # a tensor, which may track gradients or have a type that NumPy lacks
        X = X.detach().float() if X.is_floating_point() and X.element_size() < 4 else X.detach()
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, object)  # or its numbers and NaNs would become text too
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X
