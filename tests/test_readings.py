"""A column's reading depends on its values' shape, and not on their units or their neighbours."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import minmax_scale, scale

from skipqn import IPQNRBM

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# Each makes a column from a normal one.
SHAPES = {
    "normal": lambda z: z,
    "rates": lambda z: 0.05 + 0.01 * z,
    "skewed": lambda z: np.exp(1.5 * z),
    "marks": lambda z: np.round(70 + 8 * z),
    "prices": lambda z: np.exp(z / 2).round(2) + 1,
    "ratings": lambda z: np.round(3 + z).clip(1, 5),
    "mostly zero": lambda z: np.exp(z) * (z > 0.5),
    "coded": lambda z: np.where(z > 1.2, -9999, z),
}


def fit(X, **options):
    return IPQNRBM(**{"n_components": 4, "n_iter": 1, "random_state": 0} | options).fit(X)


def types(X):
    return fit(X).visible_types_


@settings(max_examples=20)
@given(st.sampled_from(list(SHAPES)), st.sampled_from([1, 4, 31, 32, 60]), st.integers(0, 99))
def test_units_scalers_one_more_column_and_folds_leave_a_table_as_it_is(shape, width, seed):
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](0.8 * rng.normal(size=(200, 1)) + 0.6 * rng.normal(size=(200, width)))
    model = fit(X)
    assert model.visible_types_ == ["numeric"] * width
    units = 10.0 ** rng.uniform(-6, 3, width)
    for other in X * units, minmax_scale(X), scale(X), 0.1 + 0.8 * minmax_scale(X):
        assert_allclose(fit(other).transform(other), model.transform(X), atol=0.02)
    assert types(np.c_[X, rng.integers(2, size=200)])[:-1] == model.visible_types_
    assert types(X[rng.random(200) < 0.5]) == model.visible_types_


def test_they_leave_an_image_an_image(digits):
    X, rng = digits[0][:300], np.random.default_rng(0)
    model = fit(X)
    for other in X / 16, X / 100, 3.7 * X - 20:
        assert_allclose(fit(other).transform(other), model.transform(X), atol=1e-3)
    for other in minmax_scale(X), scale(X), *np.split(X, 3):
        assert set(types(other)) == {"binary"}
    assert types(np.c_[X, rng.lognormal(9, 1, 300)]) == ["binary"] * 64 + ["numeric"]


@pytest.mark.parametrize(("width", "field"), [(4, 4.0), (32, 2.5), (256, 1.0)])
def test_a_hidden_layer_is_read_as_probabilities(width, field):
    H = expit(field * np.random.default_rng(0).normal(size=(200, width)))
    model = fit(H).partial_fit(H).partial_fit(H)
    assert_array_equal(model.feature_range_, [[0] * width, [1] * width])


def test_scaled_one_hot_columns_are_still_one_choice():
    X = np.eye(4)[np.random.default_rng(0).integers(4, size=200)]
    assert_array_equal(fit(scale(X)).one_hot_groups_, [[0, 1, 2, 3]])


def sparse_table(kind, n_rows=300, width=250):
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(rng.poisson(0.06, (n_rows, width)).astype(float))
    if kind == "tf-idf":
        return sparse.csr_array(TfidfTransformer().fit_transform(counts))
    if kind == "signed":
        counts.data *= rng.choice([-1, 1], counts.nnz)
    if kind == "amounts":
        counts.data = rng.lognormal(2, 0.5, counts.nnz).round(2)
    return counts


def test_tf_idf_has_the_features_of_its_counts():
    counts, weighted = sparse_table("counts"), sparse_table("tf-idf")
    assert_allclose(fit(weighted).transform(weighted), fit(counts).transform(counts))


@pytest.mark.parametrize("kind", ["counts", "tf-idf", "signed", "amounts"])
def test_sparse_cells_come_back_as_they_were(kind):
    X = sparse_table(kind)
    model = pickle.loads(pickle.dumps(fit(X, n_iter=3)))
    drawn = sparse.csr_array(model.sample(300))
    assert_allclose(drawn.nnz, X.nnz, rtol=0.1)
    assert_allclose(np.quantile(drawn.data, [0.2, 0.8]), np.quantile(X.data, [0.2, 0.8]), rtol=0.1)
    assert kind == "tf-idf" or (drawn.data == drawn.data.round(2 * (kind == "amounts"))).all()
    scores = [model.score_samples(k * X[:20]) for k in (1, 30, 1000)]
    assert (np.diff(scores, axis=0) < 0).all()
    assert_allclose(model.score_samples(X[:20].toarray()), scores[0])
    gaps = X[:3].toarray()
    gaps[:, 5] = np.nan
    assert np.isfinite(model.impute(gaps)).all() and np.isfinite(model.score_samples(gaps)).all()


@pytest.mark.parametrize(("kind", "step"), [("counts", 1), ("amounts", 0.01), ("signed", 1)])
def test_a_sparse_cells_values_sum_to_the_row_without_it(kind, step):
    X = sparse_table(kind)
    model, points = fit(X), step * np.arange(-50 * (kind == "signed"), 50 / step)
    rows = np.tile(X[:1].toarray(), (len(points) + 1, 1))
    rows[:, 7] = np.r_[points, np.nan]
    *each, without = model.score_samples(sparse.csr_array(rows))
    assert_allclose(np.exp(each - without).sum(), 1, atol=0.005)


def test_signs_reach_the_features():
    X = sparse_table("signed")
    model = fit(X)
    assert model.components_.shape == (4, 500)
    assert np.abs(model.transform(X) - model.transform(-X)).mean() > 1e-3


@pytest.mark.parametrize("missing", ["marginalize", "level"])
def test_signed_hashes_stay_sparse(missing):
    X = sparse.random_array((4000, 8000), density=0.002, format="csr", rng=0)
    X.data -= 0.5
    tracemalloc.start()
    fit(X, missing=missing).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 128e6  # as float32, its units take twice that
