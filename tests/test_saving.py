"""Saved models. A fixture is never rewritten: a new format gets a new one beside it."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skipqn import IPQNRBM

from .brute import KINDS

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
    score, rows, later = model.score(X), model.sample(3), model.partial_fit(X).score(X)
    for copy in copies:
        assert copy.score(X) == score
        assert_array_equal(copy.sample(3), rows)
        assert_allclose(copy.partial_fit(X).score(X), later, rtol=0.2)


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


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade skipqn"):
        IPQNRBM().__setstate__(IPQNRBM().__getstate__() | {"_format_version": 99})
