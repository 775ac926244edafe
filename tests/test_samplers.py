"""Every sampler must leave the exact distribution unchanged."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._inference.analysis import Analysis
from skipqn._inference.chains.jumps import jump
from skipqn._inference.chains.sampler import Chains, Sampler
from skipqn._model.binary import Binary

from . import brute

kinds = pytest.mark.parametrize("kind", brute.LAYERS)
LIMIT = 4.5  # standard errors, for the worst of some 40 statistics


def exact_chains(model, V, size, seed):
    log_p = brute.log_joint(model, V)
    cells = np.random.default_rng(seed).choice(
        log_p.size, size, p=np.exp(log_p - logsumexp(log_p)).ravel()
    )
    v, h = np.unravel_index(cells, log_p.shape)
    return Chains(V[v], brute.states(model.hidden.size)[h])


def drift(model, V, v, h=None):
    mean, covariance = brute.moments(brute.log_joint(model, V), brute.statistics(model, V))
    h = model.hidden_mean(v) if h is None else h
    T = brute.statistics(model, v.astype(float), h.astype(float), paired=True)
    return brute.largest_z_score(T, mean, np.diag(covariance))


def sweep_drift(kind, seed, sampler, dtype=np.float32):
    model, V, _ = brute.random_model(kind, seed=seed)
    place, start = Place(dtype=dtype), exact_chains(model, V, 20_000, seed)
    start = Chains(place.array(start.v), place.array(start.h))
    moved = sampler.run(model.at(place), start, 5, Random(place, seed)).chains
    return drift(model, V, moved.v, moved.h)


@kinds
@pytest.mark.parametrize("sampler", [Sampler(), Sampler(n_flips=2), Sampler(is_gibbs=True)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["compiled", "portable"])
def test_sweeps_do_not_drift(kind, sampler, dtype):
    assert sweep_drift(kind, 0, sampler, dtype) < LIMIT


@kinds
@pytest.mark.parametrize("sums_visible", [False, True])
def test_either_reading_of_the_chains_gives_the_exact_mean(kind, sums_visible):
    model, V, _ = brute.random_model(kind)
    mean, covariance = brute.moments(brute.log_joint(model, V), brute.statistics(model, V))
    start, sampler = exact_chains(model, V, 20_000, 0), Sampler(sums_visible=sums_visible)
    moved, states = sampler.advance(model, start, 2, Random(model.place, 0))
    assert drift(model, V, moved.v, moved.h) < LIMIT
    assert (
        np.abs(states.mean() - mean) <= LIMIT * np.sqrt(np.diag(covariance) / 20_000) + 1e-9
    ).all()


def test_normal_numbers_are_normal_and_independent():
    x = Random(Place(), 0).normal((40_001, 5))
    assert stats.kstest(x.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(x.T) - np.eye(5)).max() < 0.02


def test_the_drift_check_catches_a_sampler_at_the_wrong_temperature(monkeypatch):
    move = Binary.move
    monkeypatch.setattr(Binary, "move", lambda self, field, *rest: move(self, 0.9 * field, *rest))
    assert sweep_drift("binary", 0, Sampler()) > LIMIT


@kinds
@pytest.mark.parametrize("n_hidden", [3, 7])
def test_enumerating_either_layer_gives_exact_draws(kind, n_hidden):
    model, V, _ = brute.random_model(kind, n_hidden, scale=0.4)
    draws = Analysis(model, None, 0).sample(20_000, Random(Place(), 0))
    assert drift(model, V, np.concatenate(list(draws))) < LIMIT


@kinds
def test_jumps_do_not_drift_even_with_poor_centres(kind):
    model, V, _ = brute.random_model(kind, scale=1.2)
    random, start = Random(model.place, 0), exact_chains(model, V, 2500, 0)
    centres = np.array([[1.0, 1, 1], [1, 0, 1], [0, 1, 1]])
    # Chains that share a pool are not independent, so each gets its own.
    moved = [
        jump(model, Chains(v[None], h[None]), centres, random)[0]
        for v, h in zip(start.v, start.h, strict=True)
    ]
    v, h = np.vstack([c.v for c in moved]), np.vstack([c.h for c in moved])
    assert (v != start.v).any(axis=1).mean() > 0.2
    assert drift(model, V, v, h) < LIMIT


def test_rare_events_keep_their_odds():
    random, p = Random(Place(), 0), np.full((2000, 5000), 2e-6, np.float32)
    count = sum(random.bernoulli(p).sum() for _ in range(10))
    assert abs(count - 200) < 4 * np.sqrt(200)  # plain 16-bit noise gives 0 or 1,500


def test_certain_events_are_certain():
    random, ones = Random(Place(), 0), np.ones((2000, 1000), np.float32)
    assert random.bernoulli(ones).all()
    assert not random.bernoulli(0 * ones).any()
