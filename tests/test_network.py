"""The fine-tuned network's numerics, against slow and plain versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from skipqn._arrays.descent import AdamFactors, adam, thin
from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._jobs import ensemble
from skipqn._jobs.examples import Examples, distinct_rows
from skipqn._jobs.links import Numbers
from skipqn._jobs.network import Dropout, Network


def random_network(sizes, rng):
    weights = [rng.normal(size=shape) for shape in zip(sizes, sizes[1:], strict=False)]
    biases = [rng.normal(size=size) for size in sizes[1:]]
    shortcut = rng.normal(size=(sizes[0], sizes[-1]))
    return Network(weights, biases, shortcut, 0.3 * rng.normal(size=sizes[0]))


def outputs(network, X, dropout=None):
    return network.outputs(network.activations(X, dropout))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("sizes", [(4, 3, 1), (4, 5, 3, 2)])
def test_the_gradient_under_dropout_matches_finite_differences(sizes, form):
    rng = np.random.default_rng(0)
    network = random_network(sizes, rng)
    X = form(rng.normal(size=(20, 4)) * (rng.random((20, 4)) < 0.6))
    slopes = rng.normal(size=(20, sizes[-1]))

    def dropout():
        return Dropout(0.2, 0.3, Random(Place().double, 0))

    gradient = network.gradient(network.activations(X, dropout()), slopes, dropout())
    before = np.vdot(slopes, outputs(network, X, dropout()))
    for array, derivatives in zip(network.arrays, gradient.arrays, strict=True):
        for index in np.ndindex(array.shape):
            array[index] += 1e-7
            change = np.vdot(slopes, outputs(network, X, dropout())) - before
            array[index] -= 1e-7
            assert_allclose(derivatives[index], change / 1e-7, rtol=1e-4, atol=1e-4)


def test_a_linear_model_and_a_calibration_fold_into_a_network():
    rng = np.random.default_rng(0)
    network, linear = random_network((4, 3, 2), rng), random_network((4, 2), rng)
    linear.weights[0][:] = 0
    X = rng.normal(size=(10, 4))
    folded = network.plus_linear(linear).with_outputs(np.array([2, 3]), np.array([1, -1]))
    assert_allclose(
        outputs(folded, X), (outputs(network, X) + outputs(linear, X)) * [2, 3] + [1, -1]
    )


def test_adams_kernel_matches_its_plain_version():
    plain = np.random.default_rng(0).random((5, 7, 9))
    compiled = plain.astype(np.float32)
    for arrays in plain, compiled:
        adam(AdamFactors(0.1, 0.9, 0.2, 0.05, 0.3, 0.01), *arrays)
    assert_allclose(compiled, plain, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thinning_drops_its_share_anew_and_keeps_the_mean(dtype):
    first, second = np.ones((2, 200, 200), dtype)
    random = Random(Place(dtype=dtype), 0)
    thin(first, 0.25, random)
    thin(second, 0.25, random)
    assert_allclose([np.mean(first == 0), first.mean()], [0.25, 1], atol=0.012)
    assert_allclose(np.mean(first + second == 0), 0.25**2, atol=0.005)


@pytest.mark.parametrize("width", [3, 30])
def test_a_ridges_left_out_outputs_match_new_fits(width, monkeypatch):
    monkeypatch.setattr(ensemble, "_PENALTIES", np.array([1.0, 1e6]))
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(20, width)), rng.uniform(0.5, 2, 20)
    X[:, 0] *= 10
    y = X[:, :1] + rng.normal(size=(20, 1))
    examples = Examples(X, y, 0 * y, weights, Numbers.linear(np.full(1, np.nan)), X[:0])
    left_out = ensemble._ridge(X, examples, np.arange(20))[2]
    for row, others in enumerate(~np.eye(20, dtype=bool)):
        expected = Ridge(1.0).fit(X[others], y[others], weights[others]).predict(X[[row]])
        assert_allclose(left_out[row], expected.ravel(), atol=1e-8)


@given(st.integers(0, 2**32))
def test_distinct_rows_depend_on_neither_order_nor_container(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 1, 2, 1e18, np.nan], (40, 2))
    weights = rng.integers(1, 4, 40).astype(float)
    rows, counts = distinct_rows([X], weights)
    assert len(rows) == len(np.unique(np.nan_to_num(X, nan=-1), axis=0))
    repeated = rng.permutation(X.repeat(weights.astype(int), axis=0))
    again, totals = distinct_rows([sparse.csr_array(repeated)], np.ones(len(repeated)))
    assert_array_equal(repeated[again], X[rows])
    assert_array_equal(totals, counts)
