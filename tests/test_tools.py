"""Metrics, data sets, diagnostics and plots."""

import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from skipqn import IPQNRBM, diagnostics, plotting
from skipqn._arrays.namespace import Place
from skipqn.datasets import binary_states, make_dirichlet_binary
from skipqn.metrics import kl_divergence, log_likelihood

from . import brute

either = pytest.mark.parametrize(
    "model", [IPQNRBM(8, random_state=0), BernoulliRBM(8, random_state=0)]
)


@either
def test_log_likelihood_is_the_true_one(model, digits, bits):
    pipeline = make_pipeline(Binarizer(threshold=8), model).fit(digits[0])
    expected = brute.log_likelihood(bits, *brute.weights(model)).mean()
    assert_allclose([log_likelihood(model, bits), log_likelihood(pipeline, digits[0])], expected)


def test_log_likelihood_anneals_a_large_bernoulli_rbm(bits):
    model = BernoulliRBM(12, learning_rate=0.02, random_state=0).fit(bits[:1790])
    expected = log_likelihood(model, bits)
    model.components_ = np.vstack([model.components_, np.zeros((12, 64))])
    model.intercept_hidden_, model.h_samples_ = (
        np.tile(model.intercept_hidden_, 2),
        np.tile(model.h_samples_, 2),
    )
    assert_allclose(log_likelihood(model, bits), expected, atol=0.2)


def test_log_likelihood_refuses_other_estimators(digits):
    with pytest.raises(TypeError, match="LogisticRegression"):
        log_likelihood(LogisticRegression(), digits[0])


@either
def test_kl_divergence_matches_its_definition(model):
    X, p = make_dirichlet_binary(200, 6, random_state=0)
    log_q = brute.log_likelihood(binary_states(6), *brute.weights(model.fit(X)))
    assert_allclose(kl_divergence(model, p), p @ (np.log(p) - log_q))
    assert_allclose(kl_divergence(model, np.exp(log_q)), 0, atol=1e-12)
    with pytest.raises(ValueError, match="sum to 1"):
        kl_divergence(model, 2 * p)


def test_dirichlet_rows_follow_their_target():
    X, p = make_dirichlet_binary(50_000, 4, random_state=0)
    assert brute.largest_z_score(np.eye(16)[X @ [8, 4, 2, 1]], p, p * (1 - p)) < 4
    assert_array_equal(make_dirichlet_binary(9, 4, random_state=0)[0], X[:9])


def test_curvature_operators_match_dense_matrices(bits):
    X, V = bits[:, 18:23], brute.states(5)
    estimator = IPQNRBM(3, random_state=0).fit(X)
    model = estimator._model(Place().double)
    fisher = brute.moments(brute.log_joint(model, V), brute.statistics(model, V))[1][:-1, :-1]
    hidden = [
        brute.moments(*pair)[1]
        for pair in zip(brute.log_joint(model, X), brute.statistics(model, X), strict=True)
    ]
    hessian = fisher - np.mean(hidden, axis=0)[:-1, :-1]
    operator = diagnostics.fisher_matrix(estimator)
    assert_allclose(operator @ np.eye(23), fisher, atol=1e-12)
    assert_allclose(diagnostics.likelihood_hessian(estimator, X) @ np.eye(23), hessian, atol=1e-12)
    assert_allclose(diagnostics.condition_number(operator), np.linalg.cond(fisher))
    P = diagnostics.preconditioner(estimator)
    values = np.linalg.eigvals(P @ fisher).real
    assert_allclose(diagnostics.condition_number(operator, P), values.max() / values.min())
    assert values.max() / values.min() < np.linalg.cond(fisher)


def test_condition_number_of_a_large_indefinite_matrix():
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(600, 600)))[0]
    matrix = (Q * np.geomspace(1e-8, 10, 600) * (-1) ** np.arange(600)) @ Q.T
    assert_allclose(diagnostics.condition_number(aslinearoperator(matrix)), 1e9, rtol=1e-3)


def test_plots_show_the_models_own_numbers(bits):
    model = IPQNRBM(4, n_iter=5, early_stopping=True, random_state=0).fit(bits)
    strongest = model.components_[np.argmax(np.linalg.norm(model.components_, axis=1))]
    sheet = plotting.plot_filters(model).images[0].get_array()
    assert sheet.shape == (17, 17)
    assert_allclose(sheet[:8, :8].ravel(), strongest / np.abs(strongest).max())
    assert plotting.plot_samples(model, n_samples=6, image_shape=(4, 16)).images[
        0
    ].get_array().shape == (9, 50)
    assert plotting.plot_images(bits[:3, :10]).images[0].get_array().shape == (3, 10)
    assert_array_equal(
        plotting.plot_history(model).lines[1].get_ydata(), model.history_["validation_score"]
    )
    with pytest.raises(ValueError, match="image_shape"):
        plotting.plot_filters(model, image_shape=(3, 3))
    plt.close("all")
