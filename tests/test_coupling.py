"""States, products and independent distributions of every layer, against unpacked arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skipqn import IPQNRBM
from skipqn._arrays.bases import Bases
from skipqn._model.independent import Independent
from skipqn._model.numeric import Numeric

from . import brute

kinds = pytest.mark.parametrize("kind", brute.LAYERS)
seeds = given(seed=st.integers(0, 10**6))


@kinds
@seeds
def test_the_outer_product_is_the_adjoint_of_the_fields(kind, seed):
    model, V, _ = brute.random_model(kind, seed=seed)
    rng = np.random.default_rng(seed)
    v, h, weights = V[rng.integers(len(V), size=9)], rng.random((9, 3)), rng.random(9)
    outer = model.coupling.outer(v, h, weights)
    assert_allclose(outer, weights @ brute.statistics(model, v, h, paired=True), atol=1e-12)
    energies = np.vecdot(model.hidden_field(v), h) + model.visible_term(v)
    assert_allclose(outer @ model.theta, weights @ energies)


@kinds
@seeds
def test_independent_units_have_the_mean_that_they_were_given(kind, seed):
    model, V, log_measure = brute.random_model(kind, seed=seed, scale=0.4)
    means = model.visible_mean(brute.states(3))
    alone = Independent.with_mean(model.visible, means)
    log_p = alone.log_p_of_each(V) + log_measure
    assert_allclose(logsumexp(log_p, axis=0), 0, atol=1e-6)
    assert_allclose(np.exp(log_p).T @ brute.unpacked(model.visible, V), means, atol=1e-5)
    assert_allclose(alone.log_p(V[:8]) + log_measure, np.diag(log_p[:8]))


def test_codes_are_unpacked_even_where_every_number_has_one_level():
    layer = Numeric([np.ones((1, 1))] * 3)
    states = layer.statistic(np.zeros((2, 3)))
    assert_allclose(layer.unpacked(states), 1)
    assert_allclose(layer.sums(states, np.ones(2)), 2)


def test_features_between_two_levels_are_interpolated():
    states = Numeric(brute.BASES).interpolated(np.array([[1.25, 2.0]]))
    first = 0.75 * brute.BASES[0][1] + 0.25 * brute.BASES[0][2]
    assert_allclose(states[0], [*first, *brute.BASES[1][2], 2, 7])


def test_a_fit_of_numbers_never_holds_the_levels_of_a_batch(monkeypatch):
    X, sizes, expand = brute.clustered("numeric", 1000)[0], [], Bases.expand

    def counted(self, x):
        sizes.append(len(x))
        return expand(self, x)

    monkeypatch.setattr(Bases, "expand", counted)
    IPQNRBM(64, n_iter=2, batch_size=100).fit(X)
    assert set(sizes) == {1}  # the prior's pseudo-row
