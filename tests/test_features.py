"""RBMFeatures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from skipqn import IPQNRBM, RBMFeatures

from . import brute


def small(n_components=6, **options):
    return IPQNRBM(n_components, **{"n_iter": 3, "random_state": 0} | options)


def held_out_score(model, X, y):
    half = len(y) // 2
    return model.fit(X[:half], y[:half]).score(X[half:], y[half:])


def named(X, estimator=None):
    return RBMFeatures(estimator, random_state=0).set_output(transform="pandas").fit_transform(X)


def test_what_one_column_alone_says_is_kept():
    X = np.random.default_rng(0).normal(size=(400, 20))
    model = make_pipeline(RBMFeatures(random_state=0), LogisticRegression())
    assert held_out_score(model, X, X.sum(axis=1) > 0) > 0.88


def test_a_linear_effect_of_a_skewed_column_is_kept():
    X = np.random.default_rng(0).lognormal(size=(600, 4))
    assert held_out_score(make_pipeline(RBMFeatures(random_state=0), RidgeCV()), X, X[:, 0]) > 0.99


@pytest.mark.parametrize("kind", ["binary", "categorical", "gaussian", "numeric", "mixed"])
@pytest.mark.parametrize("hidden", ["binary", "relu"])
def test_the_first_features_are_the_rbms_own(kind, hidden):
    X = brute.clustered(kind, 200)[0]
    X = X.dropna() if kind == "mixed" else X
    rbm = small(visible="auto" if kind == "mixed" else kind, hidden=hidden, feature_temperature=2)
    model = RBMFeatures(rbm).fit(X)
    features = model.transform(X)
    assert_allclose(features[:, :6], model.estimator_.transform(X), atol=1e-6)
    assert features.shape[1] == len(set(model.get_feature_names_out())) > 6


def test_a_stack_gives_its_last_layer():
    X = brute.clustered("binary", 200)[0]
    model = RBMFeatures(make_pipeline(small(8), small(3)), passthrough=False).fit(X)
    assert_allclose(model.transform(X), model.estimator_.transform(X), atol=1e-6)


@pytest.mark.parametrize("estimator", [None, small()], ids=["gaps as levels", "marginalized"])
def test_each_name_says_what_its_column_holds(estimator):
    rng = np.random.default_rng(0)
    X = brute.clustered("mixed", 300)[0]
    X["town"] = X["town"].mask(rng.random(300) < 0.1)
    start = pd.Timestamp("2022", tz="Asia/Tokyo")
    X["at"] = start + pd.to_timedelta(rng.integers(500_000, size=300), "min")
    features = named(X, estimator)
    at = X["at"].dt
    assert_array_equal(features["town=Ayr"] == 1, X["town"] == "Ayr")
    assert_array_equal(features["town=missing"], X["town"].isna())
    assert_array_equal(features["spend=missing"], X["spend"].isna())
    assert_array_equal(features["at_weekday=Friday"], at.day_of_week == 4)
    hours = at.hour + at.minute / 60
    assert_allclose(features["at_hour_sin1"], 0.7 * np.sin(np.pi * hours / 12), atol=1e-9)
    assert features["at_season_cos1"][at.month == 7].max() < -0.5
    assert_allclose(features["height"].corr(X["height"]), 1)


def test_plain_dates_have_no_hour_and_names_follow_the_input():
    days = pd.DataFrame({"day": pd.date_range("2020", periods=100)})
    assert not named(days).filter(like="hour").size
    X = brute.clustered("numeric", 100)[0][:, :2]
    names = RBMFeatures(small()).fit(X).get_feature_names_out(["a", "b"])
    assert {"a", "b", "a_basis0", "b_basis1"} <= set(names)
    assert named(named(X, small(2)), small(2)).columns.is_unique


def test_a_far_code_does_not_flatten_the_other_values():
    x = np.random.default_rng(0).normal(50, 10, 400)
    x[:12] = -9999
    own = named(pd.DataFrame({"x": x}), small())["x"]
    assert_allclose([own[12:].std(), own[:12].abs().max()], [0.7, 0], atol=0.01)


def test_a_wild_value_gives_tame_features():
    model = RBMFeatures(small()).fit(brute.clustered("numeric", 100)[0])
    assert np.abs(model.transform([[1e12, 0, 0, 0, 1, 0]])).max() < 50


def test_images_are_not_passed_through_unless_asked(digits):
    X = digits[0][:300]
    widths = [
        RBMFeatures(small(), passthrough=choice).fit_transform(X).shape[1]
        for choice in ("auto", True)
    ]
    assert widths == [6, 70]
    with pytest.raises(ValueError, match="passthrough"):
        RBMFeatures(passthrough="yes").fit(X)


def test_images_with_gaps_have_features(digits):
    X = np.where(np.eye(100, 64), np.nan, digits[0][:100])
    assert np.isfinite(RBMFeatures(max_time=0.2).fit_transform(X)).all()


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("is_signed", [False, True])
def test_text_stays_sparse_and_keeps_its_amounts(form, is_signed):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    counts = rng.poisson(0.05 * rng.lognormal(0, 0.7, (2, 400))[y])
    X = TfidfTransformer().fit_transform(counts).toarray()
    X *= rng.choice([-1, 1], 400) if is_signed else 1
    model = RBMFeatures(small()).fit(form(X))
    features = model.transform(form(X))
    assert sparse.issparse(features)
    assert sparse.isspmatrix(features) == sparse.isspmatrix(form(X))
    assert_allclose(features.toarray(), model.transform(X))
    passed = features.toarray()[:, 6:].reshape(400, 400, -1).sum(axis=2)
    assert np.corrcoef(passed[X != 0], np.abs(X[X != 0]))[0, 1] > 0.99
    assert held_out_score(LinearSVC(), features, y) > 0.9
    assert model.transform(form((1, 400))).shape == (1, features.shape[1])
