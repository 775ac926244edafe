"""scikit-learn's own checks, with no expected failures."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks as checks

from skipqn import (
    CDRBM,
    HFRBM,
    IPQNRBM,
    IPRBM,
    RBMClassifier,
    RBMFeatures,
    RBMImputer,
    RBMOutlierDetector,
    RBMRegressor,
)

from .brute import KINDS

ESTIMATORS = [
    kind(n_components=7, n_iter=4, visible=visible)
    for kind in (IPQNRBM, IPRBM, HFRBM, CDRBM)
    for visible in (["auto", *KINDS] if kind is IPQNRBM else ["auto"])
]
WRAPPERS = [
    RBMFeatures(IPQNRBM(7, n_iter=4)),
    RBMClassifier(IPQNRBM(7, n_iter=4)),
    RBMRegressor(IPQNRBM(7, n_iter=4)),
    RBMImputer(IPQNRBM(7, n_iter=4)),
    RBMOutlierDetector(IPQNRBM(7, n_iter=4)),
]
pytestmark = pytest.mark.filterwarnings("ignore:X runs from", "ignore:X .* feature names")


@pytest.fixture(autouse=True)
def brief_fine_tuning(monkeypatch):
    """The checks make hundreds of fits to tiny separable sets, on which a network keeps gaining."""
    monkeypatch.setattr("skipqn._jobs.fine_tuning._MAX_PASSES", 2)


@checks.parametrize_with_checks(
    [*ESTIMATORS, *WRAPPERS, IPQNRBM(), IPQNRBM(7, hidden="relu", n_iter=4)]
)
def test_standard_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *WRAPPERS[:-1]], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_global_output_transform_pandas,
        checks.check_global_set_output_transform_polars,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_checks_that_are_left_out(estimator, check):
    check(type(estimator).__name__, estimator)


def test_partial_fit_checks_the_column_count(RBM):
    model = RBM(3).partial_fit(np.eye(4))
    with pytest.raises(ValueError, match="3 features, but .* is expecting 4"):
        model.partial_fit(np.eye(3))
