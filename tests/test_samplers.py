"""Every sampler must leave the exact distribution unchanged."""

import numpy as np
import pytest
from scipy.special import logsumexp

from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._inference import sampler
from skipqn._inference.enumeration import Enumeration
from skipqn._inference.jumps import jump
from skipqn._inference.missing import Incomplete
from skipqn._model.binary import Binary

from . import brute

kinds = pytest.mark.parametrize("kind", brute.KINDS)
seeds = pytest.mark.parametrize("seed", range(3))
LIMIT = 4.5  # standard errors, for the worst of some 40 statistics


def exact_chains(model, V, size, seed):
    log_p = brute.log_joint(model.theta, V)
    cells = np.random.default_rng(seed).choice(
        log_p.size, size, p=np.exp(log_p - logsumexp(log_p)).ravel()
    )
    v, h = np.unravel_index(cells, log_p.shape)
    return sampler.Chains(V[v], brute.states(model.hidden.size)[h])


def drift(model, V, v, h=None):
    mean, covariance = brute.moments(brute.log_joint(model.theta, V), brute.statistics(model, V))
    h = model.hidden_mean(v) if h is None else h
    T = np.einsum("ni,nj->nij", np.c_[v, np.ones(len(v))], np.c_[h, np.ones(len(v))])
    T = (T * brute.free_entries(model.visible, model.hidden.size)).reshape(len(v), -1)
    return brute.largest_z_score(T, mean, np.diag(covariance))


def flip_drift(kind, seed):
    model, V, _ = brute.random_model(kind, seed=seed)
    moved, _ = exact_chains(model, V, 20_000, seed).advance(model, 5, Random(model.place, seed))
    return drift(model, V, moved.v, moved.h)


@kinds
@seeds
def test_flip_sampler_does_not_drift(kind, seed):
    assert flip_drift(kind, seed) < LIMIT


def test_the_drift_check_catches_a_sampler_at_the_wrong_temperature(monkeypatch):
    move = Binary.move
    monkeypatch.setattr(Binary, "move", lambda self, field, *rest: move(self, 0.9 * field, *rest))
    assert flip_drift("binary", 0) > LIMIT


@kinds
@seeds
def test_gibbs_and_exact_draws_do_not_drift(kind, seed):
    model, V, _ = brute.random_model(kind, seed=seed)
    random = Random(model.place, seed)
    assert (
        drift(model, V, sampler.gibbs(model, exact_chains(model, V, 20_000, seed).v, 3, random))
        < LIMIT
    )
    assert drift(model, V, Enumeration(model).sample(20_000, random)) < LIMIT


@pytest.mark.parametrize("kind", ["binary", "categorical"])
def test_enumerating_the_visible_layer_gives_exact_draws(kind):
    model, V, _ = brute.random_model(kind, n_hidden=6)
    assert not Enumeration(model).hidden_given
    assert drift(model, V, Enumeration(model).sample(20_000, Random(model.place, 0))) < LIMIT


@kinds
def test_jumps_do_not_drift_even_with_poor_centres(kind):
    model, V, _ = brute.random_model(kind, scale=1.2)
    random, start = Random(model.place, 0), exact_chains(model, V, 2500, 0)
    centres = np.array([[1.0, 1, 1], [1, 0.5, 1], [0, 1, 1]])
    # Chains that share a pool are not independent, so each gets its own.
    moved = [
        jump(model, sampler.Chains(v[None], h[None]), centres, random)[0]
        for v, h in zip(start.v, start.h, strict=True)
    ]
    v, h = np.vstack([c.v for c in moved]), np.vstack([c.h for c in moved])
    assert (v != start.v).any(axis=1).mean() > 0.2
    assert drift(model, V, v, h) < LIMIT


@kinds
@pytest.mark.parametrize("max_exact_hidden", [0, 12])
def test_draws_of_missing_cells_follow_the_conditional(kind, max_exact_hidden):
    model, V, _ = brute.random_model(kind)
    missing = np.eye(model.visible.n_units)[:1]
    is_seen = model.visible.per_entry(missing)[0] == 0
    row = V[np.argmin(np.abs(V - 1).sum(axis=1))]
    options = V[(V[:, is_seen] == row[is_seen]).all(axis=1)]
    mean, covariance = brute.moments(
        logsumexp(brute.log_joint(model.theta, options), axis=1), options
    )
    rows = Incomplete(model, np.tile(row, (20_000, 1)), np.tile(missing, (20_000, 1)))
    draws = rows.draw(Random(model.place, 0), 30, max_exact_hidden)
    assert brute.largest_z_score(draws, mean, np.diag(covariance)) < LIMIT


def test_rare_events_keep_their_odds():
    random, p = Random(Place(), 0), np.full((2000, 5000), 2e-6, np.float32)
    count = sum(random.bernoulli(p).sum() for _ in range(10))
    assert abs(count - 200) < 4 * np.sqrt(200)  # plain 16-bit noise gives 0 or 1,500


def test_certain_events_are_certain():
    random, ones = Random(Place(), 0), np.ones((2000, 1000), np.float32)
    assert random.bernoulli(ones).all()
    assert not random.bernoulli(0 * ones).any()


@kinds
def test_flips_of_one_hidden_unit_do_not_drift(kind, monkeypatch):
    monkeypatch.setattr(sampler, "needs_flips", lambda model: True)
    assert flip_drift(kind, 0) < LIMIT
