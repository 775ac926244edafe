"""What estimators need from an encoder, and the part that numeric input shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from .._arrays.functions import blocks
from .._arrays.namespace import Array, Place, namespace
from .._model.binary import Binary
from .._model.layer import Layer
from .._model.rbm import RBM


class EncodedRows(NamedTuple):
    """A block of input, as the model sees it.

    Attributes
    ----------
    v : array or CSR array of shape (n_rows, units.size)
        Statistics, with a first guess where cells are missing.
    missing : array of shape (n_rows, n_features), or None
    log_offset : array of shape (n_rows,), or float
        What the change of units, or a value that the model cannot take, adds to log p.
    """

    v: Array
    missing: Array | None
    log_offset: Array | float


def unmasked(X: Any) -> Any:
    """Turn a masked array's masked cells into NaN. scikit-learn would read what lies under them."""
    if not isinstance(X, np.ma.MaskedArray):
        return X
    if X.dtype.kind != "f":
        X = X.astype(float if X.dtype.kind in "biu" else object)
    return np.ma.filled(X, np.nan)


def is_missing(cell: Any) -> bool:
    """Recognise None, NaN, and pandas' NA and NaT, none of which plainly equal themselves."""
    same = cell == cell  # noqa: PLR0124
    return cell is None or not (same is True or same is np.True_)


def take_rows(X: Array, index: Array) -> Array:
    # `numpy.take` would first copy the whole of an array that is not in C order.
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[Place().move(index)]
    return namespace(X).take(X, Place.of(X).move(index), axis=0)


def weighted_blocks(X: Array, weights: np.ndarray) -> Iterator[tuple[Array, np.ndarray]]:
    """Yield the rows that have weight, with their weights."""
    for rows in blocks(X.shape[0], X.shape[1], 2**20):
        block, kept = X[rows, :], np.flatnonzero(weights[rows])
        if len(kept):
            extremes(block)  # refuses infinities
            yield (
                block if len(kept) == block.shape[0] else take_rows(block, kept),
                weights[rows][kept],
            )


def extremes(X: Array) -> tuple[float, float, bool]:
    """Return the least and greatest value, and whether any is NaN. Refuse infinities."""
    if sparse.issparse(X):
        X = X.data if X.nnz == math.prod(X.shape) else np.append(X.data, X.dtype.type(0))
    xp = namespace(X)
    if X.dtype == xp.bool:
        return 0.0, 1.0, False
    low, high = float(xp.min(X)), float(xp.max(X))
    if has_nan := math.isnan(low):
        X = X[~xp.isnan(X)]
        low, high = (float(xp.min(X)), float(xp.max(X))) if X.shape[0] else (0.0, 0.0)
    if math.isinf(low) or math.isinf(high):
        raise ValueError("Input X contains infinity. Use NaN for a value that is missing.")
    return low, high, has_nan


def contains_nan(X: Array) -> bool:
    """Look through the whole of `X`, a block at a time. Refuse infinities."""
    if sparse.issparse(X):
        return extremes(X)[2]
    return max(extremes(X[rows, :])[2] for rows in blocks(*X.shape))


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """A fitted map from input values to statistics. Its fields are saved with the model."""

    name: ClassVar[str]

    @classmethod
    def validate(cls, estimator: Any, X: Any, *, reset: bool) -> Any:
        """Check the input's type, shape and column names, without converting its values."""
        X = unmasked(X)
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
            # `check_array` would find nothing to do, and take longer than one row's product.
            return validate_data(estimator, X, reset=reset, skip_check_array=True)
        X = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False
        )
        if sparse.issparse(X):
            X = sparse.csr_array(X)
            if not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
        if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
            raise ValueError("X holds dates or durations. Convert them to numbers.")
        if isinstance(X, np.ndarray) and X.dtype.kind not in "biuf":
            if X.dtype == object:
                X = np.where(np.vectorize(is_missing, otypes=[bool])(X), np.nan, X)
            X = check_array(X, ensure_all_finite=False)
        return X

    @classmethod
    @abstractmethod
    def learn(cls, X: Any, weights: np.ndarray, previous: Self | None, feature_range: Any) -> Self:
        """Fit to validated input, and to all that `previous` has seen."""

    def numbers(self, X: Any) -> Array:
        """Return validated input as an array of numbers, with NaN where it is missing."""
        return X

    @cached_property
    def _on_device(self) -> dict[tuple[str, str, str], Array]:
        return {}

    def constant(self, name: str, place: Place) -> Array:
        """Return the attribute `name` at `place`, moving it there only once."""
        key = name, str(place.device), str(place.dtype) + place.xp.__name__
        if key not in self._on_device:
            self._on_device[key] = place.array(getattr(self, name))
        return self._on_device[key]

    @property
    def keeps_zeros(self) -> bool:
        """Whether sparse input gives sparse statistics."""
        return False

    @property
    @abstractmethod
    def units(self) -> Layer: ...

    @abstractmethod
    def statistics(self, X: Array, place: Place, has_missing: bool) -> tuple[Array, Array | None]:
        """Return the statistics of a block of `numbers`, and its mask of missing cells."""

    @abstractmethod
    def rows(self, X: Array, place: Place) -> EncodedRows:
        """Encode a block of `numbers` that may lie outside what training saw."""

    @abstractmethod
    def decode(self, v: Array) -> Array:
        """Return the `numbers` that states, or their means, stand for."""

    def labels(self, numbers: Array) -> Array:
        """Undo `numbers`."""
        return numbers

    def inherited(self, previous: Self) -> np.ndarray | None:
        """Return where the entries of `previous` lie in the statistic, if it has grown."""
        return None

    def attributes(self, model: RBM) -> dict[str, Any]:
        """Return the estimator's fitted attributes."""
        xp = model.place.xp
        return {
            "components_": xp.asarray(model.weights, copy=True).T,
            "intercept_visible_": xp.asarray(model.visible_bias, copy=True),
            "intercept_hidden_": xp.asarray(model.hidden_bias, copy=True),
        }

    def model(self, estimator: Any, place: Place) -> RBM:
        """Undo `attributes`."""
        parts = estimator.components_.T, estimator.intercept_visible_, estimator.intercept_hidden_
        return RBM.from_parts(self.units, Binary(parts[2].shape[0]), *map(place.array, parts))

    def hidden_layer(self, estimator: Any, place: Place) -> tuple[Array, Array]:
        """Return the weights and biases that act on the linked statistics."""
        return place.array(estimator.components_).T, place.array(estimator.intercept_hidden_)

    def descriptions(self) -> dict[str, Any]:
        """Return fitted attributes that describe the input."""
        return {}
