"""Gradients, curvature products and Newton steps, against dense brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skipqn._arrays.namespace import Place
from skipqn._arrays.random import Random
from skipqn._inference.ensemble import Ensemble, WeightedStates
from skipqn._inference.enumeration import Enumeration
from skipqn._training.dataset import BatchPart
from skipqn._training.objectives.completion import Completion
from skipqn._training.objectives.enumerated import Enumerated
from skipqn._training.objectives.objective import Projection
from skipqn._training.objectives.prior import Prior
from skipqn._training.solvers import cg
from skipqn._training.solvers.hf import likelihood_hessian
from skipqn._training.solvers.moments import Moments
from skipqn._training.solvers.preconditioner import _Inverse
from skipqn._training.solvers.search import quasi_newton

from . import brute

kinds = pytest.mark.parametrize("kind", brute.LAYERS)
seeds = given(seed=st.integers(0, 10**6))


def problem(kind, seed, l1_ratio=0.0):
    model, V, _ = brute.random_model(kind, seed=seed)
    rng = np.random.default_rng(seed)
    X = V[rng.choice(len(V), 7, p=np.exp(-0.1 * (V**2).sum(1) - logsumexp(-0.1 * (V**2).sum(1))))]
    batch = [BatchPart(X, None, np.full(7, 1 / 7))]
    data = Completion(keep_rows=True)(model, batch, None, None, score=False)
    step = Projection(Enumerated(*[None] * 6), data, Prior(2.0, l1_ratio, 7), None)
    direction = rng.normal(size=model.theta.shape) * brute.free_entries(model)
    return model, V, X, step, direction


def penalised(model, V, X, prior):
    log_p = logsumexp(brute.log_joint(model, X), axis=1).mean()
    return log_p - logsumexp(brute.log_joint(model, V)) - prior.value(model)


@kinds
@pytest.mark.parametrize("l1_ratio", [0.0, 0.7])
@seeds
def test_gradient_matches_finite_differences(kind, l1_ratio, seed):
    model, V, X, step, D = problem(kind, seed, l1_ratio)
    gradient = step.gradient(model, Enumeration(model.visible, model.hidden).ensemble(model)[0])
    up, down = (penalised(model.moved(e * D), V, X, step.prior) for e in (1e-5, -1e-5))
    assert_allclose(np.vdot(gradient, D), (up - down) / 2e-5, atol=1e-6)


@kinds
@pytest.mark.parametrize("hidden_given", [True, False])
@seeds
def test_fisher_product_matches_dense_covariance(kind, hidden_given, seed):
    model, V, _, _, D = problem(kind, seed)
    log_p = brute.log_joint(model, V)
    mean, F = brute.moments(log_p, brute.statistics(model, V))
    if kind == "gaussian" and not hidden_given:
        weights = np.exp(logsumexp(log_p, axis=1) - logsumexp(log_p))
        ensemble = Ensemble([WeightedStates.of(model, V, weights)])
    else:
        ensemble = Enumeration(model.visible, model.hidden, hidden_given).ensemble(model)[0]
    value, product = ensemble.fisher(D)
    assert_allclose(ensemble.mean.ravel(), mean, atol=1e-7)
    assert_allclose(product().ravel(), F @ D.ravel(), atol=1e-6)
    assert_allclose(value, D.ravel() @ F @ D.ravel(), atol=1e-6)


@kinds
@seeds
def test_likelihood_hessian_matches_finite_differences(kind, seed):
    model, V, X, step, D = problem(kind, seed)
    fisher = step.curvature(model, Enumeration(model.visible, model.hidden).ensemble(model)[0])
    value, product = likelihood_hessian(fisher, step.rows.blocks)(D)
    f = [penalised(model.moved(e * D), V, X, step.prior) for e in (-1e-4, 0, 1e-4)]
    assert_allclose(value, -(f[0] - 2 * f[1] + f[2]) / 1e-8, rtol=1e-4, atol=1e-4)
    assert_allclose(np.vdot(product(), D), value)


def test_newton_step_is_the_natural_gradient_in_sub_training():
    model, V, _, step, _ = problem("binary", 0)
    T, free = brute.statistics(model, V), brute.free_entries(model).ravel() > 0
    ensemble = Enumeration(model.visible, model.hidden).ensemble(model)[0]
    gradient = step.rows.mean - ensemble.mean
    newton = cg.solve(gradient, ensemble.fisher, lambda g: g, 0.0, 200, 1e-12).step.ravel()[free]

    def sub_gradient(change):
        return brute.moments(brute.log_joint(model.moved(change), V), T)[0]

    hessian = (
        np.array([sub_gradient(1e-5 * e) - sub_gradient(-1e-5 * e) for e in np.eye(free.size)])
        / 2e-5
    )
    fisher = brute.moments(brute.log_joint(model, V), T)[1]
    for matrix in hessian, fisher:
        expected = np.linalg.solve(matrix[free][:, free], gradient.ravel()[free])
        assert_allclose(newton, expected, rtol=1e-5, atol=1e-6)


def quadratic(A):
    return lambda d: (d @ A @ d, lambda: A @ d)


@seeds
def test_cg_damps_by_the_inverse_preconditioner(seed):
    rng = np.random.default_rng(seed)
    A, P = (np.cov(rng.normal(size=(6, 30))) for _ in range(2))
    g = rng.normal(size=6)
    newton = cg.solve(g, quadratic(A), lambda r: P @ r, 0.3, 6, 0.0)
    assert_allclose(newton.step, np.linalg.solve(A + 0.3 * np.linalg.inv(P), g), atol=1e-8)
    assert_allclose(newton.gain, g @ newton.step)


def test_cg_stops_at_negative_curvature_and_still_ascends():
    for g in np.array([1.0, 0.1]), np.array([0.1, 1.0]):
        step = cg.solve(g, quadratic(np.diag([1.0, -1.0])), lambda r: r, 0.1, 5, 0.0).step
        assert_allclose(step / np.linalg.norm(step), g / np.linalg.norm(g))


def test_cg_takes_a_bounded_step_where_curvature_almost_cancels_the_damping():
    step = cg.solve(np.ones(1), quadratic(np.array([[-0.999]])), lambda r: r, 1.0, 3, 0.0).step
    assert_allclose(step, 1)


def test_quasi_newton_meets_the_latest_secant_equation():
    rng = np.random.default_rng(0)
    A = np.cov(rng.normal(size=(5, 30)))
    secants = [(s, A @ s) for s in rng.normal(size=(3, 5))]
    assert_allclose(quasi_newton(secants[-1][1], secants, lambda g: g), secants[-1][0])


@pytest.mark.parametrize(("size", "rank"), [(40, 3), (5, 5), (9, 1)])
def test_preconditioner_factor_inverts_the_second_moment(size, rank):
    rng = np.random.default_rng(0)
    mean, diagonal, root = rng.random(size), 0.1 + rng.random(size), rng.normal(size=(rank, size))
    second = np.outer(np.r_[mean, 1], np.r_[mean, 1])
    second[:-1, :-1] += np.diag(diagonal) + root.T @ root
    factor = _Inverse(mean, diagonal, root)
    assert_allclose(factor.left(second), np.eye(size + 1), atol=1e-9)
    assert_allclose(factor.right(second), np.eye(size + 1), atol=1e-9)


def test_moments_find_a_low_rank_covariance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 20)) + 5
    moments = Moments.blank(20, Random(Place().double, 0)).updated(x, np.full(200, 1 / 200), 1.0)
    assert_allclose(moments.root.T @ moments.root, np.cov(x.T, ddof=0), atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.9])
def test_the_priors_curvature_is_exact_at_zero_and_bounds_it_elsewhere(l1_ratio):
    model, *_, D = problem("binary", 0)
    prior = Prior(2.0, l1_ratio, 7)

    def curvatures(model):
        f = [prior.value(model.moved(e * D)) for e in (-1e-4, 0, 1e-4)]
        return (f[0] - 2 * f[1] + f[2]) / 1e-8, prior.curvature(model, D)[
            0
        ] + prior.pseudo_curvature(model, D)[0]

    assert_allclose(*curvatures(model.moved(-model.theta)), rtol=1e-4)
    true, bound = curvatures(model)
    assert 0 < true < bound * (1 + 1e-4)
