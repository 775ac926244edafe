"""The RBMImputer estimator."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .._estimators.validation import check_argument
from .._tables import frames
from .wrapper import Wrapper


class RBMImputer(OneToOneFeatureMixin, TransformerMixin, Wrapper):
    """Fill the missing cells of a table from an RBM, as a step in a pipeline.

    As with `SimpleImputer`, a column that had no value in training is dropped.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM or CDRBM, default=None
        None is `IPQNRBM()`.
    sample_posterior : bool, default=False
        Draw the cells, anew in each call. Otherwise a number gets its conditional mean, and a
        label its most probable value.
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimator_ : the fitted RBM
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> import pandas as pd
    >>> from skipqn import RBMImputer
    >>> pets = pd.DataFrame({"kind": ["cat", "hen"] * 20 + [None], "legs": [4, 2] * 20 + [2]})
    >>> RBMImputer(random_state=0).fit_transform(pets)["kind"].iloc[-1]
    'hen'
    """

    def __init__(
        self, estimator: Any = None, *, sample_posterior: bool = False, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.sample_posterior = sample_posterior
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the RBM to `X`, which may have missing cells. `y` is ignored."""
        check_argument("sample_posterior", self.sample_posterior, [True, False])
        self._adopt(self._new_rbm().fit(X, sample_weight=sample_weight))
        return self

    @property
    def _kept(self) -> np.ndarray:
        return np.flatnonzero(self.estimator_._encoding.types != "empty")

    def transform(self, X: Any) -> Any:
        """Return a copy of `X`, of the same type, with its missing cells filled."""
        check_is_fitted(self)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* so it stays missing")
            filled = self.estimator_.impute(X, draw=self.sample_posterior)
        if self.estimator_._encoding.layout is None and frames.is_frame(filled):
            filled = filled.to_numpy()
        if len(self._kept) == self.n_features_in_:
            return filled
        dropped = np.delete(super().get_feature_names_out(), self._kept).tolist()
        warnings.warn(
            f"Dropping the columns that had no value in training: {dropped}.", stacklevel=2
        )
        return _safe_indexing(filled, self._kept.tolist(), axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` gives."""
        return super().get_feature_names_out(input_features)[self._kept]
