"""log Z and the scores of rows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from skipqn import IPQNRBM
from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._inference import scores
from skipqn._inference.analysis import Analysis
from skipqn._inference.chains.sampler import Sampler
from skipqn._inference.enumeration import Enumeration
from skipqn._inference.log_z.annealing import bridge
from skipqn._inference.log_z.partition import anneal_both_ways
from skipqn._model import rbm
from skipqn._model.binary import Binary

from . import brute

kinds = pytest.mark.parametrize("kind", brute.LAYERS)


def exact_log_z(model):
    return Analysis(model, None, 0).exact_log_z


@kinds
@given(seed=st.integers(0, 10**6), n_hidden=st.integers(1, 6))
def test_exact_log_z_matches_brute_force(kind, seed, n_hidden):
    model, V, log_measure = brute.random_model(kind, n_hidden, seed, scale=0.5)
    expected = logsumexp(brute.log_joint(model, V)) + log_measure
    assert_allclose(exact_log_z(model).value, expected, atol=1e-7)


@pytest.mark.parametrize("scale", [0.3, 3, 12, 100])
@pytest.mark.parametrize("shape", [(14, 53), (53, 14)])
def test_exact_log_z_by_matrix_products_never_overflows(scale, shape):
    rng = np.random.default_rng(0)
    W, a, b = scale * rng.normal(size=shape), rng.normal(size=shape[0]), rng.normal(size=shape[1])
    small, large, across = (a, b, W) if len(a) == 14 else (b, a, W.T)
    S = brute.states(14)
    expected = logsumexp(S @ small + np.logaddexp(0, S @ across + large).sum(axis=1))
    assert_allclose(
        exact_log_z(rbm.RBM.from_parts(Binary(len(a)), Binary(len(b)), W, a, b)).value,
        expected,
        rtol=1e-11,
    )


@pytest.mark.parametrize("kind", [*brute.KINDS, "numeric"])
def test_annealing_matches_exact_values_on_trained_models(kind, digits):
    X = {"binary": digits[0] > 8, "categorical": digits[0] // 6}.get(kind, digits[0])
    model = IPQNRBM(12, visible=kind, n_iter=30, random_state=0).fit(X[:, 16:48])
    exact, annealed = model.log_partition(), model.log_partition("ais")
    assert (*exact, annealed.method) == (float(exact), 0, "exact", "ais")
    assert abs(annealed.value - exact.value) < min(0.3, 4 * annealed.standard_error + 0.02)


@pytest.mark.parametrize("excess", [-1.0, 2.0, 9.0])
@pytest.mark.parametrize("is_all_on", [True, False])
def test_annealing_accounts_for_a_planted_mode_far_from_the_data(bits, excess, is_all_on):
    trained = IPQNRBM(11, n_iter=30, random_state=0).fit(bits)
    W, a, b = brute.weights(trained)
    pattern = np.ones(64) if is_all_on else (bits.mean(axis=0) < 0.3).astype(float)
    extra = 9 * (2 * pattern - 1)
    log_mode = brute.planted(W, a + extra, b).log_partition().value
    bias = trained.log_partition().value + excess - log_mode
    model = brute.planted(np.vstack([W, extra]), a, np.r_[b, bias], bits)
    brute.set_chains(model, np.pad(trained._hidden_states, [(0, 0), (0, 1)]))
    assert_allclose(
        model.log_partition().value - trained.log_partition().value, np.logaddexp(0, excess)
    )
    assert abs(model.log_partition("ais").value - model.log_partition().value) < 0.25


def test_annealing_with_flips_of_hidden_units_matches_the_exact_value(bits):
    model = IPQNRBM(5, random_state=0).fit(bits)
    regions = replace(model._own_analysis().regions, sampler=Sampler(n_flips=2))
    annealed = anneal_both_ways(regions, 256, 200, Random(Place(), 0))
    assert abs(annealed.value - model.log_partition().value) < 0.1


def test_directions_that_disagree_give_the_larger_log_z_and_a_wide_error(bits):
    model = IPQNRBM(30, alpha=0.01, random_state=0).fit(bits)
    model.components_ = np.random.default_rng(0).normal(0, 3, (300, 64))
    model.intercept_hidden_, model.intercept_visible_ = (
        -model.components_.sum(1) / 2,
        -model.components_.sum(0) / 2,
    )
    log_z = anneal_both_ways(model._own_analysis().regions, 128, 1, Random(Place(), 0))
    assert log_z.value == max(log_z.forward, log_z.reverse)
    assert log_z.standard_error >= abs(log_z.forward - log_z.reverse) / 2 > 0.2


def test_bridge_recovers_a_known_ratio_within_its_error():
    rng, z_scores = np.random.default_rng(0), []
    for _ in range(200):  # Crooks's relation fixes these means for normal log-weights
        value, error = bridge(rng.normal(5 - 2, 2, 48), rng.normal(-5 - 2, 2, 48))
        z_scores.append((value - 5) / error)
    assert abs(np.mean(z_scores)) < 0.25
    assert 0.8 < np.std(z_scores) < 1.25


def test_annealing_is_repeatable():
    model, _, _ = brute.random_model("binary")
    first, second = (Analysis(model, np.zeros((5, 3)), 1).annealed_log_z() for _ in range(2))
    assert first == second


def test_exact_work_past_the_limit_is_refused_at_once(RBM, bits):
    with pytest.raises(ValueError, match=r"2\*\*20 states"):
        RBM(21, expectation="exact").fit(bits)
    with pytest.raises(ValueError, match=r"limited to 2\*\*27"):
        RBM(20, expectation="exact").fit(np.tile(bits, 5))
    with pytest.raises(ValueError, match=r"2\*\*20 states"):
        RBM(2000, n_iter=1).fit(bits[:50]).log_partition("exact")


def test_scores_are_normalised_and_match_brute_force(RBM, bits):
    model = RBM(5, n_iter=20, random_state=0).fit(bits[:, 18:26])
    V = brute.states(8)
    assert_allclose(model.score_samples(V), brute.log_likelihood(V, *brute.weights(model)))
    assert_allclose(model.score_samples(V), -model.free_energy(V) - model.log_partition().value)
    assert_allclose(
        model.score(V[:2], sample_weight=[1, 3]), model.score_samples(V[:2]) @ [0.25, 0.75]
    )


def test_log_z_is_computed_once_for_each_set_of_weights(bits, monkeypatch):
    model, calls, table = IPQNRBM(12, n_iter=2).fit(bits), [], Enumeration.log_table
    monkeypatch.setattr(Enumeration, "log_table", lambda *a: calls.append(1) or table(*a))
    model.transform(bits), model.free_energy(bits)
    assert not calls
    first = model.score(bits)
    assert model.score(bits) == first
    assert len(calls) == 1
    model.components_ *= 2
    assert_allclose(model.score_samples(bits), brute.log_likelihood(bits, *brute.weights(model)))
    assert len(calls) == 2
    model.partial_fit(bits)
    calls.clear()
    model.score(bits)
    assert len(calls) == 1


def test_a_rows_score_depends_on_neither_other_rows_nor_the_call(bits):
    model = IPQNRBM(30, n_iter=5, random_state=0).fit(bits)
    X = np.vstack([np.tile(bits[0], (50, 1)), bits[1:9]])
    X[-1, :9] = np.nan
    together = model.score_samples(X)
    assert_allclose(together[:50], together[0], rtol=1e-12)
    assert_allclose(
        [model.score_samples(row[None])[0] for row in X[49:]], together[49:], rtol=1e-12
    )
    assert_array_equal(model.score_samples(X), together)


def test_grey_rows_score_as_their_binary_draws_do(digits):
    X = digits[0] / 16
    model = IPQNRBM(12, random_state=0).fit(X)
    draws = np.random.default_rng(0).random((20, *X.shape)) < X
    expected = model.score(draws.reshape(-1, 64))
    assert abs(model.score(X) - expected) < 0.15
    assert -model.free_energy(X).mean() - model.log_partition().value < expected - 0.3


@kinds
def test_pseudo_likelihood_matches_brute_force(kind):
    model, V, log_measure = brute.random_model(kind)
    log_p, n = logsumexp(brute.log_joint(model, V), axis=1), model.visible.n_units
    row, expected = np.argmin(np.abs(V - 1).sum(axis=1)), 0
    for unit in np.eye(n):
        rest = model.visible.per_entry(unit[None])[0] == 0
        expected += (
            log_p[row]
            - logsumexp(log_p[(V[:, rest] == V[row, rest]).all(axis=1)])
            - log_measure / n
        )
    assert_allclose(
        scores.cell_scores(model, brute.unpacked(model.visible, V[[row]]), range(n))[0].sum(),
        expected,
        atol=1e-6,
    )
