"""A fit chooses its length and its prior, and checks the shares of its clusters."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skipqn import HFRBM, IPQNRBM
from skipqn._estimators.preparation import prepare_fit
from skipqn._training import settings
from skipqn._training.control import balance, course, schedule
from skipqn._training.dataset import observations
from skipqn._training.loop import Loop

SHARES = [0.6, 0.3, 0.1]


def far_clusters(n_rows, width=120, seed=0):
    """Return rows of bits that no chain can travel between, and the clusters' centres."""
    centres, rng = np.random.default_rng(0).random((3, width)) < 0.5, np.random.default_rng(seed)
    return centres[rng.choice(3, n_rows, p=SHARES)] ^ (rng.random((n_rows, width)) < 0.05), centres


def shares(X, centres):
    return np.bincount((X[:, None] != centres).sum(axis=2).argmin(axis=1), minlength=3) / len(X)


def test_a_fit_stops_by_itself_near_the_truth():
    X, test = far_clusters(1500)[0], far_clusters(2000, seed=1)[0]
    model = IPQNRBM(16, random_state=0).fit(X)
    truth = 120 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95)) + SHARES @ np.log(SHARES)
    assert model.converged_
    assert_allclose(model.score(test), truth, rtol=0.03)


def test_a_fit_that_reaches_its_bound_says_so(bits, monkeypatch):
    monkeypatch.setattr(settings, "MAX_STEPS", 60)
    with pytest.warns(ConvergenceWarning, match="Set n_iter or max_time"):
        assert not IPQNRBM(32, random_state=0).fit(bits).converged_


@pytest.mark.parametrize(("n_hidden", "expectation"), [(16, "auto"), (8, "exact")])
def test_the_final_check_mends_a_lopsided_model(n_hidden, expectation, monkeypatch):
    (X, centres), balanced, errors = far_clusters(1500), course.balanced, []

    def after_harm(loop, state, *rest):
        lean = np.zeros_like(state.average.theta)
        state.average.coupling.split(lean)[0][:-1, -1] = 0.05 * (centres[2] - 0.5) - 0.05 * (
            centres[0] - 0.5
        )
        harmed = state._replace(average=state.average.moved(lean))
        return balanced(loop, harmed, *rest) if errors else harmed

    monkeypatch.setattr(course, "balanced", after_harm)
    for _ in range(2):
        model = IPQNRBM(n_hidden, expectation=expectation, batch_size=256, random_state=0)
        samples = model.fit(X).sample(4000)
        errors.append(np.abs(shares(samples, centres) - shares(X, centres)).max())
    assert errors[0] > 0.2
    assert errors[1] < 0.04


def test_noise_gets_a_stronger_prior_than_structure_of_the_same_shape():
    X = far_clusters(400, width=60)[0]
    noise = np.random.default_rng(0).permuted(X, axis=0)
    structured, shuffled = (IPQNRBM(32, random_state=0).fit(x).alpha_ for x in (X, noise))
    assert shuffled > 1.5 * structured


def test_max_time_covers_the_final_check(bits, monkeypatch):
    now, step, check = [0.0], Loop.step, course.balanced

    def taking(seconds, function):
        def slow(*arguments):
            now[0] += seconds
            return function(*arguments)

        return slow

    monkeypatch.setattr(schedule.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Loop, "step", taking(1, step))
    monkeypatch.setattr(course, "balanced", taking(30.5, check))
    IPQNRBM(24, max_time=600, random_state=0).fit(bits[:300])
    assert 590 < now[0] <= 601
    assert now[0] % 1 == 0.5


@pytest.mark.parametrize(("RBM", "seed"), list(itertools.product([IPQNRBM, HFRBM], range(2))))
def test_rectified_units_do_not_run_away_on_incomplete_rows(RBM, seed, bits):
    X = bits[:300, 16:40]
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    model = RBM(14, visible="categorical", hidden="relu", n_iter=50, random_state=seed).fit(holed)
    assert model.score(X) > -8


def test_mending_that_raises_a_mode_is_undone(monkeypatch):
    X, centres = far_clusters(1500)

    def harmful(loop, state, *rest):
        lean = np.zeros_like(state.average.theta)
        state.average.coupling.split(lean)[0][:-1, -1] = 0.2 * (centres[2] - 0.5)
        return lean

    monkeypatch.setattr(balance, "_NEGLIGIBLE", -1)
    monkeypatch.setattr(balance, "_SMALL", -1)
    monkeypatch.setattr(balance, "_mending_step", harmful)
    samples = IPQNRBM(16, random_state=0).fit(X).sample(4000)
    assert shares(samples, centres)[2] < 0.5


def test_repeated_passes_keep_a_frequent_rows_observations():
    once = np.r_[np.ones(500), 2, 2, 400]
    assert_allclose(observations(3 * once, lambda: 60), once)
    survey = np.random.default_rng(0).lognormal(5, 1, 500).round()
    assert_allclose(observations(survey, lambda: 60), 1)


@pytest.mark.parametrize("visible", ["binary", "categorical"])
def test_automatic_sparsity_is_only_for_bits(visible, digits):
    X = digits[0][:400, 20:44] // 6
    plain, sparse = (
        IPQNRBM(64, visible=visible, sparsity=s, n_iter=20, random_state=0).fit_transform(X)
        for s in (None, "auto")
    )
    assert np.array_equal(plain, sparse) == (visible == "categorical")


def test_few_rows_keep_their_small_clusters():
    rng = np.random.default_rng(0)
    centres = rng.random((4, 300)) < 0.5
    X, test = (
        centres[rng.choice(4, n, p=[0.55, 0.2, 0.15, 0.1])] ^ (rng.random((n, 300)) < 0.05)
        for n in (80, 500)
    )
    chosen, weak, strong = (
        np.mean([IPQNRBM(16, alpha=a, random_state=seed).fit(X).score(test) for seed in range(3)])
        for a in ("auto", 0.1, 8)  # the last is the first guess for many such rows
    )
    assert chosen > max(weak - 4, strong + 8)


def test_the_last_mending_step_cannot_raise_a_row_by_much(monkeypatch):
    X, changes, balanced = far_clusters(1500)[0], [], course.balanced

    def for_one_row(loop, state, shares):
        step = np.zeros_like(state.average.theta)
        state.average.coupling.split(step)[0][:-1, -1] = 3 * (X[0] - X.mean(axis=0))
        return step

    def watched(loop, state, *rest):
        after, v = balanced(loop, state, *rest), X.astype(np.float32)
        changes.append(after.average.log_visible(v) - state.average.log_visible(v))
        return after

    monkeypatch.setattr(balance, "_NEGLIGIBLE", -1)
    monkeypatch.setattr(balance, "_SMALL", np.inf)
    monkeypatch.setattr(balance, "_mending_step", for_one_row)
    monkeypatch.setattr(course, "balanced", watched)
    IPQNRBM(16, random_state=0).fit(X)
    assert 0.1 < changes[0].max() - changes[0].mean() < 1.6


def test_the_kept_chains_have_the_rows_shares():
    X, centres = far_clusters(1500)
    for seed in range(2):
        model = IPQNRBM(16, n_iter=120, random_state=seed)
        *_, report = prepare_fit(model._call(X)).steps
        assert_allclose(shares(report.state.chains.v, centres), shares(X, centres), atol=0.015)


def test_the_final_check_finds_a_heavy_mode_that_only_noise_leads_to(monkeypatch):
    X, balanced, counts = far_clusters(1500)[0], course.balanced, []

    def after_harm(loop, state, *rest):
        """Give a spare unit to the row of all ones."""
        model = state.average
        theta, ones = model.theta.copy(), np.ones((1, 120), np.float32)
        matrix = model.coupling.split(theta)[0]
        unit = np.abs(matrix[:-1, :-1]).sum(axis=0).argmin()
        matrix[:-1, unit], matrix[-1, unit] = 12.0, -12.0 * 120
        top = model.log_visible(X.astype(np.float32)).max()
        matrix[-1, unit] += top + 25 - model.log_visible(ones)[0]
        harmed = state._replace(average=model.with_theta(theta))
        return balanced(loop, harmed, *rest) if counts else harmed

    monkeypatch.setattr(course, "balanced", after_harm)
    for _ in range(2):
        counts.append(np.mean(IPQNRBM(16, random_state=0).fit(X).sample(500).mean(axis=1) > 0.9))
    assert counts[0] > 0.9
    assert counts[1] < 0.02


@pytest.mark.parametrize("RBM", [IPQNRBM, HFRBM])
def test_one_rare_row_does_not_become_a_mode(RBM):
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 64)) < 0.01
    X[::1000, :30] = True
    for seed in range(3):  # with no bound on the row's rise, half the seeds score below -13
        assert RBM(200, n_iter=3, random_state=seed).fit(X).score(X[:5000]) > -3.9


def test_a_large_set_is_read_several_times():
    X = np.random.default_rng(0).random((100_000, 24)) < 0.5
    assert IPQNRBM(8, random_state=0).fit(X).n_iter_ >= 6


@pytest.mark.parametrize(("width", "n_hidden", "sums_visible"), [(400, 24, True), (64, 256, False)])
def test_the_noisier_layer_is_summed_out(width, n_hidden, sums_visible, bits):
    X = np.resize(bits[:500].T > 0, (width, 500)).T ^ (
        np.random.default_rng(0).random((500, width)) < 0.1
    )
    model = IPQNRBM(n_hidden, n_iter=60, random_state=0)
    *_, report = prepare_fit(model._call(X)).steps
    assert report.state.sampler.sums_visible == sums_visible


def test_a_fit_to_incomplete_rows_stays_in_single_precision():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 120)) < 0.5, np.nan, far_clusters(300)[0])
    model = IPQNRBM(16, n_iter=200, random_state=0)
    *_, report = prepare_fit(model._call(X)).steps
    assert report.state.average.theta.dtype == np.float32


def test_few_rows_do_not_get_thousands_of_passes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2)) @ rng.normal(size=(2, 30)) + 0.05 * rng.normal(size=(150, 30))
    assert IPQNRBM(64, random_state=0).fit(X).n_iter_ < 600


def test_a_fit_that_still_learns_earns_more_steps(bits):
    noise = np.random.default_rng(0).permuted(bits, axis=0)
    real, shuffled = (
        IPQNRBM(64, random_state=0).fit(x).history_["n_steps"][-1] for x in (bits, noise)
    )
    assert shuffled < 350 and real > 2 * shuffled


def test_only_clustered_data_pays_for_the_guards(monkeypatch):
    checked = []
    monkeypatch.setattr(course, "balanced", lambda loop, state, budget: checked.append(1) or state)
    X = far_clusters(1500)[0]
    IPQNRBM(24, random_state=0).fit(np.random.default_rng(0).permuted(X, axis=0))
    assert not checked
    IPQNRBM(24, random_state=0).fit(X)
    assert checked
