"""Work that is too large, extreme weights, and hidden units that the user has pruned or copied."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skipqn import IPQNRBM, RBMClassifier, RBMImputer, RBMOutlierDetector, diagnostics
from skipqn._estimators import limits, preparation

from . import brute


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("n_components", "n_columns"), [(10**7, 64), (10**30, 2), (1024, 2**20), (256, 2**30)]
)
def test_a_model_too_large_is_refused_before_the_data_is_read(
    method, n_components, n_columns, monkeypatch
):
    monkeypatch.delattr(preparation, "learn_encoding")
    model, X = IPQNRBM(n_components), sparse.eye_array(5, n_columns, format="csr")
    with pytest.raises(ValueError, match=f"{n_components:,} components on {n_columns:,} .* GiB"):
        getattr(model, method)(X)
    assert not hasattr(model, "n_features_in_")


def test_levels_count_towards_a_models_size():
    with pytest.raises(ValueError, match="100,000 components on 20,000 columns or levels"):
        IPQNRBM(10**5, visible="categorical").fit(np.arange(20_000)[:, None])


def test_memory_that_the_process_cannot_have_is_named(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**70)
    with pytest.raises(MemoryError, match="GiB, which this process cannot have"):
        IPQNRBM(2**28).fit(sparse.eye_array(5, 2**28, format="csr"))


@pytest.mark.parametrize("n_samples", [10**12, np.int64(2**62), np.int32(2**31 - 1)], ids=str)
def test_a_sample_too_large_is_refused(n_samples):
    with pytest.raises(ValueError, match=f"{n_samples:,} rows needs about .* GiB"):
        IPQNRBM(2, n_iter=1).fit(np.eye(8)).sample(n_samples)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e12, 1e308])
@pytest.mark.parametrize("kind", ["binary", "gaussian", "mixed"])
def test_weights_of_any_scale_set_the_clusters_shares(kind, scale, early_stopping):
    X, cluster = brute.clustered(kind, 600)
    weights = np.where(cluster == 0, 1, 0.1)
    model = IPQNRBM(4, visible=kind.replace("mixed", "auto"), batch_size=None, random_state=0)
    model.set_params(n_iter=30, early_stopping=early_stopping)
    plain = model.fit(X).score(X, sample_weight=weights)
    assert (
        model.fit(X, sample_weight=scale * weights).score(X, sample_weight=scale * weights)
        > plain + 0.2
    )


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("kind", ["binary", "categorical", "gaussian", "mixed"])
def test_weights_that_span_all_floats_leave_the_heavy_rows(kind, early_stopping):
    X, cluster = brute.clustered(kind, 400)
    model = IPQNRBM(4, visible=kind.replace("mixed", "auto"), n_iter=10, batch_size=None)
    model.set_params(early_stopping=early_stopping, random_state=0)
    scores = model.fit(X, sample_weight=np.where(cluster == 0, 1e308, 1e-300)).score_samples(X)
    assert np.isfinite(scores).all()
    assert scores[cluster == 0].mean() > scores[cluster > 0].mean() + 3


@pytest.mark.parametrize("scale", [1e-300, 1e308])
def test_wrappers_take_weights_of_any_scale(scale):
    (X, y), inner = brute.clustered("gaussian", 300), IPQNRBM(4, n_iter=30, batch_size=None)
    options = {"sample_weight": scale * np.linspace(0.5, 1, 300)}
    flagged = RBMOutlierDetector(inner, random_state=0).fit(X, **options).predict(X) < 0
    assert_allclose(flagged.mean(), 0.1, atol=0.02)
    assert RBMClassifier(inner, random_state=0).fit(X, y, **options).score(X, y) > 0.8
    holed = np.where(np.eye(300, 6), np.nan, X)
    assert np.isfinite(RBMImputer(inner).fit(holed, **options).transform(holed)).all()


def with_units(model, units):
    model.components_ = model.components_[units]
    model.intercept_hidden_ = model.intercept_hidden_[units]
    return model


@pytest.mark.parametrize("units", [[4, 1], [0, 1, 2, 3, 4, 5, 5, 0], [5, 5, 0, 1, 2, 3]], ids=str)
@pytest.mark.parametrize("hidden", ["binary", {"binary": 0.5, "relu": 0.5}], ids=["binary", "both"])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_every_method_works_after_units_are_pruned_or_copied(start, hidden, units):
    X = brute.clustered("binary", 300)[0][:, :7]
    holed = np.where(np.eye(20, 7), np.nan, X[:20])
    model = getattr(IPQNRBM(6, hidden=hidden, n_iter=5, random_state=0), start)(X)
    features, _ = model.transform(X), model.score(X)
    model = with_units(model, units)
    for copy in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.transform(X), features[:, units], rtol=1e-6)
        assert_allclose(np.exp(copy.score_samples(brute.states(7))).sum(), 1)
        assert len(copy.get_feature_names_out()) == len(units) == copy.transform(holed).shape[1]
    results = [
        model.inverse_transform(features[:, units]),
        model.sample(3, given={0: 1}, temperature=0.5),
        model.gibbs(holed),
        model.impute(holed, draw=True),
        model.column_probabilities(holed, 2),
        model.free_energy(holed),
        model.pseudo_likelihood(holed),
        diagnostics.interactions(model, X),
    ]
    assert all(np.isfinite(np.asarray(result)).all() for result in results)
    edited, twin = model.score(X), copy.set_params(warm_start=True)
    assert twin.fit(X).components_.shape == (len(units), 7)
    assert model.partial_fit(X).score(X) > edited - 0.3


def test_a_pruned_model_trains_on_for_many_calls():
    X = brute.clustered("binary", 100)[0]
    model = IPQNRBM(6, hidden={"binary": 0.5, "relu": 0.5}, n_iter=2, warm_start=True).fit(X)
    assert with_units(model, [0, 2]).partial_fit(X).partial_fit(X).fit(X).components_.shape == (
        2,
        12,
    )


def test_a_large_pruned_model_anneals_to_the_truth(bits):
    model = with_units(IPQNRBM(30, n_iter=5, random_state=0).fit(bits), np.arange(0, 30, 3))
    assert_allclose(
        model.score_samples(bits), brute.log_likelihood(bits, *brute.weights(model)), atol=1e-3
    )
    assert_allclose(model.log_partition("ais").value, model.log_partition().value, atol=0.15)


def test_a_young_stream_keeps_the_users_edits():
    X = brute.clustered("binary", 400)[0]
    model = IPQNRBM(3, random_state=0).partial_fit(X[:100])
    model.intercept_hidden_ = np.array([-30.0, 0, 0])
    assert model.partial_fit(X[100:]).intercept_hidden_[0] < -20


def test_attributes_that_disagree_are_named():
    model = IPQNRBM(4, n_iter=1).fit(np.eye(5))
    model.components_ = model.components_[:2]
    for method in model.transform, model.score_samples, model.gibbs, model.partial_fit:
        with pytest.raises(ValueError, match=r"components_ has shape \(2, 5\)"):
            method(np.eye(5))
