"""What all the estimators that wrap an RBM do, and the imputer and the detector."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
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


def test_a_cells_surprise_matches_brute_force():
    X = brute.clustered("binary", 300)[0][:, :6]
    detector = RBMOutlierDetector(small(visible="binary")).fit(X)

    def log_p(rows):
        return brute.log_likelihood(rows, *brute.weights(detector.estimator_))

    surprise = np.transpose([-np.log(expit(log_p(X) - log_p(abs(X - e)))) for e in np.eye(6)])
    assert_allclose(detector.explain(X), surprise - surprise.mean(axis=0), atol=1e-6)
    assert_allclose(detector.score_samples(X), surprise.mean() - surprise.mean(axis=1), atol=1e-6)


@pytest.fixture(scope="module")
def detector(people):
    return RBMOutlierDetector(small(), contamination=0.05).fit(people)


def test_the_detector_finds_odd_cells_and_names_them(detector, people):
    assert_allclose(np.mean(detector.predict(people) < 0), 0.05, atol=0.002)
    usual = brute.clustered("mixed", 200, seed=1)[0]
    moved = usual["town"].map({"Ayr": "Derby", "Bath": "Cork", "Cork": "Bath", "Derby": "Ayr"})
    for name, values in ("town", moved), ("height", 400.0), ("town", "Ely"):
        odd = usual.copy()
        odd.loc[:79, name] = values
        assert roc_auc_score(np.arange(200) >= 80, detector.decision_function(odd)) > 0.85
        assert np.nanmean(detector.explain(odd)[:80], axis=0).argmax() == list(odd).index(name)


def test_missing_cells_do_not_make_a_row_an_outlier_nor_hide_one(detector, people):
    for share in 0.2, 0.5:
        holed = holes(people, share)
        assert_array_equal(np.isnan(detector.explain(holed)), holed.isna())
        assert 0.02 < np.mean(detector.predict(holed) < 0) < 0.12
    assert detector.predict(holes(people[:1], 1.0)) == 1


def test_the_detector_needs_no_log_z(bits, monkeypatch):
    detector = RBMOutlierDetector(small(n_components=30, n_iter=2)).fit(bits[:200])
    monkeypatch.delattr("skipqn._inference.analysis.annealed_log_z")
    assert np.isfinite(detector.score_samples(holes(bits[:5], 0.3))).all()


def test_the_detectors_threshold_follows_the_weights():
    X, cluster = brute.clustered("gaussian", 600)
    weights = np.array([0, 1, 1, 3])[cluster]
    is_flagged = RBMOutlierDetector(small()).fit(X, sample_weight=weights).predict(X) < 0
    assert_allclose(np.average(is_flagged, weights=weights), 0.1, atol=0.01)
    assert is_flagged[cluster == 0].mean() > 0.8


@pytest.mark.parametrize("n_kinds", [1, 2, 3])
def test_the_detector_does_not_flag_a_crowd_of_equal_rows(n_kinds):
    X = np.tile(np.eye(3)[:n_kinds], (60, 1))
    assert np.mean(RBMOutlierDetector(small(n_iter=3)).fit(X).predict(X) < 0) <= 0.1
