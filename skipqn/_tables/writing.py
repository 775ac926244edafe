"""Put numbers back into the user's kind of container."""

from typing import Any

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place, namespace, to_numpy
from .cells import frames
from .cells.column import objects
from .cells.source import Source, as_array
from .encoding import Encoding


def as_table(encoding: Encoding, numbers: Array, place: Place, library: str | None) -> Any:
    """Return new rows as a frame of this library, or else as an array at `place`."""
    if library is None and not encoding.readers:
        return place.array(numbers)
    columns = [encoding.cells(i, cells) for i, cells in enumerate(to_numpy(numbers).T)]
    if library is not None:
        layout = encoding.layout if encoding.keeps_dtypes else None
        dtypes = layout.dtypes(library) if layout else [None] * encoding.n_columns
        return frames.build(library, encoding.names or encoding.titles, columns, dtypes)
    table = _stacked([cells.values for cells in columns])
    if table.dtype.kind not in "biuf":
        return table
    return place.array(table) if table.dtype.kind == "f" else place.move(table)


def _stacked(columns: list[np.ndarray]) -> np.ndarray:
    """Join columns in their common type, or as objects if that would change their values."""
    kinds = {column.dtype.kind for column in columns}
    is_exact = all(
        c.dtype.kind not in "iu" or np.abs(c, dtype=float).max(initial=0) < 2**53 for c in columns
    )
    if len(kinds) == 1 or (kinds <= set("biuf") and is_exact):
        return np.stack(columns, axis=1)
    return np.stack(
        [objects(c) if c.dtype.kind in "mM" else c.astype(object) for c in columns], axis=1
    )


def filled(
    encoding: Encoding, X: Any, source: Source, rows: np.ndarray, missing: Array, numbers: Array
) -> Any:
    """Copy `X`, with `numbers` in its `missing` cells. Both cover only the given `rows`."""
    if frames.is_frame(X):
        return _filled_frame(encoding, X, source, rows, to_numpy(missing), to_numpy(numbers))
    if sparse.issparse(X):
        copy = as_array(X).copy()
        if len(rows):
            values = to_numpy(as_table(encoding, numbers, Place().double, None))
            copy.data[np.isnan(copy.data)] = values[to_numpy(missing)]
        return type(X)(copy)
    X = as_array(X)
    if not len(rows):
        return namespace(X).asarray(X, copy=True)
    if isinstance(X, np.ndarray):
        values = as_table(encoding, numbers, Place().double, None)
        missing = to_numpy(missing)
        X = X.astype(object if values.dtype == object else X.dtype)
        X[rows] = (
            np.where(missing, values, X[rows])
            if X.dtype != object
            else _chosen(missing, values, X[rows])
        )
        return X
    xp = namespace(X)
    place = Place.of(X)
    which = np.zeros(X.shape[0], np.int64)
    which[rows] = np.arange(len(rows))
    values = place.array(as_table(encoding, numbers, place, None))
    return xp.where(xp.isnan(X), xp.take(values, place.move(which), axis=0), X)


def _chosen(missing: np.ndarray, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    cells[missing] = objects(values[missing])
    return cells


def _filled_frame(
    encoding: Encoding,
    X: Any,
    source: Source,
    rows: np.ndarray,
    missing: np.ndarray,
    numbers: np.ndarray,
) -> Any:
    frame = frames.wrap(X)
    layout = encoding.layout
    changes = {}
    for i in np.flatnonzero(missing.any(axis=0)).tolist():
        where = missing[:, i]
        dtype = frame.dtypes[i]
        cells = encoding.cells(i, numbers[where, i].astype(float))
        if i in encoding.readers or encoding.keeps_dtypes:
            if where.sum() == source.shape[0] and not frame.is_typed(i, cells.values):
                dtype = layout.dtypes(frame.library)[i] if layout else None
        elif not frame.holds_fractions(i):
            dtype = frame.any_float
        changes[i] = rows[where], cells, dtype
    return frame.filled(changes)
