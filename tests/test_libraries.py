"""Agreement with joblib, scikit-learn's routing and callbacks, and PyTorch."""

import copy
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.callback import CallbackContext
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from threadpoolctl import threadpool_info, threadpool_limits

from skipqn import IPQNRBM, RBMClassifier, RBMImputer
from skipqn._estimators.base import BaseRBM
from skipqn.metrics import kl_divergence, log_likelihood
from skipqn.model_selection import compare_sample_sizes

from . import brute

OPTIONS = {"train_sizes": [40, 100], "cv": 2, "random_state": 0}


@pytest.fixture
def X():
    return brute.clustered("binary", 240)[0]


@pytest.fixture
def torch():
    with config_context(array_api_dispatch=True):
        yield pytest.importorskip("torch")


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


class ThreadCounter(BaseEstimator):
    def fit(self, X, y=None):
        self.n_threads_ = blas_threads()
        return self

    def score(self, X, y=None):
        return max(self.n_threads_, blas_threads())


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_backends_agree_and_leave_the_blas_limit_as_it_was(backend, X):
    estimators = {"rbm": IPQNRBM(4, n_iter=3), "threads": ThreadCounter()}
    serial = compare_sample_sizes(estimators, X, **OPTIONS)
    with threadpool_limits(2), joblib.parallel_config(backend=backend):
        before = blas_threads()
        result = compare_sample_sizes(estimators, X, n_jobs=2, **OPTIONS)
        assert blas_threads() == before
    assert_array_equal(result.test_scores["rbm"], serial.test_scores["rbm"])
    assert (result.test_scores["threads"] == 1).all()


@pytest.mark.parametrize("routing", [True, False])
def test_a_search_brings_weights_to_log_likelihood(routing, X):
    weights, cv = 1 + 9 * X[:, 0], [(np.arange(120), np.arange(120, 240))]
    rbm = IPQNRBM(3, alpha=1.0, n_iter=3, random_state=0)
    direct = clone(rbm).fit(X[:120], sample_weight=weights[:120])
    scores = brute.log_likelihood(X[120:], *brute.weights(direct))
    with config_context(enable_metadata_routing=routing):
        rbm = rbm.set_fit_request(sample_weight=True) if routing else rbm
        search = GridSearchCV(rbm, {"alpha": [1.0]}, scoring=log_likelihood, cv=cv)
        found = [search.fit(X, sample_weight=weights).best_score_]
        if routing:
            params = {"sample_weight": weights}
            found += [*cross_val_score(rbm, X, scoring=log_likelihood, cv=cv, params=params)]
    assert_allclose(found, np.average(scores, weights=weights[120:]), rtol=1e-6)


@pytest.mark.parametrize("kind", [IPQNRBM, BernoulliRBM])
def test_metrics_see_through_frozen_estimators(kind, X):
    X, p = X[:, :4], np.full(16, 1 / 16)
    rbm = kind(3, n_iter=3, random_state=0).fit(X)
    frozen, expected = FrozenEstimator(rbm), brute.log_likelihood(X, *brute.weights(rbm)).mean()
    inside = make_pipeline(Binarizer(), frozen).fit(X)
    for estimator in frozen, inside, FrozenEstimator(inside):
        assert_allclose(log_likelihood(estimator, X), expected, rtol=1e-6)
    assert kl_divergence(frozen, p) == kl_divergence(rbm, p)


def test_a_fit_without_callbacks_never_touches_their_hooks(RBM, X, monkeypatch):
    def touched(*arguments, **options):
        raise AssertionError("a callback hook was used")

    monkeypatch.setattr(BaseRBM, "_init_callback_context", touched)
    for name in "call_on_fit_task_begin", "call_on_fit_task_end", "subcontext":
        monkeypatch.setattr(CallbackContext, name, touched)
    RBM(3, n_iter=2).fit(X).partial_fit(X)
    RBMClassifier(RBM(3, n_iter=2)).fit(X, X[:, 0])


@pytest.mark.parametrize("kind", ["binary", "gaussian"])
def test_tensors_that_track_gradients_are_detached(kind, torch):
    X = torch.tensor(brute.clustered(kind, 100)[0], requires_grad=True)
    weights = torch.ones(100, requires_grad=True)
    model = IPQNRBM(3, visible=kind, n_iter=2).fit(X, sample_weight=weights).partial_fit(X)
    H = model.transform(X)
    results = [model.components_, H, model.score_samples(X), model.gibbs(X), model.impute(X)]
    results.append(model.inverse_transform(H.clone().requires_grad_()))
    assert not any(result.requires_grad for result in results)


def test_deepcopy_keeps_tensors_and_shares_none(torch, X):
    X = torch.tensor(X)
    model = IPQNRBM(3, random_state=0).partial_fit(X)
    twin, score = copy.deepcopy(model), model.score(X)
    assert torch.equal(
        copy.deepcopy(model).partial_fit(X).components_, twin.partial_fit(X).components_
    )
    copy.deepcopy(model).components_.zero_()
    assert model.score(X) == score
    assert torch.equal(model.partial_fit(X).components_, twin.components_)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_tensors_are_read_as_float32(dtype, torch, X):
    half = torch.tensor(X, dtype=getattr(torch, dtype))
    model, twin = (IPQNRBM(3, n_iter=2, random_state=0).fit(x) for x in (half, half.float()))
    assert torch.equal(H := model.transform(half), twin.transform(half.float()))
    assert_allclose(model.inverse_transform(H.to(half.dtype)), twin.inverse_transform(H), atol=0.02)
    half[0, 0] = torch.nan
    assert 0 <= model.impute(half)[0, 0] <= 1


def test_a_memory_map_goes_to_a_device_a_block_at_a_time(torch, tmp_path):
    rows = np.random.default_rng(0).random((50, 512)) < 0.3
    np.save(tmp_path / "X.npy", np.tile(rows.astype(np.float32), (400, 1)))
    X, model = np.load(tmp_path / "X.npy", "r"), IPQNRBM(2, n_iter=1, batch_size=1000, device="cpu")
    model.fit(X[:50])
    tracemalloc.start()
    model.fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * X.nbytes


def test_a_device_without_float64_is_refused(torch, X):
    with pytest.raises(ValueError, match="'cpu' or a CUDA device. Got 'mps'"):
        IPQNRBM(device="mps").fit(X)


def test_a_missing_device_falls_back_but_a_failing_one_does_not(torch, X, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: out of memory")

    model = IPQNRBM(3, n_iter=2).fit(X)
    features = model.transform(X)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert_array_equal(model.set_params(device="cuda").transform(X), features)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "zeros", fail)
    for method in model.transform, model.fit:
        with pytest.raises(RuntimeError, match="CUDA error"):
            method(X)


def test_a_stream_of_tensors_carries_on_after_it_is_saved(torch, X):
    X = torch.tensor(X)
    model = pickle.loads(pickle.dumps(IPQNRBM(3, random_state=0).partial_fit(X)))
    score = model.score(X)
    assert model.partial_fit(X).partial_fit(X).score(X) > score
    assert isinstance(model.components_, torch.Tensor)


def test_wrappers_may_be_frozen_in_a_pipeline(X):
    holed = np.where(np.eye(*X.shape), np.nan, X)
    imputer = RBMImputer(IPQNRBM(3, n_iter=2)).fit(X)
    assert_array_equal(
        make_pipeline(FrozenEstimator(imputer)).fit_transform(holed), imputer.transform(holed)
    )
