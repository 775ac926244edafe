"""Number the labels in each column for categorical units."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import validate_data

from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.sparse import dense
from .._model.categorical import Categorical
from .encoder import EncodedRows, Encoder, extremes, is_missing, unmasked

MAX_CATEGORIES = 2**16
_UNSEEN = -1


@dataclass(frozen=True, eq=False)
class CategoricalEncoder(Encoder):
    """Give each label its position among its column's sorted labels.

    A label that training did not see is read as an even mixture of the known ones, and has the
    odds of one more row.

    Attributes
    ----------
    categories : list of ndarray
    n_rows : float
    """

    name = "categorical"

    categories: list[np.ndarray]
    n_rows: float

    @classmethod
    def validate(cls, estimator: Any, X: Any, *, reset: bool) -> Any:
        if not nw.dependencies.is_into_dataframe(X) or 0 in X.shape:
            # NumPy would turn the numbers and NaNs in a list that has strings into strings.
            dtype = object if isinstance(X, list | tuple) else None
            options = {"accept_sparse": "csr", "dtype": dtype, "ensure_all_finite": False}
            return dense(validate_data(estimator, unmasked(X), reset=reset, **options))
        return nw.from_native(validate_data(estimator, X, reset=reset, skip_check_array=True))

    @classmethod
    def learn(cls, X: Any, weights: np.ndarray, previous: Self | None, feature_range: Any) -> Self:
        categories = []
        for i, column in enumerate(_columns(X)):
            column = column[weights > 0]
            labels = _distinct((column if column.dtype == object else np.unique(column)).tolist())
            labels = {label for label in labels if not is_missing(label)}
            categories.append(
                _sorted(labels | set(previous.categories[i].tolist() if previous else ()))
            )
        if (total := sum(map(len, categories))) > MAX_CATEGORIES:
            raise ValueError(
                f"X has {total} categories in all, and the limit is {MAX_CATEGORIES}. Drop columns "
                "of identifiers, and bin real-valued ones or use visible='gaussian'."
            )
        return cls(categories, float(weights.sum()) + (previous.n_rows if previous else 0.0))

    @cached_property
    def units(self) -> Categorical:
        # A column that was always missing still needs one state.
        return Categorical([max(1, len(labels)) for labels in self.categories])

    def numbers(self, X: Any) -> Array:
        codes = np.empty(X.shape, np.float32)
        for i, (column, labels) in enumerate(zip(_columns(X), self.categories, strict=True)):
            distinct = column if column.dtype == object else np.unique(column)
            inverse = slice(None) if column.dtype == object else np.searchsorted(distinct, column)
            values = distinct.tolist()
            lookup = dict.fromkeys(filter(is_missing, _distinct(values)), math.nan)
            lookup.update(zip(labels.tolist(), range(len(labels)), strict=True))
            codes[:, i] = np.fromiter(map(lookup.get, values, repeat(_UNSEEN)), np.float32)[inverse]
        return codes if isinstance(X, nw.DataFrame) else Place.of(X).move(codes)

    def statistics(self, X: Array, place: Place, has_missing: bool) -> tuple[Array, Array | None]:
        codes = place.array(X)
        v = self.units.statistic(codes)
        if not has_missing:
            return v, None
        v += self.units.per_entry(place.array(~(codes >= 0))) * self.units.neutral(place)
        return v, place.array(place.xp.isnan(codes))

    def rows(self, X: Array, place: Place) -> EncodedRows:
        least, _, has_missing = extremes(X)
        v, missing = self.statistics(X, place, has_missing or least == _UNSEEN)
        n_unseen = place.xp.sum(place.array(X == _UNSEEN), axis=1)
        return EncodedRows(
            v, missing if has_missing else None, -math.log(self.n_rows + 1) * n_unseen
        )

    def decode(self, v: Array) -> Array:
        return self.units.most_likely(v)

    def labels(self, numbers: Array) -> Array:
        codes = to_numpy(numbers).astype(int)
        columns = [
            labels[codes[:, i]] if len(labels) else np.full(len(codes), np.nan)
            for i, labels in enumerate(self.categories)
        ]
        if all(column.dtype.kind in "biuf" for column in columns):
            place, table = Place.of(numbers), np.stack(columns, axis=1)
            return place.array(table) if table.dtype.kind == "f" else place.move(table)
        return np.stack([column.astype(object) for column in columns], axis=1)

    def inherited(self, previous: Self) -> np.ndarray | None:
        if all(len(a) == len(b) for a, b in zip(self.categories, previous.categories, strict=True)):
            return None
        entries = []
        for start, new, old in zip(
            self.units.starts, self.categories, previous.categories, strict=True
        ):
            position = {label: start + i for i, label in enumerate(new.tolist())}
            entries += [position[label] for label in old.tolist()] or [start]
        return np.array(entries)

    def descriptions(self) -> dict[str, Any]:
        return {"categories_": self.categories}


def _columns(X: Any) -> list[np.ndarray]:
    if isinstance(X, nw.DataFrame):
        columns = [series.to_numpy() for series in X.iter_columns()]
    else:
        columns = list(to_numpy(X).T)
    for column in columns:
        if column.dtype.kind == "f":
            extremes(column)  # refuses infinities
    return columns


def _distinct(values: list[Any]) -> set[Any]:
    try:
        return set(values)
    except TypeError as error:
        raise TypeError(
            f"Each label in the argument must be a string or a number: {error}"
        ) from error


def _sorted(labels: set[Any]) -> np.ndarray:
    if not any(isinstance(label, str) for label in labels):
        return np.array(sorted(labels))
    return np.array(sorted(labels, key=lambda label: (isinstance(label, str), label)), dtype=object)
