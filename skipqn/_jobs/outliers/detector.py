"""The RBMOutlierDetector estimator."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from ..._arrays.functions import blocks
from ..._estimators.methods.placement import read_source
from ..._estimators.validation import Number, check_argument, check_weights
from ..._tables.cells.source import Source
from ..clock import Clock
from ..wrapper import Wrapper
from . import format_2, measures
from .folds import fold_of, row_keys, training_weights
from .measures import as_cells
from .running import future_ranges, without_future

_MAX_ROWS, _BLOCK_CELLS = 4096, 2**22


class RBMOutlierDetector(OutlierMixin, Wrapper):
    """Flag rows whose cells are hard to predict from each other, or lie far from the usual.

    A cell's surprise is -log p(cell | the row's other cells). For a number, its distances from the
    expected value and from its column's median count too. Rows with different missing cells are
    comparable, and a date or a row number that is later than those in training counts as missing.

    Three RBMs each leave out a third of the rows. A hash of a row's cells picks the RBM that scores
    it, which is never one that learned it. So training rows and new rows share one threshold.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM or CDRBM, default=None
        None is `IPQNRBM()`. It is fitted three times.
    contamination : float, default=0.1
        The share of the training rows, and of new rows like them, that `predict` calls outliers.
        It lies in (0, 0.5].
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimators_ : list of the fitted RBMs
    estimator_ : the first of them
    offset_ : float
        The score below which a row is an outlier.
    usual_surprise_ : ndarray of shape (n_features,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> import numpy as np
    >>> from skipqn import RBMOutlierDetector
    >>> x = np.random.default_rng(0).normal(size=(500, 1))
    >>> X = x + 0.2 * np.random.default_rng(1).normal(size=(500, 3))
    >>> RBMOutlierDetector(random_state=0).fit(X).predict([[1, 1, 1], [1, -1, 1]])
    array([ 1, -1])
    """

    def __init__(
        self, estimator: Any = None, *, contamination: float = 0.1, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the RBMs to `X`, and set the threshold. Ctrl-C keeps the work so far.

        `y` is ignored.
        """
        check_argument("contamination", self.contamination, [Number(Real, 0, 0.5, "(]")])
        source = read_source(self._new_rbm(), X, reset=True)
        weights = check_weights(sample_weight, source.shape[0])
        keys = row_keys(source)
        of_folds = training_weights(source, keys, weights)
        rbms = [self._new_rbm() for _ in of_folds]
        clock = Clock()
        with clock.catching_interrupt():
            for rbm, own_weights in zip(rbms, of_folds, strict=True):
                rbm.fit(X, sample_weight=own_weights)
        rbms = [rbm for rbm in rbms if rbm.__sklearn_is_fitted__()]
        if rbms:
            # It is put together aside, so that an error leaves this detector as it was.
            fitted = type(self)(**self.get_params(deep=False))
            fitted._describe_columns(rbms, source, of_folds)
            fitted._calibrate(source, fold_of(keys), weights)
            self.__dict__.pop("distance_weight_", None)
            self.__dict__.update(vars(fitted))
            self._adopt(rbms[0])
        clock.raise_interrupt()
        return self

    def _describe_columns(self, rbms: list[Any], source: Source, weights: list[np.ndarray]) -> None:
        """Record what each RBM's training rows were like, in the numbers that it reads."""
        self.estimators_ = rbms
        self._futures = []
        self._spreads = []
        for rbm, own_weights in zip(rbms, weights, strict=False):
            rows = _some_rows(own_weights)
            cells = as_cells(rbm._encoding.read(source.take(rows)))
            self._futures.append(future_ranges(rbm._encoding, cells))
            self._spreads.append(measures.column_spreads(rbm, cells, own_weights[rows]))

    def _calibrate(self, source: Source, folds: np.ndarray, weights: np.ndarray) -> None:
        """Find what is usual, and the threshold, from rows that their RBMs have not learned."""
        held_out = weights * (folds < len(self.estimators_))  # Ctrl-C leaves fewer RBMs
        rows = _some_rows(held_out if held_out.any() else weights)
        places, parts = zip(*self._measured(source.take(rows), folds[rows]), strict=True)
        weights = weights[rows][np.concatenate(places)]
        surprise, error, remoteness = np.concatenate(parts, axis=1)
        self._error_scales = measures.error_scales(error, weights, self.estimators_[0])
        costs = surprise + measures.error_cost(error, self._error_scales)
        self.usual_surprise_ = measures.column_means(costs, weights)
        oddness = measures.row_oddness(self._excess(surprise, error, remoteness))
        self._usual_oddness = float(np.average(oddness, weights=weights))
        self.offset_ = _threshold(self._usual_oddness - oddness, weights, self.contamination)

    def _measured(self, source: Source, folds: np.ndarray) -> Iterator[tuple[np.ndarray, tuple]]:
        """Yield the positions of some rows, and their cells' surprise, error and remoteness."""
        for i, rbm in enumerate(self.estimators_):
            own_rows = np.flatnonzero(folds % len(self.estimators_) == i)
            for block in blocks(len(own_rows), source.shape[1], _BLOCK_CELLS):
                rows = own_rows[block]
                cells = as_cells(rbm._encoding.read(source.take(rows)))
                cells = without_future(cells, self._futures[i])
                surprise, error = measures.measure(rbm, cells)
                error = measures.without_marks(rbm, cells, error)
                yield rows, (surprise, error, measures.remoteness(cells, self._spreads[i]))

    def _excess(self, surprise: np.ndarray, error: np.ndarray, least: np.ndarray) -> np.ndarray:
        costs = surprise + measures.error_cost(error, self._error_scales)
        return np.maximum(costs - self.usual_surprise_, least)

    def _explained(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of some rows, and their cells' surprise beyond the usual."""
        source = read_source(self, X, reset=False)
        encoding = self.estimator_._encoding
        numbers = encoding.read(source)
        if np.isfinite(self._futures[0]).any():
            numbers = without_future(as_cells(numbers), self._futures[0])
        encoding.warn_of_unfamiliar_cells(numbers)
        for rows, measured in self._measured(source, fold_of(row_keys(source))):
            yield rows, self._excess(*measured)

    def explain(self, X: Any) -> np.ndarray:
        """Return each cell's surprise less its column's usual one, or NaN where it is missing."""
        check_is_fitted(self)
        if format_2.is_old(self):
            return format_2.explain(self, X)
        return _in_order(list(self._explained(X)))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's score. It is near 0 for a usual row, and lower for an odd one."""
        check_is_fitted(self)
        if format_2.is_old(self):
            return -measures.row_means(format_2.explain(self, X))
        parts = [(rows, measures.row_oddness(excess)) for rows, excess in self._explained(X)]
        return self._usual_oddness - _in_order(parts)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for outliers, and 1 for other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def _some_rows(weights: np.ndarray) -> np.ndarray:
    """Return the sorted positions of a bounded number of the rows that have weight."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MAX_ROWS])


def _in_order(parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    rows, results = map(np.concatenate, zip(*parts, strict=True))
    return results[np.argsort(rows)]


def _threshold(scores: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Return the point with nearest to this share of the weight below it, but not all of it.

    It lies midway in a gap, so that rounding decides no row's case and equal rows stay together.
    """
    order = np.argsort(scores)
    ends, below = np.r_[scores.min() - 1e-3, scores[order]], np.r_[0, np.cumsum(weights[order])]
    gaps = np.flatnonzero(np.diff(ends) > 1e-9)
    best = gaps[np.abs(below[gaps] / below[-1] - share).argmin()]
    return float(ends[best : best + 2].mean())
