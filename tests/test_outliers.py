"""RBMOutlierDetector."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skipqn import IPQNRBM, RBMOutlierDetector
from skipqn._jobs.outliers.folds import fold_of, row_keys
from skipqn._tables.cells.source import Source

from . import brute
from .test_wrappers import holes, small


@pytest.fixture(scope="module")
def people():
    return brute.clustered("mixed", 1000)[0].astype({"visits": "Int64", "member": "boolean"})


def factor_table(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 1)) + 0.3 * rng.normal(size=(n_rows, n_columns))


def flagged(detector, X):
    return np.mean(detector.predict(X) < 0)


def test_a_cells_surprise_matches_brute_force():
    X = brute.clustered("binary", 300)[0][:, :6]
    detector = RBMOutlierDetector(small(visible="binary")).fit(X)
    surprise = np.zeros(X.shape)
    for fold, rbm in enumerate(detector.estimators_):
        rows = fold_of(row_keys(Source(X))) == fold
        log_p = brute.log_likelihood(X[rows], *brute.weights(rbm))
        for i, flip in enumerate(np.eye(X.shape[1])):
            flipped = brute.log_likelihood(abs(X[rows] - flip), *brute.weights(rbm))
            surprise[rows, i] = -np.log(expit(log_p - flipped))
    expected = surprise - surprise.mean(axis=0)
    is_common = np.median(X, axis=0) == X  # the rarer value may be remote
    assert_allclose(detector.explain(X)[is_common], expected[is_common], atol=1e-6)
    assert (detector.explain(X) > expected - 1e-6).all()
    assert_allclose(detector.score_samples(X).mean(), 0, atol=1e-6)


@pytest.fixture(scope="module")
def detector(people):
    return RBMOutlierDetector(small(), contamination=0.05).fit(people)


@pytest.mark.filterwarnings("ignore:In column 'town'")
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


@pytest.mark.parametrize("weight", [1, 20])
def test_new_rows_are_flagged_as_often_as_training_rows(weight):
    X = factor_table(1200, 12)
    overfitting = small(n_components=64, alpha=0.01, n_iter=max(2, 60 // weight))
    detector = RBMOutlierDetector(overfitting).fit(X[:200], sample_weight=weight)
    assert flagged(detector, X[:200]) == 0.1
    assert 0.05 < flagged(detector, X[200:]) < 0.16
    assert flagged(detector, X[:200].astype(np.float32)) == 0.1


def test_a_row_has_one_fold_in_every_container():
    X = holes(np.random.default_rng(0).poisson(1.0, (900, 8)) / 10, 0.1)
    keys = row_keys(Source.of(X))
    assert np.bincount(fold_of(keys)).min() > 250
    by_column = pd.DataFrame(X).astype({0: "Float64", 1: object})
    for same in X.astype(np.float32), np.where(X == 0, -0.0, X), sparse.csr_array(X), by_column:
        assert_array_equal(row_keys(Source.of(same)), keys)
    table = pd.DataFrame({"a": list("xyz") * 9, "t": pd.date_range("2020", periods=27)})
    keys = row_keys(Source.of(table))
    assert_array_equal(row_keys(Source.of(pl.from_pandas(table[::-1])))[::-1], keys)
    assert_array_equal(row_keys(Source.of(table.astype({"a": "category"}))), keys)


@pytest.mark.parametrize(("size", "spread"), [(15, 0.5), (24, 0.5), (15, 0)])
def test_a_group_of_like_outliers_is_found(size, spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    X[:size] = rng.normal(8, spread, (size, 5))
    assert np.mean(RBMOutlierDetector(small()).fit_predict(X)[:size] < 0) > 0.9


def test_one_wrong_cell_among_many_is_found():
    X = factor_table(900, 40)
    X[800:, 0] += 2 * np.where(X[800:, 0] > 0, -1, 1)
    X[0, 0] = 1e9  # a stray value in training hides nothing
    detector = RBMOutlierDetector(small(n_components=32, n_iter=40)).fit(X[:600])
    assert roc_auc_score(np.arange(300) < 200, detector.score_samples(X[600:])) > 0.92


HOURS = pd.date_range("2020", periods=700, freq="h")
RUNNING = {
    "dates": (HOURS, pd.Timestamp("2220")),
    "dates as text": (HOURS.strftime("%Y-%m-%d"), "2220-01-01"),
    "shuffled row numbers": (np.r_[np.random.default_rng(0).permutation(500), 900:1100], 10**9),
    "seconds": (1.6e9 + np.random.default_rng(0).exponential(60, 700).cumsum(), 8e9),
}


@pytest.mark.parametrize("kind", RUNNING)
def test_later_rows_are_no_alarm_unless_they_are_far_off(kind):
    values, far = RUNNING[kind]
    table = pd.DataFrame(factor_table(700, 4)).add_prefix("x").assign(t=values)
    detector = RBMOutlierDetector(small()).fit(table[:500])
    assert flagged(detector, table[500:]) < 0.2
    assert flagged(detector, table[500:].assign(x0=-table["x0"])) > 0.5
    with pytest.warns(UserWarning, match="far from"):
        assert flagged(detector, table[500:].assign(t=far)) == 1


def test_a_sorted_measurement_is_no_counter():
    X = factor_table(500, 4)
    X = X[np.argsort(X[:, 0])]
    detector = RBMOutlierDetector(small()).fit(X)
    assert detector.predict([[9, 0, 0, 0]]) == -1


def test_frequent_rows_stay_usual():
    X = np.tile(np.eye(4)[:3], (60, 1))
    detector = RBMOutlierDetector(small()).fit(X)
    assert np.ptp(detector.score_samples(X)) < 0.5
    assert_array_equal(detector.predict([[1, 1, 1, 0], [0, 0, 0, 0]]), -1)


@pytest.mark.parametrize("n_finished", [0, 1, 2])
def test_ctrl_c_keeps_the_models_so_far(n_finished, monkeypatch):
    fit, finished = IPQNRBM.fit, []

    def interrupted_fit(*arguments, **options):
        if len(finished) == n_finished:
            raise KeyboardInterrupt
        finished.append(fit(*arguments, **options))

    monkeypatch.setattr(IPQNRBM, "fit", interrupted_fit)
    X = factor_table(1500, 4)
    detector = RBMOutlierDetector(small(n_iter=5))
    with pytest.raises(KeyboardInterrupt):
        detector.fit(X[:900])
    assert len(getattr(detector, "estimators_", [])) == n_finished
    if n_finished:
        assert 0.05 < flagged(detector, X[900:]) < 0.16


def test_a_saved_detector_does_not_grow_with_its_rows():
    X = np.random.default_rng(0).random((4000, 30)) < 0.5
    few, many = (RBMOutlierDetector(small(n_iter=1)).fit(rows) for rows in (X[:1000], X))
    assert len(pickle.dumps(many)) < len(pickle.dumps(few)) + 1000


def test_a_detector_of_format_2_can_be_fitted_again():
    saved = Path(__file__).parent / "saved" / "wrappers-format-2.pkl"
    old = pickle.loads(saved.read_bytes())[0][-1][0].set_params(estimator=small(n_iter=2))
    X = factor_table(100, 3)
    new = RBMOutlierDetector(**old.get_params(deep=False))
    assert_array_equal(old.fit(X).score_samples(X), new.fit(X).score_samples(X))
