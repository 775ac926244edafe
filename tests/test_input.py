"""Data as people have it gives the same model as clean data, or a clear error."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skipqn import IPQNRBM

from .brute import KINDS


def fit(X, RBM=IPQNRBM, sample_weight=None, **options):
    options = {"n_components": 12, "n_iter": 3, "random_state": 0} | options
    return RBM(**options).fit(X, sample_weight=sample_weight)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    **{
        name: lambda X, name=name: sparse.csr_array(X).asformat(name)
        for name in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "dia": lambda X: sparse.dia_array(X),
    "sparse uint8 matrix": lambda X: sparse.csr_matrix(X.astype(np.uint8)),
    "sparse bool": lambda X: sparse.csr_array(X.astype(bool)),
    **{
        name: lambda X, name=name: X.astype(name)
        for name in ("bool", "uint8", "int64", "float16", "O", ">f8")
    },
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: (
        pd.DataFrame(X).astype("Int8").astype({0: "boolean", 1: "Float64"})
    ),
    "polars": pl.DataFrame,
    "0 and 255": lambda X: (255 * X).astype(np.uint8),
    "-1 and 1": lambda X: 2 * X - 1,
    "1 and 2": lambda X: X + 1,
    "sparse -1 and 0": lambda X: sparse.csr_array(X - 1),
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_binary_data_gives_the_same_model(form, bits):
    clean, X = bits[:200], FORMS[form](bits[:200])
    before, expected, model = pickle.dumps(X), fit(clean), fit(X)
    assert_array_equal(model.components_, expected.components_)
    for method in "transform", "score_samples", "free_energy", "pseudo_likelihood":
        assert_allclose(getattr(model, method)(X), getattr(expected, method)(clean), rtol=1e-9)
    assert model.gibbs(X).shape == clean.shape
    assert isinstance(X, pd.DataFrame | pl.DataFrame) or pickle.dumps(X) == before


def test_memory_mapped_input(bits, tmp_path):
    np.save(tmp_path / "X.npy", bits)
    assert_array_equal(
        fit(np.load(tmp_path / "X.npy", mmap_mode="r")).components_, fit(bits).components_
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_large_input_is_never_converted_as_a_whole(form):
    X = form(
        (np.random.default_rng(0).integers(200, size=(30_000, 1000), dtype=np.uint8) == 0)
        * np.uint8(255)
    )
    tracemalloc.start()
    model = fit(X, n_components=16, n_iter=1)
    model.transform(X), model.free_energy(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # as float32, X takes 120e6


@pytest.mark.parametrize("visible", KINDS)
def test_float32_stays_float32(visible, bits):
    X = bits[:100].astype(np.float32)
    model = fit(X, visible=visible)
    H = model.transform(X)
    for result in (
        model.components_,
        H,
        model.score_samples(X),
        model.inverse_transform(H),
        model.sample(2),
        model.gibbs(X),
    ):
        assert result.dtype == np.float32


def test_whole_numbers_fit_exactly_as_their_scaled_form(RBM, digits):
    X = digits[0]
    raw, scaled = fit(X.astype(int), RBM), fit(X / 16, RBM)
    assert_array_equal(raw.components_, scaled.components_)
    H = raw.transform(X)
    assert_allclose(raw.inverse_transform(H), 16 * scaled.inverse_transform(H))
    assert set(np.unique(raw.sample(20))) == {0, 16}


def test_other_values_are_scaled_column_by_column():
    X = np.random.default_rng(0).random((100, 3))
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    model = fit(X * [1e-3, 5, 1e6] + [7, -9, 1e9], visible="binary")
    assert_allclose(model.feature_range_, [[7, -9, 1e9], [7.001, -4, 1.001e9]])
    assert_allclose(model.components_, fit(X, visible="binary").components_, atol=1e-6)


def test_rounding_just_outside_the_unit_range_is_not_rescaled(bits):
    assert_array_equal(fit(bits * (1 + 1e-7) - 1e-8).feature_range_, [[0] * 64, [1] * 64])


def test_feature_range_can_be_given(digits):
    model = fit(digits[0], feature_range=(0, 32))
    assert_array_equal(model.components_, fit(digits[0] / 32, visible="binary").components_)


def test_inverted_data_gives_equally_good_features(digits):
    X, y = digits[0] / 16, digits[1]
    accuracies = []
    for data in X, 1 - X:
        H = IPQNRBM(64, random_state=0).fit(data[:1200]).transform(data)
        accuracies.append(
            LogisticRegression(max_iter=1000).fit(H[:1200], y[:1200]).score(H[1200:], y[1200:])
        )
    assert min(accuracies) > 0.9
    assert np.ptp(accuracies) < 0.025


def test_row_order_does_not_matter(RBM, bits, digits):
    assert_array_equal(
        fit(bits[np.argsort(digits[1])], RBM).components_, fit(bits, RBM).components_
    )


def test_a_short_last_batch_costs_nothing(RBM, bits):
    def score(n):
        models = (fit(bits[:n], RBM, batch_size=10, random_state=seed) for seed in range(4))
        return np.mean([model.score(bits[1200:]) for model in models])

    assert_allclose(score(1191), score(1200), rtol=0.03)


def test_wide_sparse_data_gives_features_that_vary(RBM):
    X = sparse.csr_array(np.random.default_rng(0).random((2000, 5000), np.float32) < 0.002)
    H = fit(X, RBM, n_iter=2).transform(X)
    assert 0.01 < H.mean() < 0.9
    assert H.std(axis=0).min() > 1e-3


def test_duplicate_csr_entries_are_summed_and_left_in_place():
    X = sparse.csr_array(([1.0, 1.0, 1.0], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    model = fit(X, visible="binary")
    assert X.nnz == 3
    assert_array_equal(model.feature_range_[1], [2, 2])
    assert_allclose(model.transform(X), fit(X.toarray(), visible="binary").transform(X.toarray()))


def test_gibbs_refuses_reordered_columns(bits):
    frame = pd.DataFrame(bits[:50]).add_prefix("x")
    with pytest.raises(ValueError, match="same order"):
        fit(frame).gibbs(frame.iloc[:, ::-1])


def test_only_a_plainly_different_scale_gets_a_warning(digits):
    X = digits[0]
    with pytest.warns(UserWarning, match="0 to 16.*feature_range is 0 to 1"):
        fit(X / 16).transform(X)
    with pytest.warns(UserWarning, match="0 to 1,.*feature_range is 0 to 16"):
        fit(X).transform(X / 16)
    normal = np.random.default_rng(0).normal(size=(500, 8))
    with warnings.catch_warnings(action="error"):
        fit(normal[:30]).transform(normal[30:])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_clipping_does_not_make_a_wild_row_look_typical(form, bits):
    model, rows = fit(bits), np.tile(bits[0], (4, 1))
    rows[:, 3] = [1, 2, 10, 1000]
    assert_allclose(model.transform(form(rows)), model.transform(rows[[0] * 4]))
    assert (np.diff(model.score_samples(form(rows))) < -5).all()


def test_weights_count_rows_and_zero_weights_hide_them(RBM, bits):
    counts = np.random.default_rng(0).integers(0, 4, 600)
    X = np.where(counts[:, None] > 0, bits[:600], 99)
    assert_array_equal(
        fit(X, RBM, counts).components_, fit(X.repeat(counts, axis=0), RBM).components_
    )


def test_a_dominant_row_is_drawn_in_proportion(bits):
    weights = np.r_[0.72 / 0.28 * 1796, np.ones(1796)]
    model = fit(bits, sample_weight=weights, n_iter="auto")
    assert_allclose(
        model.sample(5000).mean(axis=0), np.average(bits, axis=0, weights=weights), atol=0.04
    )


def test_weights_that_are_proportions_do_not_erase_the_model(bits):
    assert_allclose(
        fit(bits, sample_weight=np.full(1797, 1 / 1797)).score(bits),
        fit(bits).score(bits),
        rtol=0.01,
    )


BAD = [
    ({"X": [[0, np.inf]]}, "infinity"),
    ({"X": sparse.csr_array([[0, -np.inf]])}, "infinity"),
    ({"X": [["a", "b"]]}, "string"),
    ({"X": pd.DataFrame([[1, "yes"]])}, "yes"),
    ({"X": np.empty((0, 2))}, "0 sample"),
    ({"X": np.ones(2)}, "2D array"),
    ({"sample_weight": [1, -1]}, "negative"),
    ({"sample_weight": [0, 0]}, "all zero"),
    ({"sample_weight": [1, np.nan]}, "NaN"),
    ({"sample_weight": [1]}, "shape"),
]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("arguments", "cause"), BAD)
def test_bad_input_names_its_cause_and_leaves_the_model_whole(method, arguments, cause):
    model = fit(np.eye(2), visible="binary")
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(**{"X": np.eye(2)} | arguments)
    assert pickle.dumps(model) == before


def test_every_parameter_is_checked(RBM):
    for name in RBM().get_params():
        for value in -1, np.nan, object():
            with pytest.raises(ValueError, match=name):
                RBM(**{name: value}).fit(np.eye(2))


def test_l1_ratio_may_be_0_or_1_but_no_more():
    assert [IPQNRBM(2, l1_ratio=r, n_iter=2).fit(np.eye(2)).l1_ratio_ for r in (0, 1)] == [0, 1]
    with pytest.raises(ValueError, match=r"l1_ratio.* a float in \[0, 1\]"):
        IPQNRBM(l1_ratio=1.1).fit(np.eye(2))


@pytest.mark.parametrize("visible", KINDS)
@pytest.mark.parametrize(
    "X", [[[0, 1, 1]], [[0], [1]], np.zeros((5, 3)), np.full((5, 3), 7), np.full((2, 2), np.nan)]
)
def test_degenerate_data_fits_to_finite_weights(RBM, visible, X):
    model = RBM(9, visible=visible, random_state=0).fit(X)
    assert np.isfinite(model.components_).all()
    assert np.isfinite(model.score(X))


@pytest.mark.filterwarnings("ignore:X runs from")
@pytest.mark.parametrize("visible", KINDS)
@given(
    X=arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=6),
        elements=st.floats(-1e6, 1e6) | st.just(np.nan),
    ),
    n_components=st.sampled_from([1, 4, 14]),
)
def test_any_small_table_gives_probabilities_and_finite_scores(visible, X, n_components):
    model = fit(X, visible=visible, n_components=n_components, n_iter=20)
    H = model.transform(X)
    assert ((H >= 0) & (H <= 1)).all()
    assert np.isfinite(model.score_samples(X)).all()
    assert_array_equal(model.impute(X)[~np.isnan(X)], X[~np.isnan(X)])
