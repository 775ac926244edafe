"""The compiled primitives against plain NumPy, on any number of threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax
from threadpoolctl import threadpool_info, threadpool_limits

from skipqn import IPQNRBM
from skipqn._arrays import bits, products, threads
from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._arrays.segments import Segments

from .brute import largest_z_score

SEEDS = st.integers(0, 2**16)


@pytest.fixture(autouse=True, scope="module", params=[1, 3])
def n_threads(request):
    """Share out even the smallest job, and pack even the smallest product."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_LEAST_PART", 1e-6)
        patch.setattr(threads, "_blas_threads", lambda: request.param)
        patch.setattr(products, "_MIN_WORK", 0)
        yield request.param


@given(st.integers(8, 700), st.integers(1, 200), st.integers(8, 300), SEEDS)
def test_products_with_bits_match_dense_ones(n_rows, size, width, seed):
    rng = np.random.default_rng(seed)
    x = (rng.random((n_rows, size + 3)) < rng.beta(0.3, 0.3, size + 3)).astype(np.float32)
    assert products._packed(x, size, width) is not None
    W, offset, y = (
        rng.standard_normal(s, np.float32) for s in ((size, width), width, (n_rows, width))
    )
    expected, weights = x[:, :size].astype(float) @ W + offset, rng.random(n_rows, np.float32)
    for matrix in W, np.asfortranarray(W):
        assert_allclose(products.Factor(matrix).times(x, offset), expected, atol=1e-3)
    expected = x[:, :size].T.astype(float) @ (weights[:, None] * y)
    assert_allclose(products.weighted_product(x, weights, y, size), expected, atol=2e-3)
    if size >= 8:
        bits_last = products.weighted_product(y, weights, x[:, :size].copy(), width - 1)
        assert_allclose(bits_last, expected.T[:-1], atol=2e-3)
    rows, others = rng.integers(n_rows, size=20), rng.integers(size, size=(20, 3))
    pairs = products.paired_products(y, rows, W, others)
    assert_allclose(pairs, (y @ W.T)[rows[:, None], others], atol=1e-3)


@pytest.mark.parametrize("stray", [0.5, -1, np.nan])
def test_one_cell_that_is_no_bit_is_multiplied_as_it_is(stray):
    x, W = np.eye(40, 70, dtype=np.float32), np.ones((70, 16), np.float32)
    x[-1, -1] = stray
    assert_array_equal(products.Factor(W).times(x), x @ W)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=9), st.integers(1, 150), SEEDS)
def test_segments_match_scipy(lengths, n_rows, seed):
    rng, segments = np.random.default_rng(seed), Segments(np.array(lengths))
    x = rng.standard_normal((n_rows, sum(lengths)), np.float32) * np.float32(
        10 ** rng.uniform(-1, 2)
    )
    parts = np.split(x.astype(float), np.cumsum(lengths)[:-1], axis=1)
    assert_allclose(segments.softmax(x), np.hstack([softmax(p, axis=1) for p in parts]), atol=1e-5)
    expected = np.column_stack([logsumexp(p, axis=1) for p in parts])
    assert_allclose(segments.logsumexp(x), expected, rtol=1e-5, atol=1e-5)
    assert_allclose(bits.bit_means(x), expit(x.astype(float)), 1e-5, 1e-17)
    assert_allclose(bits.softplus_sums(x), np.logaddexp(0, x.astype(float)).sum(1), 1e-4, 1e-4)


def test_draws_have_their_odds_and_are_independent():
    field, random = (
        np.tile(np.linspace(-5, 5, 9, dtype=np.float32), (100_000, 1)),
        Random(Place(), 0),
    )
    drawn, p = bits.draw_bits(field, random), expit(field[0])
    assert largest_z_score(drawn, p, p * (1 - p)) < 4
    assert np.abs(np.corrcoef(np.c_[drawn[1:], drawn[:-1]].T) - np.eye(18)).max() < 0.02
    p = np.r_[softmax(field[0, :4]), softmax(field[0, 4:])]
    assert largest_z_score(Segments(np.array([4, 5])).draw(field, random), p, p * (1 - p)) < 4


@pytest.mark.parametrize("shape", [(50, 7), (7, 50)])
def test_a_shared_product_matches_a_plain_one(shape):
    rng = np.random.default_rng(0)
    x, y = rng.random((shape[0], 9)), rng.random((9, shape[1]))
    with threads.taking_blas_threads():
        assert_allclose(threads.matmul(x, y), x @ y)


def test_a_fit_on_threads_is_repeatable_and_gives_them_back(digits):
    with threadpool_limits(2):
        before = threadpool_info()
        first, second = (IPQNRBM(32, n_iter=1, random_state=0).fit(digits[0]) for _ in range(2))
        assert threadpool_info() == before
    assert_array_equal(first.components_, second.components_)
