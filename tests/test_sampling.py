"""`sample` draws from the model's own distribution, and log Z's error is honest."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from skipqn import IPQNRBM

from . import brute

# One block is enumerated. Three have more than 2**20 states in both layers, and need chains.
SIZES = pytest.mark.parametrize("n_blocks", [1, 3], ids=["exact", "chains"])


def blocked(n_blocks, seed=0):
    """Return a model of independent blocks of 8 bits and 8 hidden units, and the blocks."""
    blocks = [brute.rugged(8, 8, seed + i) for i in range(n_blocks)]
    W, a, b = zip(*map(brute.weights, blocks), strict=True)
    model = brute.planted(block_diag(*W), np.concatenate(a), np.concatenate(b), seed=seed)
    rng, fields = np.random.default_rng(seed), []
    for block, (V, log_p) in ((block, brute.table(block, 8)) for block in blocks):
        fields.append(
            rng.choice(V, 256, p=np.exp(log_p)) @ block.components_.T + block.intercept_hidden_
        )
    # Training would have left its chains where the model has mass.
    brute.set_chains(model, np.hstack(fields) > rng.logistic(size=(256, 8 * n_blocks)))
    return model, blocks


def assert_follow(rows, V, p):
    """Compare the means of all cells and of all their pairs."""
    pairs, drawn = ((x[:, :, None] * x[:, None]).reshape(len(x), -1) for x in (V, rows))
    mean = (p @ pairs).clip(0, 1)
    assert brute.largest_z_score(drawn, mean, mean * (1 - mean) + 1e-3 * (mean > 0)) < 4.5


@SIZES
@pytest.mark.parametrize("power", [1, 2, 3])
def test_samples_follow_the_model_at_each_temperature(n_blocks, power):
    model, blocks = blocked(n_blocks)
    rows = model.sample(1500, temperature=1 / power, random_state=0)
    for block, part in zip(blocks, np.hsplit(rows, n_blocks), strict=True):
        V, log_p = brute.table(block, 8)
        assert_follow(part, V, softmax(power * log_p))
        with pytest.raises(AssertionError):
            assert_follow(part, V, softmax((2 if power == 1 else 1) * log_p))


@SIZES
@pytest.mark.parametrize("power", [1, 2])
def test_samples_follow_what_is_given(n_blocks, power):
    (model, blocks), row = blocked(n_blocks), np.r_[0, np.nan, 0, np.full(5, np.nan)]
    rows = model.sample(2000, given={0: 0, 2: 0}, temperature=1 / power, random_state=0)
    V, log_p = brute.table(blocks[0], 8)
    assert_follow(rows[:, :8], V, brute.given_cells(V, power * log_p, row)[1])


@pytest.mark.parametrize("n_components", [6, 24])
def test_samples_follow_edited_weights_between_far_modes(n_components):
    rng = np.random.default_rng(0)
    X = (rng.random((600, 24)) < np.where(rng.random((600, 1)) < 0.5, 0.08, 0.92)) * 1.0
    model = IPQNRBM(n_components, n_iter=30, random_state=0).fit(X)
    before = model.sample(3000)
    model.intercept_visible_ += 0.1
    # The edit multiplies each row's probability by exp(0.1 * its number of ones).
    expected = softmax(0.1 * before.sum(axis=1)) @ (before.mean(axis=1) > 0.5)
    is_high = model.sample(3000).mean(axis=1) > 0.5
    assert expected > np.mean(before.mean(axis=1) > 0.5) + 0.2
    assert_allclose(is_high.mean(), expected, atol=0.06)


@SIZES
def test_rows_are_as_good_as_independent_at_every_distance(n_blocks):
    model = blocked(n_blocks)[0]
    x = np.concatenate(
        [model.sample(2048, random_state=seed)[:, :8].sum(axis=1) for seed in (0, 1)]
    )
    x = (x - x.mean()) / x.std()
    assert np.abs(np.correlate(x, x, "full")[len(x) :]).max() / len(x) < 0.09


@SIZES
def test_rows_repeat_no_more_often_than_independent_ones_do(n_blocks):
    model, blocks = blocked(n_blocks)
    counts = np.unique(model.sample(2000, random_state=0), axis=0, return_counts=True)[1]
    chance = np.prod([np.exp(2 * brute.table(block, 8)[1]).sum() for block in blocks])
    assert counts @ (counts - 1) < 1.5 * chance * 2000**2 + 50


@SIZES
@pytest.mark.parametrize("method", ["sample", "gibbs", "impute"])
def test_random_state_repeats_draws_and_copies_without_one_draw_apart(n_blocks, method):
    model = blocked(n_blocks)[0]
    X = np.where(np.eye(8 * n_blocks), 1, np.nan).repeat(4, axis=0)

    def draw(model, **options):
        options |= {"draw": True} if method == "impute" else {}
        return getattr(model, method)(30 if method == "sample" else X, **options)

    first = draw(model, random_state=5)
    assert not np.array_equal(draw(model), draw(model))
    assert not np.array_equal(draw(model, random_state=6), first)
    assert_array_equal(draw(model, random_state=5), first)
    generator = np.random.default_rng(0)
    assert not np.array_equal(*(draw(model, random_state=generator) for _ in range(2)))
    saved = pickle.dumps(model.set_params(random_state=None))
    assert not np.array_equal(draw(pickle.loads(saved)), draw(pickle.loads(saved)))
    assert_array_equal(draw(copy.deepcopy(model), random_state=5), first)


def test_given_takes_a_frames_names_and_values():
    X = brute.clustered("mixed", 1500)[0]
    model = IPQNRBM(6, n_iter=20, random_state=0).fit(X)
    rows = model.sample(2000, given={"town": "Derby", "height": 171.25, "member": True})
    assert rows.dtypes.equals(X.dtypes)
    assert (rows[["town", "height", "member"]] == ["Derby", 171.25, True]).all(axis=None)
    visits = model.sample(2000, given={"town": "Derby"})["visits"].mean()
    assert_allclose(visits, X.loc[X["town"] == "Derby", "visits"].mean(), atol=0.7)
    assert (model.sample(2, given=X.dropna().iloc[0].to_dict()) == X.dropna().iloc[0]).all(
        axis=None
    )
    for given, message in ({"city": "Ayr"}, "no column 'city'"), ({"town": "Ely"}, "town"):
        with pytest.raises(ValueError, match=message):
            model.sample(given=given)


@pytest.mark.parametrize("temperature", [0, -1, 0.7, 2, 1e-3, np.nan, np.inf, 5e-324, "cold"])
def test_other_temperatures_are_refused(temperature):
    with pytest.raises(ValueError, match="temperature must be 1, 1/2"):
        blocked(1)[0].sample(temperature=temperature)


def true_log_z(blocks):
    V, total = brute.states(8), 0
    for W, a, b in map(brute.weights, blocks):
        total += logsumexp(V @ a + np.logaddexp(0, V @ W.T + b).sum(axis=1))
    return total


def test_log_zs_standard_error_covers_the_truth_on_large_models():
    z_scores = []
    for seed in range(12):
        model, blocks = blocked(8, 10 * seed)
        value, error, method = model.log_partition()
        assert (method, error < 0.2) == ("ais", True)
        z_scores.append((value - true_log_z(blocks)) / error)
    assert np.abs(z_scores).max() < 4
    assert 0.4 < np.sqrt(np.mean(np.square(z_scores))) < 1.8


def test_a_tolerance_is_met_and_later_scores_use_the_result(capsys):
    model, blocks = blocked(4)
    rough = model.log_partition(tolerance=1.0)
    fine = model.set_params(verbose=1).log_partition(tolerance=0.7 * rough.standard_error)
    assert "log Z" in capsys.readouterr().err
    assert (
        abs(fine.value - true_log_z(blocks)) / 4 < fine.standard_error <= 0.7 * rough.standard_error
    )
    assert model.log_partition() == model.log_partition(tolerance=1.0) == fine
    assert_allclose(model.score_samples(np.eye(32)), -model.free_energy(np.eye(32)) - fine.value)
    with pytest.raises(ValueError, match="tolerance"):
        model.log_partition(tolerance=0)


def test_a_tolerance_out_of_reach_gives_a_warning(monkeypatch):
    monkeypatch.setattr("skipqn._inference.analysis._MAX_SWEEPS", 10_000)
    with pytest.warns(ConvergenceWarning, match="above the tolerance of 1e-06"):
        blocked(3)[0].log_partition(tolerance=1e-6)
