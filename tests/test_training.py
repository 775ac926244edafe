"""What the trainers reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import minmax_scale

from skipqn import CDRBM, HFRBM, IPQNRBM, IPRBM
from skipqn._training.control import course, schedule

from . import brute


def spy_on_steps(monkeypatch):
    reports = []

    run = course.Course.run

    def spied(*arguments):
        for report in run(*arguments):
            reports.append(report)
            yield report

    monkeypatch.setattr(course.Course, "run", spied)
    return reports


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", [IPQNRBM(), IPQNRBM(max_sub_iter=4), HFRBM()])
def test_exact_training_never_lowers_the_penalised_likelihood(model, seed, bits, monkeypatch):
    reports, X, values = spy_on_steps(monkeypatch), bits[:300], []
    options = {"expectation": "exact", "batch_size": None, "alpha": 0.5, "n_iter": 40}
    model.set_params(n_components=5, random_state=seed, **options).fit(X)
    for report in reports:
        rbm = report.state.average
        W, a, b = rbm.weights.T, rbm.visible_bias, rbm.hidden_bias
        penalty = 0.25 * (W**2).sum() + (np.logaddexp(0, a) - a / 2).sum()
        values.append(brute.log_likelihood(X, W, a, b).mean() - penalty / len(X))
    assert np.diff(values).min() > -1e-11
    assert values[-1] > values[0] + 3


@pytest.mark.parametrize("expectation", ["exact", "sample"])
def test_a_planted_rbm_is_recovered(RBM, expectation):
    rng = np.random.default_rng(0)
    W = 2 * rng.normal(size=(4, 20))
    truth = brute.planted(W, -W.sum(axis=0) / 2, -W @ np.full(20, 0.5))
    train, test = truth.sample(5000), truth.sample(5000)
    score = RBM(6, expectation=expectation, random_state=0).fit(train).score(test)
    assert truth.score(test) - brute.independent_columns(train, test) > 1
    assert truth.score(test) - score < 0.1


@pytest.mark.parametrize("expectation", ["exact", "sample"])
def test_the_papers_algorithm_1(expectation, bits, monkeypatch):
    reports = spy_on_steps(monkeypatch)
    paper = {"batch_size": None, "completion": "sample", "step": "unit", "max_sub_iter": 5}
    model = IPQNRBM(
        8, expectation=expectation, max_cg_iter=30, tol=0.01, n_iter=30, random_state=0, **paper
    )
    model.fit(bits[:1200])
    assert [report.batch_size for report in reports] == [1200] * 30
    assert all(report.state.average is report.state.model for report in reports)
    assert model.score(bits[1200:]) > brute.independent_columns(bits[:1200], bits[1200:]) + 3.5


@pytest.mark.parametrize(
    "model",
    [CDRBM(persistent=False, n_gibbs_steps=3), IPRBM(completion="sample", persistent=False)],
)
def test_other_first_order_settings_learn(model, bits):
    model.set_params(n_components=12, random_state=0).fit(bits)
    assert model.score(bits) > brute.independent_columns(bits, bits) + 3


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_the_default_prior_keeps_features_of_small_tables(load):
    X, y = load(return_X_y=True)
    pipeline = make_pipeline(IPQNRBM(random_state=0), LogisticRegression(max_iter=1000))
    assert cross_val_score(pipeline, minmax_scale(X), y).mean() > 0.9


def test_the_default_prior_keeps_a_small_sample_from_overfitting(bits):
    default, weak = (IPQNRBM(16, alpha=a, random_state=0).fit(bits[:60]) for a in ("auto", 0.01))
    assert default.score(bits[1000:]) > brute.independent_columns(bits[:60], bits[1000:])
    assert default.score(bits[1000:]) > weak.score(bits[1000:]) + 3


def test_the_default_prior_suits_units_that_depend_on_few_columns():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.random((2000, 30)) < 0.5, 3, axis=1) ^ (rng.random((2000, 90)) < 0.1)
    default, gaussian = (
        IPQNRBM(60, l1_ratio=r, random_state=0).fit(X[:600]) for r in ("auto", 0.0)
    )
    assert default.score(X[600:]) > gaussian.score(X[600:]) + 1


@pytest.mark.parametrize(("n_columns", "n_components"), [(20, 100), (64, 20)])
def test_a_model_with_a_small_layer_has_a_gaussian_prior(n_columns, n_components, bits):
    assert IPQNRBM(n_components, n_iter=1).fit(bits[:, :n_columns]).l1_ratio_ == 0


def test_rare_clusters_do_not_become_heavy_modes():
    rng = np.random.default_rng(0)
    centres, shares = rng.random((12, 150)) < 0.15, 0.6 ** np.arange(12)
    X = centres[rng.choice(12, 3000, p=shares / shares.sum())] ^ (rng.random((3000, 150)) < 0.002)
    assert IPQNRBM(16, random_state=0).fit(X).score(X) > -5.5  # the entropy is 3.8


def test_sparsity_sets_the_mean_activation(digits):
    H = IPQNRBM(50, sparsity=0.05, random_state=0).fit_transform(digits[0])
    assert_allclose(H.mean(), 0.05, atol=0.02)


def test_max_time_finishes_the_schedule_within_its_budget(bits, monkeypatch):
    reports = spy_on_steps(monkeypatch)
    monkeypatch.setattr(schedule.Budget, "elapsed", lambda self: len(reports) / 100)
    model = IPQNRBM(12, max_time=3.0, random_state=0).fit(bits)
    assert len(reports) == 301
    assert_allclose(model.score(bits), IPQNRBM(12, random_state=0).fit(bits).score(bits), rtol=0.02)
    assert IPQNRBM(12, max_time=100.0, n_iter=2).fit(bits).n_iter_ == 2


def test_max_time_too_short_for_a_step_still_gives_a_model(bits):
    assert np.isfinite(IPQNRBM(12, max_time=1e-9).fit(bits).score(bits))


@pytest.mark.parametrize("model", [CDRBM(learning_rate=1e4), IPRBM(learning_rate=1e38)])
def test_a_diverged_fit_is_refused(model, bits):
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(n_components=12, n_iter=5).fit(bits)
    assert not hasattr(model, "components_")
