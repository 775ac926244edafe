"""Answers from part of a row, against sums over all rows."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from skipqn import IPQNRBM

from . import brute

N_VISIBLE = 14


@functools.cache
def known_model(n_hidden, n_blocks=1):
    """Return a model of independent blocks, and each block with its rows and their log p."""
    blocks = [brute.rugged(N_VISIBLE, n_hidden // n_blocks, seed) for seed in range(n_blocks)]
    W, a, b = zip(*map(brute.weights, blocks), strict=True)
    model = brute.planted(block_diag(*W), np.concatenate(a), np.concatenate(b))
    return model, [(block, *brute.table(block, N_VISIBLE)) for block in blocks]


def holed_rows(blocks, share, n_rows=12):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.choice(V, n_rows, p=np.exp(log_p)) for _, V, log_p in blocks])
    return np.where(rng.random(X.shape) < share, np.nan, X)


def truth(blocks, X):
    """Return each row's visible means, hidden means and log-probability."""
    means, features, scores = [], [], 0
    for (block, V, log_p), part in zip(blocks, np.hsplit(X, len(blocks)), strict=True):
        mass, p = map(np.array, zip(*(brute.given_cells(V, log_p, x) for x in part), strict=True))
        means.append(p @ V)
        features.append(p @ expit(V @ block.components_.T + block.intercept_hidden_))
        scores += mass
    return np.hstack(means), np.hstack(features), scores


# Up to 14 hidden units are summed over. Larger models need samples, and the last needs annealing.
MODELS = pytest.mark.parametrize(
    ("n_hidden", "n_blocks", "error"), [(12, 1, 1e-6), (13, 1, 1e-6), (24, 1, 0.03), (24, 3, 0.03)]
)


@MODELS
@pytest.mark.parametrize("share", [0.1, 0.5, 0.85, 1.0])
def test_partial_rows_match_brute_force(n_hidden, n_blocks, error, share):
    model, blocks = known_model(n_hidden, n_blocks)
    means, features, scores = truth(blocks, X := holed_rows(blocks, share))
    assert_allclose(model.impute(X), means, atol=2 * error)
    assert_allclose(model.transform(X), features, atol=2 * error)
    assert_allclose(model.score_samples(X), scores, atol=7 * error)


@MODELS
@pytest.mark.parametrize("share", [0.0, 0.8])
def test_column_probabilities_match_brute_force(n_hidden, n_blocks, error, share):
    model, blocks = known_model(n_hidden, n_blocks)
    X = holed_rows(blocks, share)
    p = truth(blocks, np.where(np.arange(X.shape[1]) == 3, np.nan, X))[0][:, 3]
    assert_allclose(model.column_probabilities(X, 3), np.c_[1 - p, p], atol=2 * error)
    assert_array_equal(model.column_values(3), [0, 1])


@MODELS
def test_drawn_cells_follow_the_conditional_distribution(n_hidden, n_blocks, error):
    model, blocks = known_model(n_hidden, n_blocks)
    X = holed_rows(blocks, 0.8, n_rows=2)
    for row, p in zip(X, truth(blocks, X)[0].clip(0, 1), strict=True):
        draws = model.impute(np.tile(row, (1000, 1)), draw=True, random_state=0)
        assert brute.largest_z_score(draws, p, p * (1 - p)) < 4.5


@pytest.mark.parametrize(("n_hidden", "n_blocks"), [(13, 1), (24, 3)])
@pytest.mark.parametrize("method", ["impute", "transform", "score_samples"])
def test_a_rows_answer_is_repeatable_and_depends_on_no_other_row(n_hidden, n_blocks, method):
    model, blocks = known_model(n_hidden, n_blocks)
    X = np.vstack([holed_rows(blocks, share, 2) for share in (0, 0.1, 0.4, 0.9)])
    answer = getattr(model, method)
    together = answer(X)
    assert_array_equal(answer(X), together)
    assert_allclose(answer(X[::-1])[::-1], together, atol=1e-6)
    assert_allclose([answer(row[None])[0] for row in X], together, atol=1e-6)


def test_sparse_rows_with_missing_cells_get_the_dense_answers():
    model, blocks = known_model(13)
    X = holed_rows(blocks, 0.3)
    for method in model.transform, model.score_samples, model.pseudo_likelihood:
        assert_allclose(method(sparse.csr_array(X)), method(X))
    assert_allclose(model.impute(sparse.csr_array(X)).toarray(), model.impute(X))


@pytest.mark.parametrize("n_hidden", [12, 24])
def test_a_frames_answers_agree_with_the_scores_of_its_complete_rows(n_hidden):
    X = brute.clustered("mixed", 500)[0]
    X = X.assign(visits=X["visits"].clip(upper=4))[["visits", "town", "grade", "member"]]
    model = IPQNRBM(n_hidden, n_iter=10, random_state=0).fit(X)
    rows = pd.DataFrame(itertools.product(*(X[c].unique() for c in X)), columns=X.columns)
    rows["p"] = np.exp(model.score_samples(rows))
    assert_allclose(rows["p"].sum(), 1, atol=0.02)  # the rest is for values that were never seen
    known = pd.DataFrame({"visits": np.nan, "town": None, "grade": None, "member": [True, False]})
    shares = rows.groupby(["member", "town"])["p"].sum().unstack().iloc[::-1]
    shares = shares[model.column_values("town")]
    expected = shares.div(shares.sum(axis=1), axis=0)
    assert_allclose(np.exp(model.score_samples(known)), shares.sum(axis=1), atol=0.02)
    assert_allclose(model.column_probabilities(known, "town"), expected, atol=0.02)
    filled = model.impute(known)
    assert filled["town"].tolist() == expected.idxmax(axis=1).tolist()
    visits = [np.average(g["visits"], weights=g["p"]) for _, g in rows.groupby("member")]
    assert_allclose(filled["visits"], visits[::-1], atol=0.06)


@pytest.mark.parametrize("kind", ["binary", "categorical", "gaussian", "numeric"])
def test_a_column_that_never_had_a_value_stays_missing_and_changes_no_answer(kind):
    X = np.c_[brute.clustered(kind, 200)[0], np.full(200, np.nan)]
    model = IPQNRBM(4, visible=kind, n_iter=5, random_state=0).fit(X)
    with pytest.warns(UserWarning, match="stays missing"):
        assert_array_equal(model.impute(X), X)
    assert_allclose(model.score_samples(np.nan_to_num(X, nan=1)), model.score_samples(X), atol=1e-6)


def test_column_probabilities_names_what_it_cannot_answer():
    X = brute.clustered("gaussian", 50)[0]
    model = IPQNRBM(2, visible="gaussian", n_iter=1).fit(X)
    with pytest.raises(ValueError, match="no column 'age'"):
        model.column_probabilities(X, "age")
    with pytest.raises(ValueError, match="column 1.*no levels"):
        model.column_probabilities(X, 1)
