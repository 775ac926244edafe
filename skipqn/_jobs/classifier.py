"""The RBMClassifier estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .._arrays.functions import blocks
from .._arrays.namespace import Array, Place, to_numpy
from .._estimators.fitted import unit_mean
from .._estimators.placement import read_source
from .._estimators.target import Target, with_column
from .._estimators.validation import POSITIVE, check_argument
from .._tables.column import Column, is_missing
from .._tables.labels import Labels
from .wrapper import Wrapper


class RBMClassifier(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Wrapper):
    """Classify with an RBM that has the label as one more column.

    Training raises log p(row, label) + weight * log p(label | row), the hybrid of Larochelle and
    Bengio (2008). Rows without a label count in the first term. The weight, and a temperature that
    calibrates the probabilities, are measured on rows that the first part of the fit holds out.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM or CDRBM, default=None
        None is `IPQNRBM()`.
    label_weight : float or "auto", default="auto"
        The weight on log p(label | row).
    unlabeled : object, default=None
        The value of `y` that means no label, such as -1 or NaN. By default none does.
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimator_ : the fitted RBM
        Its last column is the label.
    label_weight_ : float
    temperature_ : float
        The RBM's log-probabilities of the classes are divided by it.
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
        label_weight: float | str = "auto",
        unlabeled: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.label_weight = label_weight
        self.unlabeled = unlabeled
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        check_argument("label_weight", self.label_weight, ["auto", POSITIVE])
        if y is None:
            raise ValueError("RBMClassifier requires y to be passed, but the target y is None.")
        described, rbm = clone(self), self._new_rbm()
        source = read_source(described, X, reset=True, y=y)
        classes, codes = self._coded(column_or_1d(y, warn=True))
        check_consistent_length(np.empty(source.shape[0]), codes)
        weight = None if isinstance(self.label_weight, str) else float(self.label_weight)
        rbm._fit_with_target(X, source, sample_weight, Target(Labels(classes), codes, weight))
        self._adopt(rbm, described)
        self.classes_ = classes
        self.label_weight_, self.temperature_ = (
            rbm._memory["label_weight"],
            rbm._memory["label_temperature"],
        )
        return self

    def _coded(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes, and each row's position among them, or NaN."""
        has_label = np.ones(len(y), bool)
        if self.unlabeled is not None:
            is_marked = (
                Column.of(y).codes < 0
                if is_missing(self.unlabeled)
                else y.astype(object) == self.unlabeled
            )
            has_label = ~is_marked
        if not has_label.any():
            raise ValueError("y has no label. At least one row needs one.")
        labels = y[has_label]
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ValueError("Input y contains infinity.")
        if (Column.of(labels).codes < 0).any():
            raise ValueError(
                "Input y contains NaN. To train on rows without a label, set unlabeled=numpy.nan."
            )
        labels = labels if has_label.all() or labels.dtype != object else np.array(labels.tolist())
        check_classification_targets(labels)
        codes = np.full(len(y), np.nan, np.float32)
        classes, codes[has_label] = np.unique(labels, return_inverse=True)
        return classes, codes

    def _numbers(self, X: Any, code: float) -> tuple[Iterator[Array], Place]:
        """Return blocks of the input as the RBM's numbers, with this code as the label."""
        check_is_fitted(self)
        source, encoding = read_source(self, X, reset=False), self.estimator_._encoding
        numbers = encoding.read(source)
        numbers = numbers if sparse.issparse(numbers) else to_numpy(numbers)

        def parts() -> Iterator[Array]:
            for rows in blocks(*source.shape, cells=2**22):
                part = with_column(numbers[rows, :], np.full(rows.stop - rows.start, code))
                encoding.warn_of_strangers(part) if rows.start == 0 else None
                yield part

        return parts(), Place(dtype=np.float32 if source.place.dtype == np.float32 else np.float64)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, of shape (n_samples, n_classes)."""
        parts, rbm = self._numbers(X, 0)[0], self.estimator_
        analysis, unit = rbm._own_analysis(), int(rbm._encoding.unit_of_column[-1])
        p = [
            to_numpy(unit_mean(analysis, rows, unit))
            for part in parts
            for _, rows in rbm._blocks(part, analysis.model.place, smooth=True, keeps_sparse=False)
        ]
        return softmax(np.log(np.concatenate(p) + 1e-300) / self.temperature_, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def transform(self, X: Any) -> np.ndarray:
        """Return the hidden units' means, with the label unknown."""
        parts, output = self._numbers(X, np.nan)
        return np.concatenate([self.estimator_._features(part, output) for part in parts])

    @property
    def _n_features_out(self) -> int:
        return self.estimator_._n_features_out
