"""The primitives against SciPy: compiled, on several threads, and in their plain versions."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax

from skipqn._arrays import bits, compiled, products, threads
from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._arrays.segments import Segments

from .brute import largest_z_score

SEEDS = st.integers(0, 2**16)


@pytest.fixture(scope="module", params=["one thread", "three threads", "plain"])
def version(request):
    """Share out even the smallest job, and pack even the smallest product."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_LEAST_PART", 1e-6)
        patch.setattr(threads, "_blas_threads", lambda: 3 if "three" in request.param else 1)
        patch.setattr(products, "_MIN_WORK", 0)
        patch.setattr(numba.config, "DISABLE_JIT", request.param == "plain")
        compiled.kernels.cache_clear()
        yield request.param
    compiled.kernels.cache_clear()


@given(st.integers(8, 700), st.integers(1, 200), st.integers(8, 300), SEEDS)
def test_products_with_bits_match_dense_ones(version, n_rows, size, width, seed):
    rng = np.random.default_rng(seed)
    x = (rng.random((n_rows, size + 3)) < rng.beta(0.3, 0.3, size + 3)).astype(np.float32)
    assert (products._packed(x, size, width) is None) == (version == "plain")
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
def test_one_cell_that_is_no_bit_is_multiplied_as_it_is(version, stray):
    x, W = np.eye(40, 70, dtype=np.float32), np.ones((70, 16), np.float32)
    x[-1, -1] = stray
    assert_array_equal(products.Factor(W).times(x), x @ W)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=9), st.integers(1, 150), SEEDS)
def test_segments_match_scipy(version, lengths, n_rows, seed):
    rng, segments = np.random.default_rng(seed), Segments(np.array(lengths))
    x = rng.standard_normal((n_rows, sum(lengths)), np.float32) * np.float32(
        10 ** rng.uniform(-1, 2)
    )
    parts = np.split(x.astype(float), np.cumsum(lengths)[:-1], axis=1)
    assert_allclose(segments.softmax(x), np.hstack([softmax(p, axis=1) for p in parts]), atol=1e-5)
    expected = np.column_stack([logsumexp(p, axis=1) for p in parts])
    assert_allclose(segments.logsumexp(x), expected, rtol=1e-5, atol=1e-5)
    assert_allclose(segments.sums(x), np.column_stack([p.sum(1) for p in parts]), 1e-4, 1e-3)
    assert_array_equal(segments.argmax(x), np.column_stack([p.argmax(1) for p in parts]))
    positions = rng.choice([np.nan, -1, 0, 1, 5, 89], (n_rows, len(lengths)))
    expected = np.hstack([positions[:, [k]] == np.arange(n) for k, n in enumerate(lengths)])
    assert_array_equal(segments.one_hot(positions), expected)
    assert_allclose(bits.bit_means(x), expit(x.astype(float)), 1e-5, 1e-17)
    assert_allclose(bits.softplus_sums(x), np.logaddexp(0, x.astype(float)).sum(1), 1e-4, 1e-4)


def test_draws_have_their_odds_and_are_independent(version):
    field, random = (
        np.tile(np.linspace(-5, 5, 9, dtype=np.float32), (100_000, 1)),
        Random(Place(), 0),
    )
    drawn, p = bits.draw_bits(field, random), expit(field[0])
    assert largest_z_score(drawn, p, p * (1 - p)) < 4
    assert np.abs(np.corrcoef(np.c_[drawn[1:], drawn[:-1]].T) - np.eye(18)).max() < 0.02
    p = np.r_[softmax(field[0, :4]), softmax(field[0, 4:])]
    assert largest_z_score(Segments(np.array([4, 5])).draw(field, random), p, p * (1 - p)) < 4


def test_infinite_fields_have_their_limits(version):
    inf = np.inf
    random = Random(Place(), 0)
    x = np.tile(np.float32([-inf, 0, -inf, 3, inf, -inf]), (500, 1))
    assert_allclose(bits.bit_means(x), expit(x), atol=1e-6)
    for drawn in bits.draw_bits(x, random), bits.flip_bits(x, np.float32(x < 0), 1.0, random):
        assert_array_equal(drawn[np.isinf(x)], x[np.isinf(x)] > 0)
    assert_allclose(bits.softplus_sums(x[:, :3]), np.log(2), 1e-6)
    assert_array_equal(bits.softplus_sums(x), inf)
    segments = Segments(np.array([3, 2, 1]))
    expected = np.tile([0, 1, 0, 0, 1, 1], (500, 1))
    assert_allclose(segments.softmax(x), expected, atol=1e-6)
    assert_array_equal(segments.draw(x, random), expected)
    assert_allclose(segments.logsumexp(x[:1]), [[0, inf, -inf]], atol=1e-6)


def test_a_nan_stays_one(version):
    x = np.float32([[np.nan, 0, 0, np.nan, 1]])
    segments = Segments(np.array([2, 2, 1]))
    assert_array_equal(np.isnan(bits.bit_means(x)), np.isnan(x))
    assert np.isnan(bits.softplus_sums(x))
    assert_array_equal(np.isnan(segments.logsumexp(x)), [[True, True, False]])


LAYOUTS = {
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "by columns": np.asfortranarray,
    "by columns, reversed": lambda x: np.flip(np.asfortranarray(np.flip(x))),
    "with gaps": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_of_an_array_changes_nothing(version, layout):
    rng = np.random.default_rng(0)
    x, W, weights = (rng.standard_normal(s, np.float32) for s in ((130, 20), (20, 30), 130))
    ones = np.float32(x > 0)
    segments = Segments(np.array([7, 13]))

    def results(arranged):
        random = Random(Place(), 0)
        yield bits.bit_means(arranged(x))
        yield bits.draw_bits(arranged(x), random)
        yield segments.draw(arranged(x), random)
        yield products.Factor(arranged(W)).times(ones, arranged(W[0]))
        yield products.Factor(W).times(arranged(ones))
        yield products.weighted_product(ones, arranged(weights), arranged(x), 18)
        yield products.weighted_product(arranged(x), weights, ones, 18)

    for result, expected in zip(results(layout), results(np.array), strict=True):
        assert_allclose(result, expected, atol=1e-4)


@pytest.fixture
def copy(tmp_path):
    """A copy of the primitives as a package of their own, with no cache yet."""
    source = Path(bits.__file__).parent
    return shutil.copytree(source, tmp_path / "copied", ignore=shutil.ignore_patterns("__py*"))


def run_a_kernel(copy, first="pass", **variables):
    """Return the sigmoid of -1 from a new process, and the number of kernels that it loaded."""
    code = f"""
        {first}
        import numpy as np
        from copied import bits, compiled
        print(bits.bit_means(np.float32([[-1]])).item())
        print(len(compiled.kernels().bit_means.stats.cache_hits) if compiled.kernels() else 0)
    """
    env = os.environ | {"NUMBA_CACHE_DIR": str(copy.parent / "cache")} | variables
    command = [sys.executable, "-B", "-c", textwrap.dedent(code)]
    printed = subprocess.check_output(command, cwd=copy.parent, env=env).split()
    return round(float(printed[0]), 3), int(printed[1])


def test_the_cache_is_used_mends_itself_and_sees_a_change_in_another_file(copy):
    assert run_a_kernel(copy) == (0.269, 0)
    for path in copy.parent.glob("cache/*/*"):
        path.write_bytes(b"damaged")
    assert run_a_kernel(copy) == (0.269, 0)
    assert run_a_kernel(copy) == (0.269, 1)
    helpers = copy / "kernels" / "elementary.py"
    source = helpers.read_text(encoding="utf-8")
    helpers.write_text(source.replace("f32(-40)", "f32(0)"), encoding="utf-8")
    assert run_a_kernel(copy) == (0.5, 0)


def test_a_full_disk_is_harmless(copy):
    pytest.importorskip("resource")
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert run_a_kernel(copy, no_room) == (0.269, 0)


def test_the_compiler_can_be_turned_off(copy):
    assert run_a_kernel(copy, NUMBA_DISABLE_JIT="1") == (0.269, 0)
