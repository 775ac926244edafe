"""Write imputed values into a copy of the user's own container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.sparse import map_values
from .encoder import contains_nan


def fill_array(X: Array, rows: np.ndarray, missing: Array, values: Array) -> Array:
    """Copy `X`, with `values` in the `missing` cells. Both cover only the given `rows`."""
    if sparse.issparse(X):
        X = X.copy()
        X.data[np.isnan(X.data)] = to_numpy(values)[to_numpy(missing)]
        return X
    if isinstance(X, np.ndarray):
        X, values = X.copy(), to_numpy(values)
        X = X.astype(object) if values.dtype == object else X
        X[rows] = np.where(to_numpy(missing), values, X[rows])
        return X
    xp, place = namespace(X), Place.of(X)
    source = np.zeros(X.shape[0], np.int64)
    source[rows] = np.arange(len(rows))
    return xp.where(xp.isnan(X), xp.take(place.array(values), place.move(source), axis=0), X)


def fill_frame(
    X: Any, rows: np.ndarray, missing: np.ndarray, values: np.ndarray, *, are_labels: bool
) -> Any:
    """Copy a DataFrame, with `values` in the `missing` cells. Complete columns stay as they are."""
    frame, filled = nw.from_native(X, eager_only=True), []
    for i in np.flatnonzero(missing.any(axis=0)).tolist():
        column, new = frame[:, i], values[missing[:, i], i].tolist()
        where = rows[missing[:, i]].tolist()
        if not are_labels and not column.dtype.is_float():
            column = column.cast(nw.Float64)
        elif column.dtype.is_integer():
            new = [int(label) for label in new]
        elif are_labels and nw.dependencies.is_pandas_dataframe(X):
            column = nw.from_native(_widened(column.to_native(), new), series_only=True)
        elif column.dtype == nw.Categorical:  # older polars cannot scatter new labels into one
            filled.append(column.cast(nw.String).scatter(where, new).cast(nw.Categorical))
            continue
        filled.append(column.scatter(where, new))
    return frame.clone().with_columns(filled).to_native()


def _widened(series: Any, labels: list[Any]) -> Any:
    """Return a pandas series whose type can hold `labels`, which its own rows may lack."""
    if hasattr(series, "cat"):
        known = set(series.cat.categories)
        return series.cat.add_categories([x for x in dict.fromkeys(labels) if x not in known])
    return (
        series.astype(object) if series.dtype.kind == "f" and isinstance(labels[0], str) else series
    )


def incomplete_rows(X: Array) -> np.ndarray:
    if not contains_nan(X):
        return np.empty(0, np.int64)
    marks = map_values(lambda x: namespace(x).isnan(x), X)
    return np.flatnonzero(
        marks.sum(axis=1) if sparse.issparse(X) else to_numpy(namespace(X).any(marks, axis=1))
    )
