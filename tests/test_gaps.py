"""With missing="level", a gap is a value of its own."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skipqn import IPQNRBM

from .test_frames import COLUMNS, FLAGS, WORDS, N, blanks, frame_of, holed

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fit(X, **options):
    options = {"n_components": 4, "n_iter": 2, "missing": "level", "random_state": 0} | options
    return IPQNRBM(**options).fit(X)


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    died = pd.Series(rng.random(600) < 0.3)
    cells = {
        "cause": rng.choice(list("abc"), 600),
        "days": rng.integers(40, size=600),
        "at_home": rng.integers(2, size=600),
    }
    table = pd.DataFrame(cells).where(died).assign(died=died)
    return table, fit(table, n_iter=60)


def test_samples_have_gaps_where_a_column_does_not_apply(patients):
    table, model = patients
    assert model.visible_types_ == ["categorical", "numeric", "categorical", "binary"]
    drawn = model.sample(2000)
    assert drawn.dtypes.equals(table.dtypes)
    assert_allclose(drawn.isna().mean(), table.isna().mean(), atol=0.05)
    for name in "cause", "days", "at_home":
        assert np.mean(drawn[name].isna() == drawn["died"]) < 0.03


def test_a_gap_can_be_given_and_is_never_filled(patients):
    table, model = patients
    assert model.sample(200, given={"died": True})["days"].isna().mean() < 0.1
    for name in "days", "cause":
        drawn = model.sample(200, given={name: None})
        assert drawn[name].isna().all() and drawn["died"].mean() < 0.1
    for draw in False, True:
        filled = model.impute(table.assign(died=None), draw=draw)
        assert filled.drop(columns="died").equals(table.drop(columns="died"))
        assert np.mean(filled["died"] == table["died"]) > 0.98


def test_an_image_has_no_gap_levels(digits):
    X = np.where(np.eye(200, 64), np.nan, digits[0][:200])
    assert set(fit(X).visible_types_) == {"binary"}


def test_a_gap_and_the_values_sum_to_one():
    x = np.random.default_rng(0).choice([np.nan, 1, 2, 3, 4], (2000, 1))
    p = np.exp(fit(x, n_iter=10).score_samples([[np.nan], [1], [2], [3], [4]]))
    assert_allclose(p, 0.2, atol=0.025)
    assert_allclose(p.sum(), 1, atol=0.002)


@pytest.mark.parametrize(("library", "name"), COLUMNS)
def test_gaps_come_back_in_every_dtype(library, name):
    column = holed(COLUMNS[library, name], np.arange(N) % 3 == 0)
    frame = frame_of(library, x=column, y=WORDS.tolist(), z=FLAGS)
    drawn = pickle.loads(pickle.dumps(fit(frame))).sample(200)
    assert list(drawn.dtypes) == list(frame.dtypes)
    assert_allclose(blanks(drawn).mean(axis=0), blanks(frame).mean(axis=0), atol=0.13)


@pytest.mark.parametrize("visible", ["binary", "gaussian"])
def test_a_unit_with_no_levels_refuses_gaps(visible):
    with pytest.raises(ValueError, match=r"column 'b'.*marginalize"):
        fit(pl.DataFrame({"a": [0, 1, 1], "b": [1, None, 0]}), visible=visible)


def test_every_feature_has_a_name(patients):
    table = patients[0].assign(a=lambda t: t.index % 2, b=lambda t: 1 - t.a)
    encoding = fit(table)._encoding
    names = encoding.feature_names
    assert len(set(names)) == len(names) == encoding.layer.n_features
    assert {"a_group=none", "b", "died", "cause=b", "cause=missing", "days_basis0"} < set(names)
    assert names[-1] == "days=missing"
