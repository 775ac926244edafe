"""The RBMImputer estimator."""

import warnings
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._arrays.namespace import Place, namespace
from .._estimators.validation import check_argument
from .._tables.cells import frames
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
        rbm = self._new_rbm()
        try:
            rbm.fit(X, sample_weight=sample_weight)
        finally:
            if rbm.__sklearn_is_fitted__():  # as it is after Ctrl-C too
                self._adopt(rbm)
        return self

    @property
    def _kept(self) -> np.ndarray:
        return np.flatnonzero(self.estimator_._encoding.types != "empty")

    def transform(self, X: Any) -> Any:
        """Return a copy of `X`, of the same type, with its missing cells filled."""
        check_is_fitted(self)
        filled = self.estimator_._imputed(X, draw=self.sample_posterior)
        if len(self._kept) < self.n_features_in_:
            dropped = np.delete(super().get_feature_names_out(), self._kept).tolist()
            message = f"Dropping the columns that had no value in training: {dropped}."
            warnings.warn(message, stacklevel=2)
            filled = _columns(filled, self._kept)
        if not frames.is_frame(filled):
            return filled
        # scikit-learn would convert another library's frame by way of one array of objects.
        asked = vars(self).get("_sklearn_output_config", {}).get("transform")
        if (library := asked or get_config()["transform_output"]) != "default":
            return frames.converted(filled, library)
        was_frame = self.estimator_._encoding.layout is not None
        return filled if was_frame else nw.from_native(filled).to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` gives."""
        return super().get_feature_names_out(input_features)[self._kept]


def _columns(X: Any, index: np.ndarray) -> Any:
    """Return some columns of any kind of table, as the same kind."""
    if nw.dependencies.is_pandas_dataframe(X):
        return X.iloc[:, index]
    if frames.is_frame(X):
        return nw.from_native(X)[:, index.tolist()].to_native()
    if sparse.issparse(X):
        return X.tocsr()[:, index].asformat(X.format)
    return namespace(X).take(X, Place.of(X).move(index), axis=1)
