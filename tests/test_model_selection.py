"""compare_sample_sizes, on one process, on several, and on a Dask cluster."""

import joblib
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline

from skipqn import CDRBM, IPQNRBM
from skipqn.model_selection import SampleSizeComparison, compare_sample_sizes

from . import brute

RBMS = {"ipqn": IPQNRBM(6, n_iter=10), "bernoulli": BernoulliRBM(6, n_iter=2)}
OPTIONS = {"train_sizes": [50, 300], "cv": 3, "random_state": 0}


class Recorder(BaseEstimator):
    seen = []

    def __init__(self, name=""):
        self.name = name

    def fit(self, X, y=None):
        self.seen.append((self.name, X[:, 0].tolist()))
        return self

    def score(self, X, y=None):
        return float(X.sum())


def test_all_estimators_see_the_same_folds_and_nested_subsets():
    Recorder.seen.clear()
    estimators, X = {name: Recorder(name) for name in "ab"}, np.arange(60)[:, None]
    result = compare_sample_sizes(
        estimators, X, train_sizes=[0.25, 1.0], cv=GroupKFold(3), groups=X[:, 0] // 2
    )
    a, b = ([rows for who, rows in Recorder.seen if who == name] for name in "ab")
    assert a == b
    assert [rows[:10] for rows in a[:3]] == a[3:]
    assert_array_equal(result.train_sizes, [10, 40])
    assert_array_equal(result.test_scores["a"][1] + result.train_scores["a"][1], X.sum())


def test_sizes_larger_than_a_fold_are_refused_before_any_work():
    Recorder.seen.clear()
    with pytest.raises(ValueError, match="asks for 41 rows.*has 40"):
        compare_sample_sizes({"a": Recorder()}, np.ones((60, 1)), train_sizes=[5, 41], cv=3)
    assert not Recorder.seen


def test_bernoulli_rbm_is_scored_by_its_true_likelihood(bits):
    def exact(estimator, X, y=None):
        return brute.log_likelihood(X, *brute.weights(estimator)).mean()

    default, expected = (
        compare_sample_sizes(RBMS, bits, scoring=s, **OPTIONS) for s in (None, exact)
    )
    for name in RBMS:
        assert_allclose(default.test_scores[name], expected.test_scores[name])


def test_pipelines_with_labels_get_every_class_in_small_subsets(digits, capsys):
    pipeline = make_pipeline(IPQNRBM(30, n_iter=30), LogisticRegression(C=100, max_iter=1000))
    result = compare_sample_sizes(
        {"rbm": pipeline}, *digits, train_sizes=[10, 500], cv=2, verbose=1, random_state=0
    )
    assert result.test_scores["rbm"][1].min() > 0.85
    assert "4/4" in capsys.readouterr().err
    n_classes = compare_sample_sizes(
        {"rbm": pipeline}, *digits, train_sizes=[10], cv=2, scoring=lambda e, X, y: len(e.classes_)
    )
    assert (n_classes.test_scores["rbm"] == 10).all()


def test_a_failed_fit_keeps_the_other_results(bits):
    with pytest.warns(FitFailedWarning, match="6 of 18.*bad.*learning_rate"):
        result = compare_sample_sizes(RBMS | {"bad": CDRBM(learning_rate=-1)}, bits, **OPTIONS)
    assert np.isnan(result.test_scores["bad"]).all()
    assert np.isfinite(result.test_scores["ipqn"]).all()
    assert "6 fits failed" in str(result)
    assert result.to_frame().shape == (18, 6)
    assert len(result.plot().lines) == 3


def test_paired_differences_have_corrected_intervals():
    scores = {"a": np.array([[10.0, 20, 30]]), "b": np.array([[11.0, 22, 33]])}
    result = SampleSizeComparison(np.array([5]), scores, scores, scores, {}, 0.5)
    gap, error = result.paired_differences()["b"], np.sqrt(1 / 3 + 0.5)
    assert_allclose(
        [gap["mean"], gap["standard_error"], gap["high"]], [[2], [error], [2 + 4.302653 * error]]
    )
    assert "+2.0000 (-1.9278, +5.9278)" in str(result)


def test_processes_and_a_dask_cluster_give_the_same_result(bits):
    search = GridSearchCV(IPQNRBM(n_iter=3, random_state=0), {"n_components": [2, 6]}, cv=2)
    serial = compare_sample_sizes(RBMS, bits, **OPTIONS)
    expected = search.fit(bits).cv_results_["mean_test_score"]
    results = [compare_sample_sizes(RBMS, bits, n_jobs=2, **OPTIONS)]
    cluster = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**cluster) as client, joblib.parallel_config(backend="dask"):
        results.append(compare_sample_sizes(RBMS, bits, n_jobs=-1, **OPTIONS))
        search.set_params(n_jobs=-1).fit(bits)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_allclose(search.cv_results_["mean_test_score"], expected, rtol=1e-3)
    for result in results:
        for name in RBMS:
            assert_array_equal(result.test_scores[name], serial.test_scores[name])
