"""The RBMClassifier estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .._estimators.validation import check_argument
from . import hybrid
from .links import Softmax
from .predictor import Predictor


class RBMClassifier(ClassifierMixin, Predictor):
    """Classify with networks that are pre-trained as RBMs, and then fine-tuned on the labels.

    Pre-training uses all rows. Up to five copies of the network are then fine-tuned, each without
    one fold of the labelled rows. The folds say when to stop, and on a table how to blend the
    networks with linear models. The probabilities are calibrated.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM, CDRBM or a Pipeline of them, default=None
        None is the RBM of `RBMFeatures`. A pipeline is a deep belief net.
    class_weight : dict, "balanced" or None, default=None
        How many times a row of each class counts. "balanced" makes all classes equally likely.
        The probabilities are multiplied by these weights.
    unlabeled : object, default=None
        The value of `y` that means no label, such as -1 or NaN. By default none does.
    max_time : float or None, default=None
        Seconds for the whole fit. None takes the estimator's `max_time` for that.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    estimator_ : the fitted RBM, or Pipeline
        As pre-training left it.
    n_networks_, n_steps_ : int
        The number of fine-tuned networks, and the steps that each kept.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skipqn import RBMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RBMClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        class_weight: Mapping[Any, float] | str | None = None,
        unlabeled: Any = None,
        max_time: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.class_weight = class_weight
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
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        clock = self._start_clock()
        y, weights = self._checked(X, y, sample_weight)
        y = column_or_1d(y, warn=True)
        has_label = self._has_target(y)
        if not weights[has_label].any():
            raise ValueError("y has no label. At least one row with some weight needs one.")
        labels = _checked_labels(y[has_label])
        classes, codes = np.unique(labels, return_inverse=True)
        class_weight = self._class_weights(classes, labels, weights[has_label])
        targets = np.full((len(y), len(classes)), np.nan, np.float32)
        targets[has_label] = codes[:, None] == np.arange(len(classes))
        self._fit(X, targets, Softmax(), weights, clock)
        self.classes_ = classes
        self.class_weight_ = class_weight
        self.__dict__.pop("temperature_", None)  # a hybrid had one
        clock.raise_interrupt()
        return self

    def _class_weights(
        self, classes: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        check_argument("class_weight", self.class_weight, [None, "balanced", Mapping])
        is_used = np.isin(classes, labels[weights > 0])
        factors = np.zeros(len(classes))
        factors[is_used] = compute_class_weight(
            dict(self.class_weight)
            if isinstance(self.class_weight, Mapping)
            else self.class_weight,
            classes=classes[is_used],
            y=labels[weights > 0],
            sample_weight=weights[weights > 0],
        )
        if not (np.isfinite(factors).all() and (factors >= 0).all() and factors.any()):
            raise ValueError(
                "class_weight must be finite, at least 0, and not all 0. "
                f"Got {self.class_weight!r}."
            )
        return factors

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, of shape (n_samples, n_classes)."""
        if hybrid.is_hybrid(self):
            return hybrid.probabilities(self, X)
        odds = (self._expected(X) + 1e-300) * (self.class_weight_ / self.class_weight_.max())
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def transform(self, X: Any) -> np.ndarray:
        """Return the last hidden layer after fine-tuning, of shape (n_samples, n_components)."""
        return hybrid.features(self, X) if hybrid.is_hybrid(self) else self._units(X)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state if "_format_version" in state else hybrid.from_format_2(state))


def _checked_labels(labels: np.ndarray) -> np.ndarray:
    if labels.dtype == object:
        are_text = {isinstance(label, str) for label in set(labels.tolist())}
        if len(are_text) > 1:
            raise ValueError(
                "y mixes text with other labels. If one of them marks rows that have no label, "
                "pass it as unlabeled."
            )
        if not are_text.pop():
            labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("Input y contains infinity.")
    check_classification_targets(labels)
    return labels
