"""What all the estimators that wrap an RBM do, and the imputer."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM, RBMClassifier, RBMFeatures, RBMImputer, RBMOutlierDetector, RBMRegressor

from . import brute
from .test_saving import PublicNamesOnly

WRAPPERS = [RBMFeatures, RBMClassifier, RBMRegressor, RBMImputer, RBMOutlierDetector]
SAVED = Path(__file__).parent / "saved"


def small(**options):
    return IPQNRBM(**{"n_components": 6, "n_iter": 25, "random_state": 0} | options)


def holes(X, share, seed=0):
    is_missing = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(is_missing) if isinstance(X, pd.DataFrame) else np.where(is_missing, np.nan, X)


@pytest.fixture(scope="module")
def people():
    X = brute.clustered("mixed", 1000)[0]
    return X.astype({"visits": "Int64", "member": "boolean"})


def reopened(model):
    return PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_leaves_its_estimator_alone_and_survives_saving(wrapper, RBM, people):
    X, inner = people[:100], RBM(3, n_iter=2)
    y = X["height"] if wrapper is RBMRegressor else X["town"]
    first, second = (wrapper(inner, random_state=1).fit(X, y) for _ in range(2))
    assert not hasattr(inner, "components_")
    assert inner.random_state is None
    method = "score_samples" if wrapper is RBMOutlierDetector else "transform"
    results = (getattr(model, method)(X) for model in (first, reopened(second)))
    assert pd.DataFrame(next(results)).equals(pd.DataFrame(next(results)))
    with pytest.raises(ValueError, match="feature names"):
        getattr(first, method)(X[X.columns[::-1]])
    with pytest.raises(TypeError, match="one of skipqn's RBMs"):
        wrapper(LogisticRegression()).fit(X, y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_newer_format_is_refused(wrapper):
    with pytest.raises(ValueError, match="Upgrade skipqn"):
        wrapper().__setstate__(wrapper().__getstate__() | {"_format_version": 99})


@pytest.mark.parametrize("version", [2, 3])
def test_saved_wrappers_open_whole(version):
    cases, unfitted = pickle.loads((SAVED / f"wrappers-format-{version}.pkl").read_bytes())
    assert clone(unfitted).get_params(deep=False).keys() == RBMClassifier().get_params().keys()
    for model, rows, results in cases:
        X = pd.DataFrame(rows) if isinstance(rows, dict) else rows
        for copy in model, reopened(model):
            for method, expected in results.items():
                if expected.dtype.kind == "f":
                    assert_allclose(getattr(copy, method)(X), expected, atol=1e-5)
                else:
                    assert_array_equal(getattr(copy, method)(X), expected)


def test_a_classifier_of_format_2_takes_other_containers_and_can_be_fitted_again():
    cases = pickle.loads((SAVED / "wrappers-format-2.pkl").read_bytes())[0]
    (bits, X, expected), (table, columns, of_table) = cases[1:3]
    assert_allclose(bits.predict_proba(sparse.csr_array(X)), expected["predict_proba"], atol=1e-5)
    frame = pl.from_pandas(pd.DataFrame(columns))
    assert_allclose(table.predict_proba(frame), of_table["predict_proba"], atol=1e-5)
    assert len(table.get_feature_names_out()) == 5
    assert bits.fit(X, X[:, 0]).score(X, X[:, 0]) == 1


def test_the_imputer_fills_a_frame_better_than_its_columns_can(people):
    holed = holes(people, 0.2)
    filled = RBMImputer(small()).fit_transform(holed)
    assert filled.dtypes.equals(people.dtypes)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert (filled["town"] == people["town"])[holed["town"].isna()].mean() > 0.7
    errors = (filled["height"] - people["height"])[holed["height"].isna()]
    assert np.sqrt(np.mean(errors**2)) < 0.85 * people["height"].std()


def test_the_imputers_draws_differ_and_cover_the_truth():
    X = brute.clustered("gaussian", 800)[0]
    holed = holes(X, 0.15)
    imputer = RBMImputer(small(), sample_posterior=True).fit(holed)
    draws = np.array([imputer.transform(holed[:300]) for _ in range(19)])
    is_covered = (draws.min(axis=0) <= X[:300]) & (X[:300] <= draws.max(axis=0))
    assert_allclose(is_covered[np.isnan(holed[:300])].mean(), 0.9, atol=0.06)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array, list])
def test_the_imputer_drops_a_column_that_had_no_value(form):
    X = holes(brute.clustered("binary", 100)[0][:, :4], 0.1)
    X[:, 1] = np.nan
    imputer = RBMImputer(small(n_iter=2)).fit(form(X))
    with pytest.warns(UserWarning, match="Dropping"):
        filled = imputer.transform(form(X))
    filled = filled.toarray() if sparse.issparse(filled) else np.asarray(filled)
    assert_array_equal(np.where(np.isnan(X[:, [0, 2, 3]]), np.nan, filled), X[:, [0, 2, 3]])
    assert np.isfinite(filled).all()
    assert len(imputer.get_feature_names_out()) == 3


def test_the_imputer_works_in_a_cross_validated_pipeline():
    X, y = brute.clustered("gaussian", 400)
    pipeline = make_pipeline(RBMImputer(small()), LogisticRegression(solver="newton-cholesky"))
    assert cross_val_score(pipeline, holes(X, 0.2), y, cv=2).mean() > 0.8
