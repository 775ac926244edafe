"""Tables in which nearly all cells are missing."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skipqn import IPQNRBM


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
    with pytest.raises(ValueError, match="Use impute"):
        model.sample(1)
