"""The RBMFeatures estimator."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._arrays.sparse import dense
from .._estimators.validation import check_argument, check_weights
from .._tables.cells.source import Source
from . import inputs
from .examples import distinct_rows
from .inputs import Inputs
from .pretraining import Pretrained, layers_of


class RBMFeatures(OneToOneFeatureMixin, TransformerMixin, Pretrained):
    """Make features for another model from a table, images or text, with nothing to set.

    An RBM's hidden units keep what columns share, and drop what one column alone says. So the
    encoded input is appended to them: a smooth basis and the value itself for a number, labels
    one-hot, a flag for gaps, and the hour, weekday and season of a timestamp.

    Parameters
    ----------
    estimator : IPQNRBM, IPRBM, HFRBM, CDRBM or a Pipeline of them, default=None
        None is `IPQNRBM(sparsity="auto", feature_temperature="auto", missing="level")`, with a
        brief fit on a table. Of a pipeline, the last layer's units are the features.
    passthrough : bool or "auto", default="auto"
        Append the encoded input. "auto" does so except for images. Sparse input then gives
        sparse output.
    max_time : float or None, default=None
        Seconds for the fit.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState, Generator or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimator_ : the fitted RBM, or Pipeline
    passthrough_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skipqn import RBMFeatures
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(RBMFeatures(random_state=0), LogisticRegression())
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        passthrough: bool | str = "auto",
        max_time: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.passthrough = passthrough
        self.max_time = max_time
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. An error leaves the estimator as it was; Ctrl-C keeps the work so far.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        check_argument("passthrough", self.passthrough, ["auto", True, False])
        clock = self._start_clock()
        weights = check_weights(sample_weight, Source.of(X).shape[0])
        estimator = self._pretrain(X, weights, clock, share=1.0, n_steps=None)
        rbm = layers_of(estimator)[0]
        numbers = inputs.read(rbm, X)[0]
        rows, counts = distinct_rows([numbers], weights)
        learned = Inputs.learn(rbm, numbers[rows], counts)
        self._adopt_layers(estimator, learned)
        is_auto = isinstance(self.passthrough, str)
        self.passthrough_ = not learned.is_image if is_auto else bool(self.passthrough)
        clock.raise_interrupt()
        return self

    def transform(self, X: Any) -> Any:
        """Return the hidden units' means, and then the encoded input if `passthrough_` is set.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)

        Returns
        -------
        features : {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        rbm, numbers, dtype = self._read(X)
        layers = [(layer, *inputs.hidden_parameters(layer)) for layer in layers_of(self.estimator_)]
        form = sparse.csr_array if sparse.issparse(X) else dense
        parts = []
        for features, passed in Inputs(**self._inputs).blocks(rbm, numbers):
            for layer, weights, bias in layers:
                features = inputs.hidden_means(layer, features @ weights + bias)
            if self.passthrough_:
                features = inputs.side_by_side([features, form(passed)])
            parts.append(features.astype(dtype))
        features = inputs.stacked(parts)
        if not sparse.issparse(features):
            return features
        # Only this constructor makes the indices 32 bits wide, as some linear models need them.
        matrix = sparse.csr_matrix(
            (features.data, features.indices, features.indptr), features.shape
        )
        return matrix if sparse.isspmatrix(X) else sparse.csr_array(matrix)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` gives."""
        check_is_fitted(self)
        titles = super().get_feature_names_out(input_features).tolist()
        layers = layers_of(self.estimator_)
        names = [f"rbmfeatures{i}" for i in range(len(layers[-1].intercept_hidden_))]
        if self.passthrough_:
            names += Inputs(**self._inputs).names(layers[0], titles)
        return np.array(_distinct(names), object)


def _distinct(names: list[str]) -> list[str]:
    """Mark a name that is taken, as it is if the input came from another RBMFeatures."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
