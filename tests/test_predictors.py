"""RBMClassifier and RBMRegressor, as users meet them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

from skipqn import IPQNRBM, RBMClassifier, RBMFeatures, RBMRegressor
from skipqn._jobs import ensemble, fine_tuning

from . import brute
from .test_features import held_out_score, small


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_the_classifier_takes_a_raw_frame(RBM):
    table = brute.clustered("mixed", 500)[0]
    X, y = table.drop(columns="town"), table["town"]
    model = RBMClassifier(RBM(8, n_iter=3, random_state=0))
    assert held_out_score(model, X, y) > 0.75
    assert model.classes_.tolist() == ["Ayr", "Bath", "Cork", "Derby"]
    assert model.transform(X).shape == (500, 8)


def test_class_probabilities_are_calibrated():
    X = normal(6000, 4)
    truth = expit(1.5 * X[:, 0] * X[:, 1] - X[:, 2] - 0.7)
    y = np.random.default_rng(1).random(6000) < truth
    p = RBMClassifier(small(32)).fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    assert np.abs(p - truth[2000:]).mean() < 0.06
    for part in np.array_split(np.argsort(p), 5):
        assert_allclose(p[part].mean(), truth[2000:][part].mean(), atol=0.04)


def test_noise_is_not_learned():
    X, y = normal(600, 10), normal(600, seed=1)
    assert RBMClassifier(small(32)).fit(X[:300], y[:300] > 0).predict_proba(X[300:]).std() < 0.1
    assert RBMRegressor(small(32)).fit(X[:300], y[:300]).predict(X[300:]).std() < 0.2


def test_rows_that_repeat_teach_what_no_other_row_can():
    X = normal(400, 2) > 0
    assert held_out_score(RBMClassifier(small(16)), X, X[:, 0] ^ X[:, 1]) == 1


def test_one_label_for_each_class_is_enough():
    X, y = brute.clustered("binary", 200)
    is_first = np.isin(np.arange(200), np.unique(y, return_index=True)[1])
    model = RBMClassifier(small(), unlabeled=-1).fit(X, np.where(is_first, y, -1))
    assert model.score(X, y) > 0.7


def test_a_gap_tells_the_class():
    X, y = normal(400, 2), np.arange(400) % 2
    X[y == 1, 1] = np.nan
    for estimator in None, small():
        assert held_out_score(RBMClassifier(estimator, random_state=0), X, y) > 0.98


def test_the_hour_of_a_timestamp_tells_the_class():
    minutes = np.random.default_rng(0).integers(500_000, size=600)
    at = pd.Timestamp("2022") + pd.to_timedelta(minutes, "min")
    assert held_out_score(RBMClassifier(small()), pd.DataFrame({"at": at}), at.hour >= 12) > 0.93


@pytest.mark.parametrize("way", ["class_weight", "fractions", "whole numbers"])
def test_balancing_finds_the_rare_class_and_keeps_the_ranking(way):
    X = normal(3400, 4)
    y = X[:, 0] + 0.5 * normal(3400, seed=1) > 1.9
    weights = {
        "fractions": compute_sample_weight("balanced", y[:1000]),
        "whole numbers": 1 + 20 * y[:1000],
    }
    model = RBMClassifier(small(16), class_weight="balanced" if way == "class_weight" else None)
    model.fit(X[:1000], y[:1000], weights.get(way))
    assert model.predict(X[1000:])[y[1000:]].mean() > 0.7
    assert roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1]) > 0.95


def test_weights_set_the_classes_odds():
    X, y = normal(1000, 5) > 0, np.arange(1000) % 2
    by_row = RBMClassifier(small()).fit(X, y, sample_weight=1 + 3 * y)
    by_class = RBMClassifier(small(), class_weight={1: 4}).fit(X, y)
    for model in by_row, by_class:
        assert_allclose(model.predict_proba(X)[:, 1].mean(), 0.8, atol=0.03)


def test_weights_choose_between_targets_that_disagree():
    X = normal(300, 3)
    is_light = np.arange(300) % 2
    y = np.where(is_light, -X[:, 0], X[:, 0])
    model = RBMRegressor(small()).fit(X, y, sample_weight=np.where(is_light, 0.01, 1))
    assert model.score(X, X[:, 0]) > 0.95


@pytest.mark.parametrize(
    ("names", "marker", "form"),
    [
        (range(4), -1, np.array),
        (range(4), np.nan, np.array),
        (range(4), None, lambda y: pd.Series(y, dtype="Int64")),
        ("abcd", None, pl.Series),
        ("abcd", np.nan, pd.Categorical),
        ("abcd", np.nan, list),
        ("abcd", -1, list),
        ("abcd", -1, np.array),
        ("abcd", "?", np.array),
    ],
)
def test_the_marker_of_unlabelled_rows_is_no_class(names, marker, form):
    X, cluster = brute.clustered("binary", 300)
    y = [names[i] for i in cluster]
    model = RBMClassifier(small(), unlabeled=np.nan if marker is None else marker)
    model.fit(X, form(y[:30] + [marker] * 270))
    assert model.classes_.tolist() == list(names)
    assert model.score(X, y) > 0.85


def test_unlabelled_images_help(digits):
    X, y = digits
    rbm = small(48, n_iter=10, sparsity="auto")
    few = np.where(np.arange(len(y)) < 60, y, -1)
    alone = RBMClassifier(rbm).fit(X[:60], y[:60]).score(X, y)
    assert RBMClassifier(rbm, unlabeled=-1).fit(X, few).score(X, y) > alone + 0.02


def test_rows_without_a_number_do_no_harm():
    X = normal(600, 4)
    y = X[:, 0] - X[:, 1]
    model = RBMRegressor(small(), unlabeled=np.nan).fit(X, np.where(np.arange(600) < 40, y, np.nan))
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (RBMClassifier(), [0, 1, np.nan, 1], "unlabeled=numpy.nan"),
        (RBMClassifier(), [0, 1, np.inf, 1], "infinity"),
        (RBMClassifier(), [0.1, 0.2, 0.3, 0.4], "continuous"),
        (RBMClassifier(), ["a", "b", -1, "a"], "mixes text"),
        (RBMClassifier(), [0, 1, 0], "4 rows"),
        (RBMClassifier(), np.eye(4), "1d array"),
        (RBMClassifier(unlabeled=-1), [-1] * 4, "no label"),
        (RBMClassifier(class_weight={0: -1}), [0, 1, 0, 1], "class_weight"),
        (RBMClassifier(class_weight="even"), [0, 1, 0, 1], "class_weight"),
        (RBMClassifier(max_time=0), [0, 1, 0, 1], "max_time"),
        (RBMRegressor(), [0, 1, None, 1], "unlabeled=numpy.nan"),
        (RBMRegressor(), [0, 1, np.inf, 1], "finite numbers"),
        (RBMRegressor(), list("abcd"), "finite numbers"),
        (RBMRegressor(), np.arange(4).astype("M8[D]"), "dates"),
        (RBMRegressor(), np.ones((4, 2, 2)), "one column for each"),
        (RBMRegressor(unlabeled=np.nan), [np.nan] * 4, "no target"),
        (RBMRegressor(unlabeled=0), np.eye(4), "all its targets or none"),
    ],
)
def test_bad_targets_and_settings_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), y)


def test_by_default_no_value_means_unlabelled_and_an_error_leaves_the_model():
    X, y = np.eye(4).repeat(5, axis=0), np.repeat([-1, 1], 10)
    model = RBMClassifier(small()).fit(X, y)
    with pytest.raises(ValueError, match="infinity"):
        model.fit([[0, np.inf], [1, 2]], ["a", "b"])
    assert_array_equal(model.predict(X), y)


def test_a_small_band_under_a_common_baseline_is_found():
    y = normal(200)
    band = 0.03 * y[:, None] * np.sin(np.arange(20))
    X = 3 + normal(200, 1, seed=1) + band + 0.001 * normal(200, 20, seed=2)
    assert held_out_score(RBMRegressor(small()), X, y) > 0.99


def test_a_linear_effect_goes_on_beyond_the_training_range():
    X = np.random.default_rng(0).uniform(size=(1200, 3))
    X[600:, 0] += 1
    truth = 5 * X[:, 0] + np.sin(6 * X[:, 1])
    y = truth + 0.2 * normal(1200)
    predicted = RBMRegressor(small(16)).fit(X[:600], y[:600]).predict(X[600:])
    assert np.sqrt(np.mean((predicted - truth[600:]) ** 2)) < 0.25


def test_several_targets_each_get_their_own_scale_and_link():
    X = normal(2000, 3)
    means = np.c_[np.exp(X[:, 0] + 0.5 * X[:, 1]), 1e200 * X[:, 2], 1e9 + X[:, 0], np.full(2000, 7)]
    y = means.copy()
    y[:, 0] *= np.exp(0.7 * normal(2000, seed=1) - 0.7**2 / 2)
    predicted = RBMRegressor(small()).fit(X[:800], y[:800]).predict(X[800:])
    skewed, huge, shifted, constant = predicted.T
    assert skewed.min() > 0
    assert_allclose(skewed.mean(), means[800:, 0].mean(), rtol=0.08)
    assert np.corrcoef(skewed, means[800:, 0])[0, 1] > 0.95
    assert_allclose(huge / 1e200, X[800:, 2], atol=0.1)
    assert_allclose(shifted - 1e9, X[800:, 0], atol=0.1)
    assert_allclose(constant, 7)


def test_the_amounts_in_sparse_rows_count():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.uniform(1, 9, (1600, 260)) * (rng.random((1600, 260)) < 0.05))
    y = X @ rng.normal(size=260)
    assert held_out_score(RBMRegressor(small()), X, y) > 0.97
    assert held_out_score(RBMClassifier(small()), X, y > 0) > 0.72


@pytest.mark.parametrize("hidden", ["binary", "relu"])
def test_a_stack_is_fine_tuned_as_a_whole(hidden):
    X = normal(1000, 4)
    y = X[:, 0] * X[:, 1]
    model = RBMRegressor(make_pipeline(small(32, hidden=hidden), small(16)))
    assert held_out_score(model, X, y) > 0.85
    assert [rbm.components_.shape[0] for rbm in model.estimator_] == [32, 16]
    assert model.transform(X).shape == (1000, 16)


def test_a_search_reaches_each_layer_and_a_wrong_one_is_refused():
    X, y = brute.clustered("binary", 60)
    model = RBMClassifier(make_pipeline(small(4), small(2)), max_time=0.05)
    search = GridSearchCV(model, {"estimator__ipqnrbm-2__n_components": [3]}, cv=2).fit(X, y)
    assert search.transform(X).shape == (60, 3)
    with pytest.raises(ValueError, match="needs visible='binary'"):
        RBMClassifier(make_pipeline(small(), small(visible="numeric"))).fit(X, y)


@pytest.mark.parametrize("kind", [RBMFeatures, RBMClassifier, RBMRegressor])
def test_max_time_ends_an_endless_fit_and_verbose_shows_it(kind, capsys):
    X, y = brute.clustered("binary", 200)
    kind(small()).fit(X, y)
    assert not capsys.readouterr().err
    for inner, outer in (
        ({}, {"max_time": 0.1, "verbose": 1}),
        ({"max_time": 0.1, "verbose": 1}, {}),
    ):
        model = kind(small(n_iter=10**9, **inner), **outer).fit(X, y)
        assert np.isfinite(model.transform(X)).all()
        assert ("Fine-tuning" if kind != RBMFeatures else "IPQNRBM") in capsys.readouterr().err


def interrupting(monkeypatch, owner, name, call):
    """Make one call of a function raise KeyboardInterrupt."""
    function = getattr(owner, name)
    calls = iter(range(1, 10**9))

    def wrapped(*arguments, **options):
        if next(calls) == call:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, wrapped)


@pytest.mark.parametrize(
    ("owner", "name", "call", "has_steps"),
    [(ensemble, "_ridge", 1, False), (fine_tuning, "adam", 1500, True)],
)
def test_ctrl_c_keeps_the_work_so_far(owner, name, call, has_steps, monkeypatch):
    X = normal(300, 3)
    y = X[:, 0] + 0.5 * X[:, 1] * X[:, 2] > 0
    interrupting(monkeypatch, owner, name, call)
    model = RBMClassifier(small(16))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.score(X, y) > 0.8
    assert (model.n_steps_ > 0) == has_steps


@pytest.mark.parametrize("kind", [RBMFeatures, RBMClassifier])
def test_ctrl_c_in_the_first_layer_leaves_a_whole_stack(kind, monkeypatch):
    X, y = brute.clustered("binary", 200)
    fit = IPQNRBM.fit

    def interrupted(rbm, *arguments, **options):
        """Do what an RBM does on Ctrl-C."""
        monkeypatch.undo()
        fit(rbm, *arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(IPQNRBM, "fit", interrupted)
    model = kind(make_pipeline(small(), small(n_iter=10**9)))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert np.isfinite(model.transform(X)).all()


def test_tensors_are_taken_as_rows_and_as_labels():
    torch = pytest.importorskip("torch")
    X, y = brute.clustered("binary", 200)
    model = RBMClassifier(small(device="cpu")).fit(X, torch.tensor(y))
    assert model.score(X, y) > 0.9
