"""Metrics, data sets and diagnostics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from scipy.special import logit
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from skipqn import IPQNRBM, diagnostics
from skipqn._arrays.namespace import Place
from skipqn.datasets import binary_states, make_dirichlet_binary
from skipqn.metrics import compare_samples, kl_divergence, log_likelihood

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


def chain(n_rows, seed):
    """Return a table in which town and pay are linked only through age, and luck to nothing."""
    rng = np.random.default_rng(seed)
    town = rng.integers(3, size=n_rows)
    age = np.rint(30 + 10 * town + 8 * rng.normal(size=n_rows))
    return pd.DataFrame(
        {
            "town": np.array(["Ayr", "Bath", "Cork"])[town],
            "age": age,
            "pay": np.exp((age + 10 * rng.normal(size=n_rows)) / 20),
            "luck": rng.choice(["bad", "good"], n_rows),
        }
    )


def test_unit_weights_are_changes_in_the_units_log_odds():
    X = chain(3000, 0)
    model = IPQNRBM(4, n_iter=10, random_state=0).fit(X)
    effects, drawn = diagnostics.unit_weights(model), model.sample(6000)
    thirds = [f"{name}: {part}" for name in ("age", "pay") for part in ("low", "middle", "high")]
    towns = ["town = Ayr", "town = Bath", "town = Cork"]
    assert effects.columns.tolist() == [*towns, *thirds, "luck = good"]
    ranks = drawn[["age", "pay"]].rank(method="first", pct=True)
    parts = {
        "town = Bath": drawn["town"] == "Bath",
        "town = Cork": drawn["town"] == "Cork",
        "luck = good": drawn["luck"] == "good",
        "age: high": ranks["age"] > 2 / 3,
        "pay: low": ranks["pay"] <= 1 / 3,
    }
    for name, part in parts.items():
        column = name.split()[0].rstrip(":")
        rows = X.iloc[[0] * len(drawn)].assign(**{column: drawn[column].to_numpy()})
        fields = logit(model.transform(rows))
        expected = fields[part].mean(axis=0) - fields[~part].mean(axis=0)
        # The mix of a column's other labels is estimated from the chains.
        assert_allclose(effects[name], expected, atol=0.3, rtol=0.05, err_msg=name)
    assert effects.abs().max().max() > 1.5


@either
def test_unit_weights_of_bits_are_the_weights(model, bits):
    assert_allclose(diagnostics.unit_weights(model.fit(bits[:50])), model.components_)


def test_interactions_match_the_mixed_differences_of_a_weak_model():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 4)) < [0.2, 0.5, 0.6, 0.9]).astype(float)
    model = IPQNRBM(3, n_iter=1, random_state=0).fit(X)
    model.components_ = rng.normal(0, 0.1, (3, 4))
    log_p = brute.log_likelihood(brute.states(4), *brute.weights(model)).reshape(2, 2, 2, 2)
    strengths, deviation = diagnostics.interactions(model, X), X.std(axis=0)
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        coupling = np.diff(np.diff(log_p, axis=i), axis=j).mean()
        expected = abs(coupling) * deviation[i] * deviation[j]
        assert_allclose([strengths[i, j], strengths[j, i]], expected, rtol=0.03, atol=5e-6)
    assert not strengths.diagonal().any()


@pytest.mark.parametrize("visible", ["auto", {"age": "gaussian"}])
def test_interactions_tell_a_direct_link_from_an_indirect_one(visible):
    X = chain(5000, 0)
    model = IPQNRBM(12, visible=visible, n_iter=10, random_state=0).fit(X)
    strengths = diagnostics.interactions(model, X.mask(np.eye(5000, 4, dtype=bool)))
    direct = min(strengths.loc["town", "age"], strengths.loc["age", "pay"])
    assert X["town"].rank().corr(X["pay"].rank()) > 0.5
    assert direct > 2 * strengths.loc["town", "pay"]
    assert direct > 8 * strengths["luck"].max()


def test_marginal_errors_are_the_usual_distances():
    X, other = chain(500, 0), chain(300, 1)
    other.loc[:49, ["town", "luck"]], other["age"] = "new", other["age"] + 4
    other.loc[250:, "pay"] = np.nan
    shares = [(t["town"].value_counts(True), t["luck"].value_counts(True)) for t in (X, other)]
    town, luck = (a.sub(b, fill_value=0).abs().sum() / 2 for a, b in zip(*shares, strict=True))
    age, pay = (ks_2samp(X[name], other[name].dropna()).statistic for name in ("age", "pay"))
    assert_allclose(compare_samples(X, other).marginal_errors, [town, age, pay, luck])


def test_pair_figures_of_bits_are_those_of_their_correlations():
    X, other = (make_dirichlet_binary(500, 5, random_state=seed)[0] for seed in (0, 1))
    pairs, result = np.triu_indices(5, 1), compare_samples(X, other)
    errors = (np.corrcoef(X.T) - np.corrcoef(other.T))[pairs]
    x, y = np.cov(X.T)[pairs], np.cov(other.T)[pairs]
    assert_allclose(result.pair_error, np.sqrt(np.mean(errors**2)), rtol=1e-4)
    assert_allclose(result.pair_slope, x @ y / (x @ x), rtol=1e-4)


def test_compare_samples_tells_new_rows_from_copies_and_from_shuffled_columns():
    X, rng = chain(1000, 0), np.random.default_rng(0)
    fresh = compare_samples(X, chain(1000, 1))
    copies = compare_samples(X, pd.concat([X[:750], chain(250, 1)]))
    nudged = compare_samples(X, X.assign(pay=X["pay"] * 1.0001))
    shuffled = compare_samples(X, X.apply(lambda column: rng.permutation(column.to_numpy())))
    assert fresh.copy_share == nudged.copy_share == 0 and copies.copy_share == 0.75
    assert nudged.distance_ratio < 0.05 and 0.9 < fresh.distance_ratio < 1.1
    assert shuffled.distance_ratio > 1.5 and shuffled.marginal_error < 1e-12
    assert fresh.pair_error < 0.06 and shuffled.pair_error > 0.3
    assert abs(fresh.pair_slope - 1) < 0.15 and abs(shuffled.pair_slope) < 0.1


def test_compare_samples_refuses_other_columns():
    X = chain(50, 0)
    for other, cause in (X.iloc[:, :3], "4 columns"), (X.iloc[:, ::-1], "same order"):
        with pytest.raises(ValueError, match=cause):
            compare_samples(X, other)
    with pytest.raises(ValueError, match="column 'age'"):
        compare_samples(X, X.assign(age="old"))
