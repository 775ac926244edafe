"""The RBMOutlierDetector estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.sparse import dense
from .._estimators.validation import Number, check_argument, check_weights
from .._tables.cells.source import take_rows
from .._tables.encoders.numeric import NumericEncoder
from .wrapper import Wrapper

_MAX_ROWS = 4096


class RBMOutlierDetector(OutlierMixin, Wrapper):
    """Flag rows whose cells are hard to predict from each other.

    A cell's surprise is -log p(cell | the row's other cells). For a number, its distance from the
    expected value counts too. Each column's usual surprise is subtracted, and a row's score is
    minus the mean over its observed cells. So rows with different missing cells are comparable.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM or CDRBM, default=None
        None is `IPQNRBM()`.
    contamination : float, default=0.1
        The share of the training rows that `predict` calls outliers, in (0, 0.5].
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimator_ : the fitted RBM
    offset_ : float
        The score below which a row is an outlier.
    usual_surprise_ : ndarray of shape (n_features,)
    distance_weight_ : float
        It makes the distances vary as much between training rows as the log-probabilities do.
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
        """Fit the RBM to `X`, and set the threshold from its rows. `y` is ignored."""
        check_argument("contamination", self.contamination, [Number(Real, 0, 0.5, "(]")])
        rbm = self._new_rbm().fit(X, sample_weight=sample_weight)
        numbers = rbm._read(X, "fit").numbers
        weights = check_weights(sample_weight, numbers.shape[0])
        rows = np.flatnonzero(weights)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_ROWS])
        (surprise, distance), weights = _cell_measures(rbm, take_rows(numbers, rows)), weights[rows]
        spreads = [
            _spread(_row_means(x - _column_means(x, weights)), weights)
            for x in (surprise, distance)
        ]
        self.distance_weight_ = spreads[0] / spreads[1] if spreads[1] > 1e-6 else 0.0
        cells = surprise + self.distance_weight_ * distance
        self.usual_surprise_ = _column_means(cells, weights)
        scores = -_row_means(cells - self.usual_surprise_)
        self.offset_ = _threshold(scores, weights, self.contamination)
        self._adopt(rbm)
        return self

    def explain(self, X: Any) -> np.ndarray:
        """Return each cell's surprise less its column's usual one, or NaN where it is missing."""
        check_is_fitted(self)
        surprise, distance = _cell_measures(
            self.estimator_, self.estimator_._read(X, "explain").numbers
        )
        return surprise + self.distance_weight_ * distance - self.usual_surprise_

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's score. It is near 0 for a usual row, and lower for an odd one."""
        return -_row_means(self.explain(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for outliers, and 1 for other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def _cell_measures(rbm: Any, numbers: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's -log p, and its distance from its expected value, or NaN if missing."""
    encoding, parts = rbm._encoding, []
    numeric = [encoder for encoder in encoding.encoders if isinstance(encoder, NumericEncoder)]
    for where, log_p, conditionals in rbm._cell_conditionals(numbers, Place.of(rbm.components_)):
        cells = to_numpy(dense(numbers[where, :])).astype(float)
        distance = 0 * cells
        for encoder in numeric:
            for column, levels in zip(encoder.columns, encoder.levels, strict=True):
                p = np.exp(to_numpy(conditionals[encoding.unit_of_column[column]]))
                distance[:, column] = levels.distances(cells[:, column], levels.expected(p))
        # The columns of a one-hot group share its surprise.
        shares = np.bincount(encoding.unit_of_column)[encoding.unit_of_column]
        parts.append([0 * cells - to_numpy(log_p)[:, encoding.unit_of_column] / shares, distance])
    surprise, distance = np.concatenate(parts, axis=1)
    return surprise, distance


def _threshold(scores: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Return the point with nearest to this share of the weight below it, but not all of it.

    It lies midway in a gap, so that rounding decides no row's case and equal rows stay together.
    """
    order = np.argsort(scores)
    ends, below = np.r_[scores.min() - 1e-3, scores[order]], np.r_[0, np.cumsum(weights[order])]
    gaps = np.flatnonzero(np.diff(ends) > 1e-9)
    best = gaps[np.abs(below[gaps] / below[-1] - share).argmin()]
    return float(ends[best : best + 2].mean())


def _column_means(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ np.nan_to_num(cells) / np.maximum(weights @ ~np.isnan(cells), 1e-300)


def _row_means(cells: np.ndarray) -> np.ndarray:
    return np.nansum(cells, axis=1) / np.maximum((~np.isnan(cells)).sum(axis=1), 1)


def _spread(x: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average((x - np.average(x, weights=weights)) ** 2, weights=weights) ** 0.5)
