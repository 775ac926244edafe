"""Tables in which nearly all cells are missing."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skipqn import IPQNRBM
from skipqn._arrays.namespace import Place
from skipqn._arrays.products import paired_products
from skipqn._arrays.random import Random
from skipqn._model.binary import Binary
from skipqn._model.categorical import Categorical
from skipqn._model.concatenation import concatenate
from skipqn._model.gaussian import Gaussian
from skipqn._model.numeric import Numeric
from skipqn._model.rbm import RBM
from skipqn._training.dataset import Dataset
from skipqn._training.objectives.cells import CellTable
from skipqn._training.objectives.pooling import PooledPrior, Pooling


def ratings(n_rows=600, n_columns=150, seed=0):
    """Return all ratings, and a copy that has 8% of them."""
    rng = np.random.default_rng(seed)
    tastes = rng.choice([-1, 1], (n_rows, 2)) @ rng.normal(size=(2, n_columns))
    full = np.rint(3 + 0.8 * tastes + 0.5 * rng.normal(size=tastes.shape)).clip(1, 5)
    return full, np.where(rng.random(full.shape) < 0.08, full, np.nan)


def relative_error(model, full, X):
    """Return the error of the imputed cells, over that of the columns' means."""
    errors = model.impute(X) - full, np.nanmean(X, axis=0) - full
    return np.divide(*(np.sqrt(np.mean(error[np.isnan(X)] ** 2)) for error in errors))


def test_missing_ratings_are_predicted_far_better_than_by_the_means(RBM):
    full, X = ratings()
    assert relative_error(RBM(8, random_state=0).fit(X), full, X) < 0.8


def test_a_reopened_stream_of_ratings_keeps_what_it_learned():
    full, X = ratings()
    model = pickle.loads(pickle.dumps(IPQNRBM(8, random_state=0).fit(X[:400])))
    for chunk in np.split(X[400:], 4):
        model.partial_fit(chunk)
    assert relative_error(model, full, X) < 0.85


def test_a_row_is_scored_by_the_model_of_its_own_columns():
    X = ratings()[1]
    X = np.where(np.isnan(X), np.nan, X > 3)
    model = IPQNRBM(6, visible="binary", n_iter=40, random_state=0).fit(X)
    H = np.array(list(itertools.product([0, 1], repeat=6)))
    fields = H @ model.components_ + model.intercept_visible_
    prior, seen = H @ model.intercept_hidden_, ~np.isnan(X[:20])
    joint = logsumexp(np.nan_to_num(X[:20]) @ fields.T + prior, axis=1)
    log_z = logsumexp(seen @ np.logaddexp(0, fields).T + prior, axis=1)
    assert_allclose(model.score_samples(X[:20]), joint - log_z, atol=0.25)
    draws = np.mean([model.impute(X[:20], draw=True) for _ in range(200)], axis=0)
    assert np.abs(draws - model.impute(X[:20])).mean() < 0.04


def test_samples_have_the_columns_means_and_the_users_tastes():
    full, X = ratings()
    model = IPQNRBM(32, random_state=0).fit(X)
    rows = model.sample(2000)
    assert set(np.unique(rows)) == {1, 2, 3, 4, 5}
    assert np.abs(rows.mean(axis=0) - full.mean(axis=0)).mean() < 0.15
    pairs = np.triu_indices(150, 1)
    assert np.corrcoef(np.cov(rows.T)[pairs], np.cov(full.T)[pairs])[0, 1] > 0.85
    column = int(np.cov(full.T)[0, 1:].argmax()) + 1
    low, high = (model.sample(1000, given={0: stars})[:, column].mean() for stars in (1, 5))
    assert high > low + 0.1


def test_a_column_with_one_rating_borrows_from_the_others():
    rng = np.random.default_rng(0)
    kindness = rng.normal(size=(500, 1))
    full = np.rint(3 + kindness + 0.5 * rng.normal(size=(500, 200))).clip(1, 5)
    X = np.where(rng.random(full.shape) < 0.1, full, np.nan)
    X[:, :20], X[range(20), range(20)] = np.nan, full[range(20), range(20)]
    guesses = IPQNRBM(16, random_state=0).fit(X).impute(X)[20:, :20]
    assert np.sqrt(np.mean((guesses - full[20:, :20]) ** 2)) < 0.75 * full.std()


def test_cells_agree_with_dense_rows_for_every_type_of_unit():
    rng, place = np.random.default_rng(0), Place()
    bases = [rng.normal(size=(n, 2)) for n in (3, 4, 4)]
    visible = concatenate([Binary(2), Categorical([2, 3, 2]), Gaussian(2), Numeric(bases)])
    values = rng.integers(2, size=(6, 10)) + 0.0
    values[rng.random(values.shape) < 0.5] = np.nan
    data = Dataset.scan(values.__getitem__, visible, place, np.ones(6))
    v, missing, _ = next(data.whole())
    mask, random = visible.per_entry(1 - missing), Random(place, 0)
    cells = CellTable(data).rows(*data.weighted(None))
    assert_allclose(cells.observed(random).toarray(), v * mask)

    weights, bias = 0.5 * rng.normal(size=(visible.n_features, 3)), np.ones(visible.full_size)
    model = RBM.from_parts(visible, Binary(3), weights, bias, np.zeros(3)).at(place)
    h = place.array(rng.integers(2, size=(len(v), 3)))
    draws = [visible.unpacked(cells.reconstructed(model, h, random).toarray()) for _ in range(1500)]
    expected = model.visible_mean(h) * visible.per_mean(1 - missing)
    assert_allclose(np.mean(draws, axis=0), expected, atol=0.1, rtol=0.05)


def test_a_step_computes_fields_only_at_observed_cells(monkeypatch):
    X, sizes = ratings()[1], []

    def counted(*arguments):
        sizes.append(len(arguments[1]))
        return paired_products(*arguments)

    monkeypatch.setattr("skipqn._training.objectives.cells.paired_products", counted)
    IPQNRBM(8, n_iter=5, batch_size=None, random_state=0).fit(X)
    assert sizes == 5 * [np.isfinite(X).sum()]


@pytest.mark.parametrize(
    "settings",
    [
        {"expectation": "exact"},
        {"visible": "gaussian"},
        {"visible": "categorical"},
        {"hidden": "relu"},
        {"early_stopping": True},
    ],
    ids=str,
)
def test_ratings_suit_other_settings(settings):
    full, X = ratings()
    assert relative_error(IPQNRBM(8, n_iter=30, random_state=0, **settings).fit(X), full, X) < 0.75


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_the_pooled_priors_gradient_is_the_slope_of_its_value(l1_ratio):
    rng, place = np.random.default_rng(0), Place().double
    X = ratings(200, 80)[1] - 1
    data = Dataset.scan(lambda index: X[index], Categorical(np.full(80, 5)), place, np.ones(200))
    prior = PooledPrior(2.0, l1_ratio, 200, Pooling.of(CellTable(data)), rng.random(3))
    model, change = (
        RBM.from_parts(data.visible, Binary(3), *(rng.normal(size=s) for s in ((400, 3), 400, 3)))
        for _ in range(2)
    )
    up, down = (prior.value(model.moved(e * change.theta)) for e in (1e-6, -1e-6))
    assert_allclose(prior.gradient(model) @ change.theta, (up - down) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("share_seen", [1.0, 0.7])
def test_a_row_far_fuller_than_trainings_is_scored_better_than_by_independent_columns(share_seen):
    full, X = ratings()
    model = IPQNRBM(32, visible="binary", random_state=0).fit(np.where(np.isnan(X), np.nan, X > 3))
    rows, p = (full[:100] > 3) * 1.0, (full > 3).mean(axis=0).clip(0.01, 0.99)
    rows[np.random.default_rng(0).random(rows.shape) > share_seen] = np.nan
    independent = np.nansum(rows * np.log(p) + (1 - rows) * np.log(1 - p), axis=1).mean()
    assert model.score(rows) > 0.9 * independent
