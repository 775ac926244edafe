"""Gaussian, ReLU and mixed hidden layers against quadrature, and the features' temperature."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, logsumexp, softmax

from skipqn import IPQNRBM

from . import brute

HIDDEN = {
    "gaussian": ["gaussian"] * 3,
    "relu": ["relu"] * 3,
    "mixed": ["binary", "gaussian", "relu"],
}
hiddens = pytest.mark.parametrize("name", HIDDEN)
_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(300)


def options(name):
    hidden = dict.fromkeys(HIDDEN[name], 1) if name == "mixed" else name
    return {"n_components": 3, "hidden": hidden, "random_state": 0}


def integrated(kinds, fields):
    """Return the sum of the units' log ∫ exp(h field) dh by quadrature, and each unit's mean."""
    total, means = 0, []
    for kind, field in zip(kinds, fields.T, strict=True):
        h, log_measure = np.array([0.0, 1.0]), 0
        if kind != "binary":
            h, widths = (20 * (_POINTS + 1), 20) if kind == "relu" else (40 * _POINTS, 40)
            log_measure = np.log(widths * _WIDTHS) - h**2 / 2
        log_p = field[:, None] * h + log_measure
        total = total + logsumexp(log_p, axis=1)
        means.append(softmax(log_p, axis=1) @ h)
    return total, np.transpose(means)


def quadrature(model, name, V):
    """Return log p + log Z and the hidden means, from the public attributes."""
    W, a, b = brute.weights(model)
    log_p, means = integrated(HIDDEN[name], V @ W.T + b)
    return log_p + V @ a - 0.5 * V**2 @ getattr(model, "precision_", 0 * a), means


@functools.cache
def bits_model(name):
    return IPQNRBM(n_iter=40, **options(name)).fit(brute.clustered("binary", 500)[0][:, :8])


@hiddens
@pytest.mark.parametrize("expectation", ["exact", "sample"])
def test_every_trainer_learns_bits_and_scores_them_as_quadrature_does(RBM, name, expectation):
    X, V = brute.clustered("binary", 500)[0][:, :8], brute.states(8)
    model = RBM(n_iter=30, batch_size=100, expectation=expectation, **options(name)).fit(X)
    log_p, means = quadrature(model, name, V)
    assert_allclose(model.log_partition().value, logsumexp(log_p), atol=1e-6)
    assert_allclose(model.score_samples(V), log_p - logsumexp(log_p), atol=1e-6)
    assert_allclose(model.transform(V), means, atol=1e-5)
    assert model.score(X) > brute.independent_columns(X, X) + 0.3


@hiddens
def test_missing_cells_samples_and_annealing_match_quadrature(name):
    model, V = bits_model(name), brute.states(8)
    log_p, means = quadrature(model, name, V)
    log_z, rows = logsumexp(log_p), np.where(np.tri(8) > 0, np.nan, V[77])
    mass, p = map(np.array, zip(*(brute.given_cells(V, log_p, x) for x in rows), strict=True))
    assert_allclose(model.score_samples(rows), mass - log_z, atol=1e-4)
    assert_allclose(model.impute(rows), p @ V, atol=1e-4)
    assert_allclose(model.transform(rows), p @ means, atol=1e-4)
    draws = model.sample(4000, random_state=0)
    for moved in draws, model.gibbs(draws, 10, random_state=0):
        counts = np.eye(9)[moved.sum(axis=1).astype(int)]
        shares = np.bincount(V.sum(axis=1).astype(int), p[-1])
        assert brute.largest_z_score(counts, shares, shares * (1 - shares) + 1e-3) < 4.5
    value, error, _ = model.log_partition("ais")
    assert abs(value - log_z) < 4 * error + 0.01


@hiddens
def test_real_valued_columns_match_quadrature(name):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(1000, 1)) + 0.5 * rng.normal(size=(1000, 2))
    model, axis = (
        IPQNRBM(visible="gaussian", n_iter=15, **options(name)).fit(X),
        np.arange(-7, 13, 0.25),
    )
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    log_p = quadrature(model, name, grid)[0]
    log_z, p = logsumexp(log_p) + 2 * np.log(0.25), softmax(log_p)
    assert_allclose(model.score_samples(X), quadrature(model, name, X)[0] - log_z, atol=0.12)
    first, rows = p.reshape(len(axis), -1)[[28, 38]], [[axis[28], np.nan], [axis[38], np.nan]]
    assert_allclose(model.impute(rows)[:, 1], first @ axis / first.sum(axis=1), atol=0.08)
    assert_allclose(model.score_samples(rows), np.log(first.sum(axis=1) / 0.25), atol=0.15)
    draws = model.sample(16_000, random_state=0)
    assert_allclose(draws.mean(axis=0), p @ grid, atol=0.12)
    assert_allclose(np.cov(draws.T), np.cov(grid.T, aweights=p), rtol=0.2)


@hiddens
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_z_stays_finite_on_columns_that_are_copies(RBM, name, method):
    x = np.random.default_rng(0).standard_t(3, size=(400, 1))
    X = np.hstack([x, 50 * x, -x, x + 7])
    model = RBM(visible="gaussian", alpha=0.0, n_iter=20, **options(name))
    for _ in range(1 if method == "fit" else 6):
        getattr(model, method)(X)
    W = model.components_[np.array(HIDDEN[name]) != "binary"] / np.sqrt(model.precision_)
    assert np.linalg.eigvalsh(np.eye(4) - W.T @ W).min() > 0
    assert np.isfinite(model.free_energy(X)).all()


@pytest.mark.parametrize("name", ["gaussian", "relu"])
def test_edits_that_make_z_infinite_are_refused(name):
    X = brute.clustered("gaussian", 200)[0]
    model = IPQNRBM(visible="gaussian", n_iter=10, **options(name)).fit(X)
    model.components_ = 30 * model.components_
    for call in model.log_partition, model.sample, lambda: model.score(X), lambda: model.gibbs(X):
        with pytest.raises(ValueError, match="Z can be infinite"):
            call()
    assert np.isfinite(model.transform(X)).all()


@hiddens
def test_frames_with_missing_cells_train_with_every_hidden_type(name):
    X = brute.clustered("mixed", 600)[0]
    model = IPQNRBM(n_iter=15, **options(name)).fit(X)
    assert np.mean(model.impute(X.assign(town=None))["town"] == X["town"]) > 0.7
    assert model.sample(3).dtypes.equals(X.dtypes)


@hiddens
def test_the_temperature_divides_the_fields_and_inverse_transform_undoes_it(name):
    model, V = bits_model(name), brute.states(8)[::5]
    (W, a, b), plain, score = brute.weights(model), model.transform(V), model.score(V)
    warm = IPQNRBM(feature_temperature=2.5)
    warm.__dict__ = model.__dict__ | {"feature_temperature": 2.5}
    assert_allclose(warm.transform(V), integrated(HIDDEN[name], (V @ W.T + b) / 2.5)[1], atol=1e-5)
    assert_allclose(model.inverse_transform(plain), expit(plain @ W + a))
    assert_allclose(warm.inverse_transform(warm.transform(V)), expit(plain @ W + a), atol=2e-3)
    assert warm.score(V) == score


def test_the_automatic_temperature_keeps_features_from_saturating(bits):
    model = IPQNRBM(12, n_iter=30, random_state=0).fit(bits)
    plain = model.transform(bits)
    warm = model.set_params(feature_temperature="auto").transform(bits)
    assert model.feature_temperature_ > 1.1
    assert_allclose(logit(warm).std(), 2.5, rtol=0.15)
    assert_allclose(expit(model.feature_temperature_ * logit(warm)), plain, atol=1e-9)
    holed = np.where(np.arange(64) == 0, np.nan, bits[:20])  # that pixel is always 0
    assert_allclose(model.transform(holed), warm[:20], atol=0.01)


@pytest.mark.parametrize("temperature", [0, -2.0, "hot", np.nan])
def test_a_bad_temperature_is_refused_when_it_is_set_after_the_fit(temperature):
    model = IPQNRBM(2, n_iter=1).fit(np.eye(3)).set_params(feature_temperature=temperature)
    with pytest.raises(ValueError, match="feature_temperature"):
        model.transform(np.eye(3))


def test_saturated_features_invert_to_finite_rows():
    model = IPQNRBM(3, n_iter=2, feature_temperature=3.0, random_state=0).fit(np.eye(4))
    H = np.array([[0.0, 1, 0], [1, 1, 1]])
    assert_allclose(
        model.inverse_transform(H),
        expit(H @ model.components_ + model.intercept_visible_),
        atol=1e-6,
    )


def test_shares_set_the_number_of_units_of_each_type():
    hidden = {"relu": 3, "binary": 1}
    model = IPQNRBM(8, hidden=hidden, n_iter=1).fit(np.eye(4))
    model.intercept_hidden_ += 20
    assert_array_equal(model.transform(np.eye(4))[0] > 1.5, [False] * 2 + [True] * 6)


@pytest.mark.parametrize("kept", [[0, 1], [3, 0, 2], [3, 2, 1, 0]])
def test_pruned_units_keep_their_declared_types_when_their_biases_are_edited(kept, bits):
    model = IPQNRBM(4, hidden={"binary": 1, "gaussian": 1}, n_iter=2, random_state=0).fit(bits)
    field = (bits @ model.components_.T + model.intercept_hidden_ + 1)[:, kept]
    model.components_ = model.components_[kept]
    model.intercept_hidden_ = model.intercept_hidden_[kept] + 1
    if len(kept) < 4:
        with pytest.raises(ValueError, match="hidden_types_"):
            model.transform(bits)
    model.hidden_types_ = model.hidden_types_[kept]
    expected = np.where(np.array(kept) < 2, 1 / (1 + np.exp(-field)), field)
    assert_allclose(model.transform(bits), expected, atol=1e-6)
    assert np.isfinite(model.partial_fit(bits).score(bits))


def test_gaps_are_filled_with_more_hidden_states_than_a_float_can_count(bits):
    model = IPQNRBM(1100, n_iter=1, random_state=0).fit(bits[:100, 20:24])
    assert 0 < model.impute([[np.nan, 0, 0, 0]])[0, 0] < 1
