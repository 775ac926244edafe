"""The RBMRegressor estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from .links import Numbers
from .predictor import Predictor

# A target may be taken as a logarithm if it is never negative, and its standard deviation is at
# least this share of its mean. With less, a logarithm is nearly a straight line.
_LEAST_VARIATION = 0.5


class RBMRegressor(MultiOutputMixin, RegressorMixin, Predictor):
    """Predict numbers with networks that are pre-trained as RBMs, and then fine-tuned.

    It works as `RBMClassifier` does, and predicts each target's mean. On a table the networks
    learn what a linear model leaves, so linear effects carry on beyond the training range. A
    skewed target that is never negative is modelled on the scale of logarithms, if held-out rows
    prefer that.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM, CDRBM or a Pipeline of them, default=None
        None is the RBM of `RBMFeatures`. A pipeline is a deep belief net.
    unlabeled : float or None, default=None
        The value of `y` that means no target, such as NaN. By default none does. A row has all
        its targets or none.
    max_time : float or None, default=None
        Seconds for the whole fit. None takes the estimator's `max_time` for that.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimator_ : the fitted RBM, or Pipeline
        As pre-training left it.
    n_networks_, n_steps_ : int
        The number of fine-tuned networks, and the steps that each kept.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skipqn import RBMRegressor
    >>> X, y = make_friedman1(600, random_state=0)
    >>> RBMRegressor(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        unlabeled: Any = None,
        max_time: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.unlabeled = unlabeled
        self.max_time = max_time
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. An error leaves the estimator as it was; Ctrl-C keeps the work so far.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        clock = self._start_clock()
        y, weights = self._checked(X, y, sample_weight)
        if y.ndim > 2 or not y.size:
            raise ValueError(f"y must have one column for each target. Its shape is {y.shape}.")
        columns = y.reshape(len(y), -1)
        has_target = self._has_target(columns)
        if (has_target != has_target[:, :1]).any():
            raise ValueError("A row must have all its targets or none. Fit one model for each.")
        rows = has_target[:, 0] & (weights > 0)
        if not rows.any():
            raise ValueError("y has no target. At least one row with some weight needs one.")
        values = _checked_numbers(columns[rows])
        size = np.abs(values).max(axis=0).clip(1e-300)  # squares of the values could overflow
        scaler = StandardScaler().set_output(transform="default")
        scaler.fit(values / size, sample_weight=weights[rows])
        targets = np.full(columns.shape, np.nan, np.float32)
        targets[rows] = scaler.transform(values / size)
        deviation = np.sqrt(scaler.var_)
        has_floor = (values >= 0).all(axis=0) & (deviation > _LEAST_VARIATION * scaler.mean_)
        floors = np.where(has_floor, -scaler.mean_ / scaler.scale_, np.nan)
        self._fit(X, targets, Numbers.linear(floors), weights, clock)
        self._centre = (size * scaler.mean_).reshape(y.shape[1:])
        self._scale = (size * deviation).reshape(y.shape[1:])
        clock.raise_interrupt()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's expected targets, in the shape that `y` had."""
        standardised = self._expected(X)
        return self._centre + self._scale * standardised.reshape(-1, *self._centre.shape)

    def transform(self, X: Any) -> np.ndarray:
        """Return the last hidden layer after fine-tuning, of shape (n_samples, n_components)."""
        return self._units(X)


def _checked_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Convert them to numbers, such as days.")
    try:
        return check_array(values, dtype=float, input_name="y")
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold finite numbers. {error}") from error
