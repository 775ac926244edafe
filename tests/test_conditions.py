"""Ranges and sets in `given`, and a column's quantiles, against plain samples of the same model."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from skipqn import IPQNRBM


@pytest.fixture(scope="module")
def table():
    g = np.random.default_rng(0)
    age = g.uniform(20, 90, 1500)
    columns = {
        "age": age,
        "rooms": g.binomial(8, age / 100) + 1,
        "cost": np.where(g.random(1500) < 0.3, 0, np.round(g.gamma(2, age), 1)),
        "ward": np.where(g.random(1500) < age / 120, "a", g.choice(["b", "c"], 1500)),
        "day": pd.Timestamp("2020") + pd.to_timedelta(g.integers(0, 400, 1500), "D"),
        "member": g.random(1500) < 0.4,
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def model(table):
    return IPQNRBM(6, n_iter=40, random_state=0).fit(table)


@pytest.fixture(scope="module")
def plain(model):
    return model.sample(60_000, random_state=0)


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ({"age": slice(60, None)}, "age >= 60"),
        ({"age": slice(41.2, 43)}, "41.2 <= age <= 43"),
        ({"rooms": slice(2, 4.5), "ward": {"a", "c"}}, "2 <= rooms <= 4 and ward != 'b'"),
        ({"rooms": [2, 8], "member": True}, "rooms in [2, 8] and member"),
        ({"cost": slice(0, 20), "member": [True, False]}, "cost <= 20"),
        ({"day": slice("2020-03-01", "2020-03-20")}, "'2020-03-01' <= day <= '2020-03-20'"),
    ],
)
def test_conditions_give_the_rows_that_rejection_would(model, plain, given, query):
    rows = model.sample(3000, given=given, random_state=1)
    assert len(rows.query(query)) == len(rows)
    expected = plain.query(query)
    for name in "age", "rooms", "cost", "day":
        assert ks_2samp(*(x[name].astype("int64") for x in (rows, expected))).pvalue > 1e-3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rooms": 2.5}, "between those"),
        ({"rooms": [2, 2.5]}, "between those"),
        ({"rooms": slice(2.2, 2.8)}, "no value like"),
        ({"rooms": slice(5, 2)}, "low <= high"),
        ({"rooms": slice(2, 6, 2)}, "no step"),
        ({"rooms": []}, "empty"),
        ({"rooms": (2, 5)}, r"slice\(low, high\)"),
        ({"rooms": [2, None]}, "a gap"),
        ({"age": slice(200, None)}, "no value like"),
        ({"age": np.inf}, "infinity"),
        ({"ward": ["a", "z"]}, "never saw"),
        ({"ward": slice("a", "b")}, "no order"),
    ],
)
def test_an_impossible_condition_is_refused(model, given, message):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(given))}.*{message}"):
        model.sample(given=given)


def test_a_value_outside_the_training_range_gets_a_warning(model):
    with pytest.warns(UserWarning, match="'age'.*outside the training range"):
        assert (model.sample(3, given={"age": 120})["age"] == 120).all()


@pytest.mark.parametrize("column", ["age", "rooms", "cost"])
def test_quantiles_are_those_of_draws(model, table, column):
    q = np.array([0, 0.05, 0.3, 0.5, 0.95, 1])
    rows = table[:3].assign(ward=["a", None, "b"])
    for i, quantiles in enumerate(model.column_quantiles(rows, column, q)):
        repeated = rows.iloc[[i] * 4000].assign(**{column: np.nan})
        draws = model.impute(repeated, draw=True, random_state=0)[column].to_numpy(float)[:, None]
        assert ((draws < quantiles).mean(axis=0) <= q + 0.03).all()
        assert ((draws <= quantiles).mean(axis=0) >= q - 0.03).all()


def test_quantiles_of_dates_are_dates_and_labels_have_none(model, table):
    days = model.column_quantiles(table[:2], "day", 0.5)
    assert days.shape == (2, 1)
    assert (abs(days - table["day"].median().to_numpy()) < np.timedelta64(60, "D")).all()
    with pytest.raises(ValueError, match="'ward' is categorical"):
        model.column_quantiles(table, "ward", 0.5)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.column_quantiles(table, "age", [5, 95])
