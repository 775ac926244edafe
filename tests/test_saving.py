"""Saved models. A fixture is never rewritten: a new format gets a new one beside it."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skipqn import IPQNRBM
from skipqn._estimators.attributes import HIDDEN_LAYERS
from skipqn._tables import saved
from skipqn._tables.encoders.encoder import Encoder

from .brute import KINDS, clustered

FIXTURES = sorted((Path(__file__).parent / "saved").glob("format-*.pkl"))


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "skipqn" or module.startswith("numpy"), (module, name)
        return super().find_class(module, name)


@pytest.mark.parametrize("visible", KINDS)
def test_a_saved_model_holds_no_internal_class_and_carries_on(RBM, visible, bits, tmp_path):
    X = bits[:200]
    model = RBM(5, visible=visible, random_state=0).partial_fit(X)
    model.score(X)
    joblib.dump(model, tmp_path / "model.joblib")
    copies = (
        PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load(),
        joblib.load(tmp_path / "model.joblib", "r"),
    )
    score, rows = model.score(X), model.sample(3)
    for copy in copies:
        assert copy.score(X) == score
        assert_array_equal(copy.sample(3), rows)
        assert copy.partial_fit(X).score(X) > score - 0.1


def test_there_is_a_fixture_for_the_current_format():
    assert (
        max(path.stem for path in FIXTURES)[:8]
        == f"format-{IPQNRBM().__getstate__()['_format_version']}"
    )


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_models_from_every_release_open_whole(path):
    for model, X, features, scores in pickle.loads(path.read_bytes()):
        assert_allclose(model.transform(X), features)
        assert_allclose(model.score_samples(X), scores)
        assert model.sample(2).shape == (2, X.shape[1])
        assert np.isfinite(model.partial_fit(X).score(X))


def released_models():
    return [case for path in FIXTURES for case in pickle.loads(path.read_bytes())]


def test_the_fixtures_hold_every_estimator_encoder_and_hidden_type():
    models = [model for model, *_ in released_models()]
    assert len({type(model) for model in models}) == 4
    encoders = {type(encoder) for model in models for encoder in model._encoding.encoders}
    assert encoders == {kind for kind in saved._CLASSES.values() if issubclass(kind, Encoder)}
    hidden = {kind for model in models for kind in model.hidden_types_}
    assert hidden == set(HIDDEN_LAYERS)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_released_models_clone_save_again_and_train_further():
    for model, X, features, scores in released_models():
        again = PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()
        assert_allclose(again.score_samples(X), scores)
        fresh = clone(model).set_params(n_iter=1).fit(X)
        assert {name for name in vars(fresh) if name.endswith("_")} <= set(vars(model))
        assert fresh.transform(X).shape == features.shape
        assert model.gibbs(X).shape == model.impute(X).shape == X.shape
        assert model.inverse_transform(features).shape == X.shape
        assert np.isfinite(model.set_params(feature_temperature="auto").transform(X)).all()
        assert model.partial_fit(X).partial_fit(X).score(X) > scores.mean() - 1
        assert again.set_params(warm_start=True, n_iter=5).fit(X).score(X) > scores.mean() - 0.5


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_model_of_a_frame_is_saved_whole(library):
    X = clustered("mixed", 200)[0].assign(day=pd.date_range("2020-01-01", periods=200, tz="UTC"))
    X = pl.from_pandas(X) if library == "polars" else X
    model = IPQNRBM(3, n_iter=2).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.score_samples(X), model.score_samples(X))
    assert copy.sample(5, random_state=0).equals(model.sample(5, random_state=0))


def test_an_unfitted_estimator_is_saved_with_its_parameters():
    model = IPQNRBM(visible={"class": "categorical"}, hidden={"relu": 1})
    assert pickle.loads(pickle.dumps(model)).get_params() == model.get_params()


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade skipqn"):
        IPQNRBM().__setstate__(IPQNRBM().__getstate__() | {"_format_version": 99})
