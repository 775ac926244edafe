"""Bases and codes against a dense block-diagonal matrix, in each array library."""

import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax

from skipqn._arrays.bases import Bases, code_sums, code_terms
from skipqn._arrays.namespace import Place, to_numpy
from skipqn._arrays.random import Random

from .brute import largest_z_score

SHAPES = st.lists(st.tuples(st.integers(1, 70), st.integers(1, 11)), min_size=1, max_size=7)


@pytest.fixture(scope="module", params=["float32", "float64", "strict", "torch"])
def place(request):
    if request.param == "torch":
        return Place.of(pytest.importorskip("torch").zeros(1))
    if request.param == "strict":
        return Place.of(array_api_strict.zeros(1, device=array_api_strict.Device("device1")))
    return Place.of(np.zeros(1, request.param))


@given(SHAPES, st.integers(1, 150), st.booleans(), st.integers(0, 2**16))
def test_bases_match_a_dense_matrix(place, shapes, n_rows, shares_bias, seed):
    rng = np.random.default_rng(seed)
    matrices = [rng.standard_normal(shape) for shape in shapes]
    bases, dense = Bases(matrices), block_diag(*matrices)
    n_levels, n_functions = dense.shape
    bounds = np.cumsum([0] + [len(matrix) for matrix in matrices])

    def check(result, expected):
        assert result.dtype == place.dtype and result.shape == expected.shape
        assert_allclose(to_numpy(result), expected, rtol=1e-4, atol=1e-4)

    x = rng.standard_normal((n_rows, n_functions + 2))
    field = place.array(x)[:, 1:-1]
    bias = rng.standard_normal((1 if shares_bias else n_rows, n_levels))
    check(bases.expand(field), x[:, 1:-1] @ dense.T)
    check(bases.contract(place.array(bias)), bias @ dense)
    parts = np.split(x[:, 1:-1] @ dense.T + bias, bounds[1:-1], axis=1)
    expected = np.column_stack([logsumexp(part, axis=1) for part in parts])
    check(bases.log_sums(field, place.array(bias)), expected)

    codes = rng.integers(bounds[:-1], bounds[1:], (n_rows, len(shapes))) + 1
    codes[rng.random(codes.shape) < 0.2] = 0
    one_hot = np.eye(n_levels + 1)[codes].sum(axis=1)[:, 1:]
    weights, table = rng.standard_normal(n_rows), rng.standard_normal((3, n_levels))
    check(bases.rows(place.array(codes)), one_hot @ dense)
    check(code_sums(place.array(codes), place.array(weights), n_levels), weights @ one_hot)
    check(code_terms(place.array(codes), place.array(table)), one_hot @ table.T)

    drawn = bases.draw(field, place.array(bias), Random(place, seed))
    codes = to_numpy(drawn)[:, n_functions:].astype(int)
    assert ((bounds[:-1] < codes) & (codes <= bounds[1:])).all()
    check(drawn[:, :n_functions], dense[codes - 1].sum(axis=1))


@pytest.mark.parametrize("n_biases", [1, 40_000])
def test_levels_are_drawn_with_their_odds_and_independently(place, n_biases):
    rng = np.random.default_rng(0)
    matrices = [rng.standard_normal(shape) / 2 for shape in [(5, 2), (2, 1), (7, 5)]]
    field, bias = rng.standard_normal(8), rng.standard_normal(14)
    bias[[0, 4, 9]] = -np.inf
    drawn = Bases(matrices).draw(
        place.array(np.tile(field, (40_000, 1))),
        place.array(np.tile(bias, (n_biases, 1))),
        Random(place, 0),
    )
    codes = to_numpy(drawn)[:, 8:].astype(int)
    one_hot = np.eye(14)[codes - 1].sum(axis=1)
    parts = np.split(block_diag(*matrices) @ field + bias, [5, 7])
    p = np.concatenate([softmax(part) for part in parts])
    assert_array_equal(one_hot[:, p == 0], 0)
    assert largest_z_score(one_hot[:, p > 0], p[p > 0], (p * (1 - p))[p > 0]) < 4
    assert np.abs(np.corrcoef(np.c_[codes[1:], codes[:-1]].T) - np.eye(6)).max() < 0.025
