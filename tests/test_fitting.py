"""Streams, warm starts, early stopping, progress, interruption and random state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM
from skipqn._training.solvers.first_order import FirstOrder
from skipqn._training.solvers.ipqn import IPQN

from . import brute


def stream(model, X, size, n_passes):
    for _ in range(n_passes):
        for start in range(0, len(X), size):
            model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize(("size", "n_passes"), [(30, 12), (1797, 25)])
def test_repeated_passes_come_within_3_percent_of_fit(RBM, size, n_passes, bits):
    streamed = stream(RBM(12, random_state=0), bits, size, n_passes)
    assert streamed.score(bits) > 1.03 * RBM(12, random_state=0).fit(bits).score(bits)


def test_chunks_of_one_row(bits):
    streamed = stream(IPQNRBM(12, random_state=0), bits, 1, 1)
    assert streamed.score(bits) > 1.03 * IPQNRBM(12, random_state=0).fit(bits).score(bits)
    assert len(streamed.history_["time"]) <= 1000


def test_a_stream_learns_its_range_and_refuses_another_scale(digits):
    X = digits[0]
    model = stream(IPQNRBM(4), X[:200], 1, 1)
    assert_array_equal(model.feature_range_, [[0] * 64, [16] * 64])
    with pytest.raises(ValueError, match="feature_range"):
        model.partial_fit(16 * X[:50])


def test_partial_fit_and_warm_start_carry_on(RBM, bits):
    model = RBM(12, n_iter=10, random_state=0).fit(bits)
    first = model.score(bits)
    assert model.partial_fit(bits[:1]).score(bits) > first - 0.1
    assert model.set_params(warm_start=True).fit(bits).score(bits) > first + 0.1
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=5).fit(bits)


def test_history_has_a_record_for_each_pass(RBM, bits):
    history = RBM(12, n_iter=7, random_state=0).fit(bits).history_
    assert_array_equal(history["n_iter"], np.arange(1, 8))
    assert {len(values) for values in history.values()} == {7}
    assert history["reconstruction_score"][-1] > history["reconstruction_score"][0]


def test_early_stopping_prevents_overfitting(bits):
    options = {"n_components": 16, "alpha": 0.0, "n_iter": 2000, "random_state": 0}
    early = IPQNRBM(early_stopping=True, validation_fraction=0.2, **options).fit(bits[:150])
    assert early.n_iter_ < 500
    assert np.argmax(early.history_["validation_score"]) == len(early.history_["time"]) - 11
    assert early.score(bits[1000:]) > IPQNRBM(**options).fit(bits[:150]).score(bits[1000:]) + 3


def test_verbose_shows_a_bar_and_changes_nothing(RBM, bits, capsys):
    quiet = RBM(8, n_iter=3, random_state=0).fit(bits)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(clone(quiet).set_params(verbose=1).fit(bits).components_, quiet.components_)
    assert "100%" in capsys.readouterr().err


class StopAfter(FitCallback):
    def __init__(self, n_passes):
        self.n_passes, self.scores = n_passes, []

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.scores.append(fitted_estimator.score(X))
        return len(self.scores) == self.n_passes


def test_callbacks_see_a_usable_model_and_can_stop_the_fit(RBM, bits):
    callback = StopAfter(3)
    model = RBM(12, n_iter=9, random_state=0).set_callbacks(callback).fit(bits)
    assert callback.scores[0] < callback.scores[2] == callback.scores[3] == model.score(bits)
    assert model.n_iter_ == 3


def test_scikit_learns_scoring_monitor(bits):
    monitor = ScoringMonitor(scoring=lambda estimator, X, y=None: estimator.score(X))
    model = IPQNRBM(12, n_iter=4, random_state=0)
    plain = clone(model).fit(bits)
    assert_array_equal(model.set_callbacks(monitor).fit(bits).components_, plain.components_)
    assert len(monitor.get_logs().data) >= 4


@pytest.mark.parametrize("n_steps", [0, 60])
def test_ctrl_c_raises_and_leaves_a_usable_model(n_steps, bits, monkeypatch):
    model, advance = IPQNRBM(12, n_iter=1, random_state=0).fit(bits[:, :20]), IPQN.noisy_step

    def interrupted(self, state, *rest):
        if state.n_steps == n_steps:
            raise KeyboardInterrupt
        return advance(self, state, *rest)

    monkeypatch.setattr(IPQN, "noisy_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_iter=100).fit(bits)
    X = bits if n_steps else bits[:, :20]
    assert model.score(X) > brute.independent_columns(X, X)


def test_a_failure_inside_partial_fit_leaves_the_model_whole(bits, monkeypatch):
    model, twin = (IPQNRBM(12, random_state=0).partial_fit(bits) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(IPQN, "noisy_step", FirstOrder.noisy_step)
        with pytest.raises(AttributeError):
            model.partial_fit(bits)
    assert_array_equal(model.partial_fit(bits).components_, twin.partial_fit(bits).components_)


def test_random_state_is_private_and_repeatable(RBM, bits):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (RBM(24, random_state=3).partial_fit(bits) for _ in range(2))
    assert not np.array_equal(first.sample(5), first.sample(5))
    assert not np.array_equal(first.gibbs(bits), first.gibbs(bits))
    assert_array_equal(first.partial_fit(bits).components_, second.partial_fit(bits).components_)
    assert not np.array_equal(*(RBM(4, n_iter=1).fit(bits).components_ for _ in range(2)))
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_samples_from_chains_have_the_datas_means(bits):
    assert_allclose(
        IPQNRBM(30, random_state=0).fit(bits).sample(4000).mean(axis=0),
        bits.mean(axis=0),
        atol=0.06,
    )


def test_grid_search_without_labels_prefers_the_better_model(bits):
    search = GridSearchCV(IPQNRBM(n_iter=10, random_state=0), {"n_components": [1, 12]}, cv=2)
    assert search.fit(bits).best_params_ == {"n_components": 12}


def test_stacked_rbms_in_a_grid_search_with_labels(digits):
    rbms = IPQNRBM(64, n_iter=20, random_state=0), IPQNRBM(n_iter=20, random_state=0)
    pipeline = make_pipeline(*rbms, LogisticRegression(max_iter=1000)).set_output(
        transform="pandas"
    )
    search = GridSearchCV(pipeline, {"ipqnrbm-2__n_components": [2, 40]}, cv=2).fit(*digits)
    assert search.best_score_ > 0.85


def test_metadata_routing_brings_weights_to_fit_and_score(bits):
    weights = np.arange(len(bits)) % 3
    with config_context(enable_metadata_routing=True):
        rbm = IPQNRBM(4, n_iter=2, random_state=0)
        rbm.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(rbm, {"alpha": [1.0]}, cv=2).fit(bits, sample_weight=weights)
        direct = clone(rbm).set_params(alpha=1.0).fit(bits, sample_weight=weights)
    assert_array_equal(search.best_estimator_.components_, direct.components_)


def test_a_batch_larger_than_the_data_is_the_data(digits):
    X = digits[0][:100]
    assert IPQNRBM(12, batch_size=10**9, n_iter=7).fit(X).history_["n_steps"][-1] == 7


def test_max_time_does_not_cut_a_chunk_short(bits):
    first, second = (IPQNRBM(4, max_time=t, random_state=0).partial_fit(bits) for t in (None, 1e-9))
    assert_array_equal(first.components_, second.components_)
