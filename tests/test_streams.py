"""`partial_fit` in any order and any chunks, and warm starts on other data."""

import copy
import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils import _safe_indexing as take

from skipqn import IPQNRBM
from skipqn._tables import reservoir
from skipqn._tables.cells.source import Source

from .brute import LAYERS, clustered

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rbm(kind="mixed", n_components=4, **options):
    visible = "auto" if kind == "mixed" else kind
    return IPQNRBM(n_components, visible=visible, random_state=0, **options)


def feed(model, X, chunks, weights=None):
    for rows in chunks:
        model.partial_fit(take(X, rows), sample_weight=None if weights is None else weights[rows])
    return model


def reopened(model):
    return pickle.loads(pickle.dumps(model))


def assert_as_good(model, reference, X, loss=0.03):
    expected = reference.score(X)
    assert model.score(X) > expected - loss * abs(expected)


@functools.cache
def fitted(kind, n_components):
    return rbm(kind, n_components, n_iter=4, batch_size=60).fit(clustered(kind, 3000)[0])


def assert_as_good_as_fit(model, kind, loss=0.03):
    """Compare, on new rows, with a fit that draws 12,000 rows."""
    assert_as_good(model, fitted(kind, model.n_components), clustered(kind, 1000, seed=1)[0], loss)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("is_sorted", [False, True], ids=["shuffled", "sorted"])
def test_uneven_chunks_come_within_3_percent_of_fit(kind, is_sorted):
    X, cluster = clustered(kind, 3000)
    order = np.argsort(cluster, kind="stable") if is_sorted else np.arange(3000)
    chunks = np.split(order, [1, 3, 40, 700, 701, 1400, 1450, 2300, 2999])
    model = feed(rbm(kind), X, chunks * 2)
    assert_as_good_as_fit(model, kind)


@pytest.mark.parametrize(("kind", "n_components"), [(kind, 4) for kind in LAYERS] + [("mixed", 12)])
def test_one_sorted_pass_learns_its_first_rows_and_its_last(kind, n_components):
    X, cluster = clustered(kind, 6000)
    model = feed(rbm(kind, n_components), X, np.split(np.argsort(cluster, kind="stable"), 15))
    assert_as_good_as_fit(model, kind)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_stream_may_be_saved_and_reopened_between_its_chunks(kind):
    X, model = clustered(kind, 6000)[0], rbm(kind)
    for rows in np.split(np.arange(6000), [1, 30, *range(400, 6000, 400)]):
        model = reopened(model.partial_fit(take(X, rows)))
    assert_as_good_as_fit(model, kind, loss=0.08)


def test_a_stream_that_is_reopened_after_each_chunk_goes_on_learning(bits):
    model, whole = rbm("binary", 32), rbm("binary", 32, n_iter=1).fit(bits[:1500])
    for rows in np.split(np.arange(1500), 15):
        model = reopened(feed(model, bits, [rows]))
    assert_as_good(model, whole, bits[1500:], 0.05)


def test_a_last_chunk_unlike_all_others_gets_more_steps(bits):
    def steps(last):
        model = feed(rbm("binary", 8), bits, np.split(np.arange(1200), 6))
        return np.diff(model.partial_fit(last).history_["n_steps"][-2:])[0]

    assert steps(1 - bits[1200:1400]) > 5 * steps(bits[1200:1400])


def test_replayed_gaussian_columns_keep_their_grid_and_their_constants(bits):
    X, model = bits[:200], rbm("gaussian")
    for _ in range(4):
        model = reopened(model.partial_fit(np.tile(X, (2, 1)))).partial_fit(np.tile(X, (9, 1)))
    is_constant = X.std(axis=0) == 0
    assert (model.components_[:, is_constant] == 0).all()
    assert model.precision_[is_constant].max() <= 1000
    assert_array_equal(model._encoding.encoders[0].spacing, ~is_constant)


def test_a_stream_longer_than_its_reservoir_stays_bounded_and_remembers(monkeypatch):
    monkeypatch.setattr(reservoir, "_MAX_ROWS", 600)
    (X, cluster), model = clustered("mixed", 8000), rbm()
    for rows in np.split(np.argsort(cluster, kind="stable"), 20):
        assert len(model.partial_fit(X.iloc[rows])._stream.reservoir) <= 600
    assert_as_good_as_fit(model, "mixed")
    assert_allclose(model.sample(4000)["town"].value_counts(normalize=True), [0.25] * 4, atol=0.08)


def test_the_reservoir_keeps_each_kind_of_rows_weight(monkeypatch):
    monkeypatch.setattr(reservoir, "_MAX_ROWS", 2000)
    rng, kept, totals = np.random.default_rng(0), reservoir.Reservoir(), []
    for kind, (size, scale) in enumerate([(5000, 1), (30, 200), (9000, 0.5), (700, 6)]):
        weights = scale * rng.exponential(size=size)
        totals.append(weights.sum())
        for part in np.array_split(weights, 3):
            kept = kept.added(Source(np.full((len(part), 1), kind)), part, rng)
    for rows, weights in kept.everything(), kept.draw(5000, rng):
        shares = np.bincount(rows.matrix[:, 0], weights) / weights.sum()
        assert_allclose(shares, totals / np.sum(totals), rtol=0.12)


def test_late_labels_and_values_and_columns_that_start_constant_or_empty():
    X, test = (clustered("mixed", n, seed)[0] for n, seed in [(4000, 0), (1000, 1)])
    is_early = (X["town"] == "Ayr") & (X["visits"] == 1)
    X.loc[is_early, ["spend", "member"]] = np.nan, True
    model = feed(
        rbm(), X, [np.flatnonzero(is_early), *np.array_split(np.flatnonzero(~is_early), 9)]
    )
    whole = rbm(n_iter=2).fit(X)
    assert model.visible_types_ == whole.visible_types_
    assert model.sample(5).dtypes.equals(X.dtypes)
    assert_as_good(model, whole, test)


@pytest.mark.parametrize("kind", ["binary", "gaussian", "numeric"])
def test_a_column_may_wake_up_late(kind):
    X = clustered(kind, 6000)[0]
    X[:3000, 0] = 0
    model = feed(rbm(kind), X, np.split(np.arange(6000), 12))
    assert_allclose(model.sample(4000)[:, 0].std(), X[:, 0].std(), rtol=0.2)


@pytest.mark.parametrize("kind", ["binary", "gaussian", "numeric"])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_stray_late_cell_leaves_the_model_as_it_was(kind, start):
    X = clustered(kind, 3000)[0]
    model = getattr(rbm(kind, n_iter=4), start)(X)
    clean, stray = copy.deepcopy(model), X.copy()
    stray[7, 1] = 1e6
    for rows in slice(100), slice(100, None), slice(100, None):  # the last ones bring a review
        model.partial_fit(stray[rows])
        assert_as_good(model, clean.partial_fit(X[rows]), X)


def test_repeated_passes_do_not_overfit(bits):
    X, test = bits[:300:2], bits[1:300:2]
    model = feed(rbm("binary", 16), X, [np.arange(150)] * 150)
    assert_as_good(model, rbm("binary", 16).fit(X), test)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_one_more_row_keeps_the_prior(start, bits):
    model = getattr(rbm("binary", n_iter=3), start)(bits)
    assert_allclose(model.alpha_, model.partial_fit(bits[:1]).alpha_, rtol=0.02)


@pytest.mark.parametrize("reopens", [False, True])
def test_fractional_weights_keep_their_ratio_between_chunks(reopens):
    X = np.repeat([[0.0] * 3, [1.0] * 3] * 40, 10, axis=0)
    model = rbm("binary", 2)
    for part in np.split(X, 80):
        model.partial_fit(part, sample_weight=2e-4 if part[0, 0] else 8e-4)
        model = reopened(model) if reopens else model
    assert_allclose(model.sample(4000).mean(), 0.2, atol=0.05)


@pytest.mark.parametrize("scale", [1e-300, 1e-4, 1e30, 1e308])
@pytest.mark.parametrize("kind", ["binary", "mixed"])
def test_a_streams_weights_may_have_any_scale(kind, scale):
    X, weights = clustered(kind, 2000)[0], np.random.default_rng(0).uniform(0.2, 1, 2000)
    model = feed(rbm(kind), X, np.split(np.arange(2000), 4) * 2, scale * weights)
    assert_as_good_as_fit(model, kind)


@pytest.mark.parametrize("kind", ["binary", "mixed"])
def test_chunks_may_differ_in_weight_by_more_than_a_float_can_hold(kind):
    (X, cluster), model = clustered(kind, 1200), rbm(kind)
    for which, weight in (0, 1e-300), (1, 1.0), (2, 1e308), (3, 1e-300), (2, 1e308):
        model.partial_fit(X[cluster == which], sample_weight=weight)
    means = np.bincount(cluster, model.score_samples(X)) / np.bincount(cluster)
    assert np.isfinite(means).all()
    assert means[2] > np.delete(means, 2).max() + 3


def test_one_row_may_outweigh_all_others():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({name: COLUMNS[name](rng, 6) for name in ("real", "text")})
    assert np.isfinite(rbm(n_components=3).partial_fit(X, sample_weight=[1] * 5 + [1e12]).score(X))


def test_a_chunk_of_negligible_weight_teaches_nothing(monkeypatch):
    monkeypatch.setattr(reservoir, "_MAX_ROWS", 1000)
    X = clustered("binary", 3000)[0]
    X[:, 0] = 0
    model, other = rbm("binary").partial_fit(X), np.c_[np.ones(3000), X[:, 1:]]
    assert model.partial_fit(other, sample_weight=1e-300).sample(5000)[:, 0].mean() < 0.003


@pytest.mark.parametrize("kind", ["gaussian", "numeric"])
@pytest.mark.parametrize(("scale", "shift"), [(1000, -5e4), (0.001, 0), (1.5, 0)])
def test_a_warm_start_takes_the_new_datas_scale(kind, scale, shift):
    X = clustered(kind, 800)[0]
    model = rbm(kind, n_iter=40, warm_start=True).fit(scale * X + shift).fit(X)
    assert_as_good(model, rbm(kind, n_iter=40).fit(X), X)


@pytest.mark.parametrize("kind", ["gaussian", "numeric"])
def test_a_saved_stream_holds_no_rows(kind):
    X = clustered(kind, 4000)[0]
    model = rbm(kind).partial_fit(X[:1000])
    size, saved = len(pickle.dumps(model)), pickle.dumps(model.partial_fit(X[1000:]))
    assert len(saved) < 1.5 * size
    for dtype in np.float32, np.float64:  # a numeric column's levels end at a few real values
        assert np.mean([cell.tobytes() in saved for cell in X[:, 0].astype(dtype)]) < 0.04
        assert not any(row.tobytes() in saved for row in X.astype(dtype))


def test_a_stream_does_not_depend_on_buffers_that_the_caller_reuses():
    X, buffer, weights = clustered("gaussian", 600)[0], np.empty((200, 6)), np.empty(200)
    model, twin = rbm("gaussian"), rbm("gaussian")
    for part in np.split(X, 3):
        buffer[:], weights[:] = part, 1
        model.partial_fit(buffer, sample_weight=weights)
        buffer[:], weights[:] = np.nan, 0
        twin.partial_fit(part)
    assert_array_equal(model.components_, twin.components_)


def test_sparse_and_dense_chunks_may_alternate():
    X, model = clustered("binary", 900)[0], rbm()
    for form, part in zip(
        [sparse.csr_array, np.array, sparse.coo_matrix], np.split(X, 3), strict=True
    ):
        model.partial_fit(form(part))
    assert_allclose(model.score(X), feed(rbm(), X, np.split(np.arange(900), 3)).score(X), rtol=0.01)


@pytest.mark.parametrize("reader", ["pyarrow", "pandas", "dask"])
def test_a_parquet_file_trains_a_batch_at_a_time(reader, tmp_path):
    parquet, path = pytest.importorskip("pyarrow.parquet"), tmp_path / "rows.parquet"
    X, model = clustered("mixed", 3000)[0].sort_values("town", ignore_index=True), rbm()
    X.to_parquet(path, row_group_size=500)
    if reader == "dask":
        frame = pytest.importorskip("dask.dataframe").read_parquet(path, split_row_groups=True)
        batches = [part.compute(scheduler="synchronous") for part in frame.partitions]
    else:
        batches = list(parquet.ParquetFile(path).iter_batches(500))
    assert len(batches) == 6
    for batch in batches:
        model.partial_fit(batch.to_pandas() if reader == "pandas" else batch)
    assert_as_good_as_fit(model, "mixed")


COLUMNS = {
    "real": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-6, 7),
    "single": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "count": lambda rng, n: np.sort(rng.poisson(1.0, n)),
    "flag": lambda rng, n: np.sort(rng.random(n) < 0.3),
    "text": lambda rng, n: np.sort(rng.choice(list("abcde"), n)),
    "holed text": lambda rng, n: pd.array(
        [None] * (n // 2) + list(rng.choice(list("xyz"), n - n // 2)), "str"
    ),
    "category": lambda rng, n: pd.Categorical(rng.choice(list("pq"), n), list("rqp")),
    "nullable": lambda rng, n: pd.Series(rng.integers(9, size=n), dtype="Int64").mask(
        rng.random(n) < 0.4
    ),
    "holed": lambda rng, n: np.where(np.arange(n) < n // 2, np.nan, rng.random(n)),
    "constant": lambda rng, n: np.full(n, 7.5),
    "date": lambda rng, n: np.datetime64("2020-01-01", "s") + 86400 * rng.integers(400, size=n),
}


@given(
    st.lists(st.sampled_from(list(COLUMNS)), max_size=4),
    st.lists(st.sampled_from([1, 2, 5, 40, 700]), min_size=2, max_size=4),
    st.lists(st.sampled_from([1.0, 0.3, 1e-3]), min_size=4, max_size=4),
    st.sampled_from([1.0, 50.0, 1e-300, 1e308]),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_frame_chunks_and_weights_give_a_usable_model(
    kinds, sizes, scales, unit, reopens, seed
):
    rng, n, model = np.random.default_rng(seed), sum(sizes), rbm(n_components=3)
    X = pd.DataFrame({f"c{i}": COLUMNS[k](rng, n) for i, k in enumerate(["real", "text", *kinds])})
    for rows, scale in zip(np.split(np.arange(n), np.cumsum(sizes)[:-1]), scales, strict=False):
        model.partial_fit(X.iloc[rows], sample_weight=unit * scale * rng.uniform(0.5, 1, len(rows)))
        model = reopened(model) if reopens else model
    X = X.iloc[:: 1 + n // 40]
    assert np.isfinite(model.transform(X)).all()
    assert np.isfinite(model.score_samples(X)).all()
    assert model.impute(X).dtypes.equals(X.dtypes)
    assert model.sample(3).dtypes.equals(X.dtypes)


def test_a_stream_after_fit_follows_a_new_prior(bits):
    model = rbm("binary", 32, n_iter=1).fit(bits)
    assert model.l1_ratio_ > 0
    model.set_params(alpha=3.0, l1_ratio=0.0).partial_fit(bits[:100])
    assert (model.alpha_, model.l1_ratio_) == (3, 0)
