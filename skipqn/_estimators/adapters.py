"""Give any fitted RBM, ours or scikit-learn's, the methods of ours."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._tables.encoders.binary import BinaryEncoder
from .._tables.encoding import Encoding
from .._tables.relations import Relations
from . import attributes
from .fitted_model import FittedModel, HiddenUnits, Shape
from .methods.fitted import FittedRBM
from .rbms.cd import CDRBM


def _unwrapped(estimator: Any) -> Any:
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


def as_rbm(estimator: Any) -> FittedRBM:
    """Return our estimator as it is, or a `BernoulliRBM`'s weights in one of ours."""
    estimator = _unwrapped(estimator)
    if not isinstance(estimator, FittedRBM | BernoulliRBM):
        raise TypeError(
            f"Expected a skipqn estimator or a BernoulliRBM, got {type(estimator).__name__}."
            + " Pass its estimator_." * hasattr(estimator, "estimator_")
        )
    check_is_fitted(estimator)
    if isinstance(estimator, FittedRBM):
        return estimator
    rbm = CDRBM(len(estimator.components_))
    rbm.__dict__.update(
        {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    )
    rbm.hidden_types_ = attributes.hidden_types("binary", rbm.n_components)
    encoding = Encoding([BinaryEncoder.unit(np.arange(estimator.components_.shape[1]))])
    states = np.asarray(estimator.h_samples_) > 0.5
    units = HiddenUnits(rbm.hidden_types_, estimator.intercept_hidden_, states)
    rbm._fitted = FittedModel(
        encoding,
        Relations.none(encoding),
        units,
        seed=0,
        shape=Shape("auto", "binary", len(units.types)),
    )
    rbm._n_draws = 0
    rbm._cache = {}
    return rbm


def final_rbm(estimator: Any, X: Any) -> tuple[FittedRBM, Any]:
    """Return the RBM that ends a pipeline, and `X` as that RBM sees it."""
    while isinstance(estimator := _unwrapped(estimator), Pipeline):
        estimator, X = estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X
    return as_rbm(estimator), X


def ends_in_rbm(estimator: Any) -> bool:
    while isinstance(estimator := _unwrapped(estimator), Pipeline):
        estimator = estimator[-1]
    return isinstance(estimator, FittedRBM | BernoulliRBM)
