"""How a table's columns are typed, how labels are matched, and what errors say."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from skipqn import IPQNRBM

from .brute import states

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 300


def fit(X, **options):
    return IPQNRBM(**{"n_components": 4, "n_iter": 2, "random_state": 0} | options).fit(X)


def groups(model):
    return [group.tolist() for group in model.one_hot_groups_]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, N),
            "pay": rng.lognormal(size=N),
            "town": rng.choice(["Ayr", "Bath", "New York"], N),
            "owns": rng.random(N) < 0.4,
            "sex": rng.choice(["f", "m"], N),
            "grade": pd.Categorical(rng.integers(1, 5, N)),
            "born": np.datetime64("2000-01-01", "s") + 86_400 * rng.integers(900, size=N),
        }
    )


TYPES = ["numeric", "numeric", "categorical", "binary", "binary", "categorical", "numeric"]


def test_each_column_is_typed_by_its_dtype_and_values(table, rng):
    pair = rng.integers(2, size=N)
    table = table.assign(
        year=2019 + pair,
        dose=np.array([0.25, 7.5])[pair],
        term=table["born"].to_numpy()[pair],
        share=rng.random(N),
        wait=table["born"] - table["born"].min(),
    )
    model = fit(table)
    assert model.visible_types_ == [*TYPES, "binary", "binary", "binary", "numeric", "numeric"]
    drawn = model.sample(100)
    for name in "owns", "sex", "year", "dose", "term":
        assert set(drawn[name]) == set(table[name])


def test_constant_columns_of_a_table_stay_constant(table):
    constants = {"zero": 0.0, "one": 1, "seven": 7, "word": "same"}
    drawn = fit(table[:30].assign(**constants)).sample(1000)
    assert drawn[list(constants)].drop_duplicates().to_dict("records") == [constants]


def test_a_third_value_is_not_taken_for_one_of_two(table):
    model = fit(table.assign(pay=10_000.0 * table["owns"]))
    seen, near = (model.score_samples(table[:3].assign(pay=[0, 0, x]))[2] for x in (0, 5))
    assert near < seen - 3


def test_bits_and_images_are_read_as_binary_units_read_them(digits, bits):
    for X in digits[0][:N], digits[0][:N] / 16, bits[:N]:
        model = fit(X)
        assert model.visible_types_ == ["binary"] * X.shape[1]
        assert_array_equal(model.components_, fit(X, visible="binary").components_)


def test_feature_range_makes_every_column_binary(table):
    model = fit(table[["age", "pay"]], feature_range=(0, 100))
    assert model.visible_types_ == ["binary"] * 2 and model.components_.shape == (4, 2)


def test_feature_range_beside_a_dict_makes_the_other_numbers_binary(table):
    model = fit(table[["age", "pay", "town"]], visible={"pay": "numeric"}, feature_range=(0, 100))
    assert model.visible_types_ == ["binary", "numeric", "categorical"]


def test_ratings_and_unlike_whole_numbers_are_not_an_image(rng):
    for X in rng.integers(1, 6, (N, 40)), rng.integers(0, np.arange(3, 243, 6), (N, 40)):
        assert set(fit(X).visible_types_) == {"numeric"}


@pytest.mark.parametrize("scale", [1, 0.37])
def test_wide_sparse_counts_keep_one_weight_for_each_column(scale, rng):
    rates = rng.gamma(2, 0.5, (N, 1)) * 3 / np.arange(2, 602)
    X = sparse.csr_array(rng.poisson(rates) * scale)
    model = fit(X)
    assert model.components_.shape == (4, 600) and groups(model) == []
    assert model.transform(X).std(axis=0).min() > 1e-4
    assert_allclose(model.transform(X), fit(X.toarray()).transform(X), atol=1e-4)


def test_a_dict_overrules_only_its_columns(table):
    visible = {"age": "categorical", 1: "gaussian", "owns": "categorical", "grade": "numeric"}
    model = fit(table, visible=visible)
    expected = ["categorical", "gaussian", "categorical", "categorical", "binary", "numeric"]
    assert model.visible_types_ == [*expected, "numeric"]
    assert model.sample(50).dtypes.equals(table.dtypes)
    assert_array_equal(fit(table, visible={}).components_, fit(table).components_)


@pytest.mark.parametrize("stray", [99, -9999, 0.5, 1.2, -0.1, 1e30])
@pytest.mark.parametrize("kind", ["flags", "table", "one-hot", "shares"])
def test_one_stray_value_changes_no_other_column(kind, stray, rng):
    flags = rng.integers(2, size=(N, 4))
    X = {
        "flags": flags,
        "table": np.c_[flags, rng.normal(size=N), rng.integers(9, size=N)],
        "one-hot": np.c_[flags, np.eye(3)[rng.integers(3, size=N)]],
        "shares": rng.random((N, 4)),
    }[kind].astype(float)
    dirty = X.copy()
    dirty[5, 1] = stray
    clean, model = fit(X), fit(dirty)
    assert groups(model) == groups(clean)
    assert_array_equal(np.delete(model.visible_types_, 1), np.delete(clean.visible_types_, 1))
    if kind != "shares":
        assert_array_equal(*(np.delete(m.feature_range_, 1, 1) for m in (model, clean)))
    assert abs(model.score(X) - clean.score(X)) < 0.05


@pytest.mark.parametrize("stray", [255, 20, -1, 3.5, -9999])
def test_one_stray_pixel_leaves_an_image_an_image(stray, digits):
    X = digits[0][:N].copy()
    X[5, 30] = stray
    model = fit(X)
    assert set(model.visible_types_) == {"binary"}
    assert_array_equal(model.feature_range_, [[0] * 64, [16] * 64])


def one_hot(rng, sizes, n_rows=N):
    return np.hstack([np.eye(size)[rng.integers(size, size=n_rows)] for size in sizes])


def test_one_hot_groups_are_found_in_every_form(rng):
    labels = pd.DataFrame(rng.integers([3, 2, 5], size=(N, 3))).astype(str)
    dummies = pd.get_dummies(labels)
    for X in dummies, dummies.to_numpy(np.uint8), OneHotEncoder().fit_transform(labels):
        assert groups(fit(X)) == [[0, 1, 2], [3, 4], [5, 6, 7, 8, 9]]
    assert groups(fit(dummies.assign(x=rng.normal(size=N)))) == groups(fit(dummies))
    assert groups(fit(pd.get_dummies(labels[[0, 2]], drop_first=True))) == [[2, 3, 4, 5]]
    shuffled = dummies.to_numpy()[:, [0, 3, 5, 1, 6, 7, 4, 8, 2, 9]]
    assert groups(fit(shuffled)) == [[0, 3, 8], [1, 6], [2, 4, 5, 7, 9]]


def test_one_hot_scores_sum_to_one_over_all_rows_of_bits(rng):
    X = np.c_[one_hot(rng, [4, 3]), rng.integers(2, size=N)]
    model, rows = fit(X), states(8)
    assert groups(model) == [[0, 1, 2, 3], [4, 5, 6]] and model.components_.shape == (4, 8)
    scores = model.score_samples(rows)
    assert_allclose(np.exp(scores).sum(), 1, rtol=1e-9)
    is_sound = (rows[:, :4].sum(axis=1) == 1) & (rows[:, 4:7].sum(axis=1) == 1)
    assert -np.inf < scores[~is_sound].min() and scores[~is_sound].max() < scores[is_sound].min()
    drawn = model.sample(500)
    assert np.mean((drawn[:, :4].sum(axis=1) == 1) & (drawn[:, 4:7].sum(axis=1) == 1)) > 0.98


def test_a_partly_missing_group_is_summed_over_and_filled_with_one_choice(rng):
    model, nan = fit(one_hot(rng, [4, 3])), np.nan
    rows = np.array([[0, nan, nan, 0, 1, 0, 0], [nan] * 4 + [0, nan, 1], [nan, 1, 0, nan, 0, 0, 1]])
    every = states(7)
    p = np.exp(model.score_samples(every))
    expected = [p[((every == row) | np.isnan(row)).all(axis=1)].sum() for row in rows]
    assert_allclose(np.exp(model.score_samples(rows)), expected, rtol=0.01)
    filled = model.impute(rows)
    assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])
    assert_allclose(filled.sum(axis=1), 2, atol=0.02)


def test_bits_that_seldom_meet_are_not_cut_into_groups(bits, rng):
    for X in bits, bits[:100], bits[:20], rng.random((N, 400)) < 0.01, rng.random((12, 50)) < 0.3:
        assert groups(fit(X, n_iter=1)) == []


OTHER_FORMS = {
    "case and spaces": lambda t: t.assign(town=" " + t["town"].str.upper().str.replace(" ", "  ")),
    "full-width": lambda t: t.assign(town=t["town"].str.replace("A", "\uff21")),
    "two labels": lambda t: t.assign(sex=t["sex"].str.upper()),
    "bytes": lambda t: t.assign(town=t["town"].str.encode("utf-8")),
    "text for labels": lambda t: t.astype({"grade": str}),
    "floats for labels": lambda t: t.astype({"grade": float}),
    "text for numbers": lambda t: t.astype({"age": str, "pay": str}),
    "text for flags": lambda t: t.astype({"owns": str}),
    "numbers for flags": lambda t: t.astype({"owns": int}),
    "text for dates": lambda t: t.astype({"born": str}),
    "nanoseconds": lambda t: t.astype({"born": "M8[ns]"}),
    "plain dates": lambda t: t.assign(born=t["born"].dt.date),
    "categories": lambda t: t.astype("category"),
    "other categories": lambda t: t.astype({"town": pd.CategoricalDtype(["x", *set(t["town"])])}),
    "polars": lambda t: pl.DataFrame(t.to_dict("list")),
    "polars text": lambda t: pl.DataFrame(t.astype(str).to_dict("list")),
}


@pytest.mark.parametrize("visible", ["auto", {"born": "categorical", "owns": "categorical"}])
def test_values_in_another_form_give_the_same_result(visible, table):
    table["born"] = table["born"].to_numpy()[np.arange(N) % 9]
    model = fit(table, visible=visible)
    expected = model.score_samples(table)
    for name, convert in OTHER_FORMS.items():
        assert_allclose(model.score_samples(convert(table)), expected, err_msg=name)


def test_a_label_is_matched_among_many_new_ones(table):
    model = fit(table)
    table["town"] = [f"place {i}" for i in range(N - 1)] + ["AYR"]
    with pytest.warns(UserWarning, match="'town'"):
        last = model.score_samples(table)[-1]
    assert_allclose(last, model.score_samples(table[-1:].assign(town="Ayr")))


def test_labels_that_differ_only_in_form_stay_apart():
    with pytest.warns(UserWarning, match="column 'x', the labels 'A' and 'a' differ"):
        model = fit(pd.DataFrame({"x": ["a", "A", "1", "01", "1.0"] * 20}))
    assert model.column_values("x").tolist() == ["01", "1", "1.0", "A", "a"]


@pytest.mark.parametrize("method", ["transform", "score_samples", "impute", "gibbs"])
def test_a_column_of_mostly_unseen_values_is_named(method, table):
    call = getattr(fit(table), method)
    changes = {"town": "Cork", "sex": "female", "owns": 2, "grade": 9, "pay": 1e4 + table["pay"]}
    for name, value in changes.items():
        with pytest.warns(UserWarning, match=f"column '{name}', 100%"):
            call(table.assign(**{name: value}))
    call(table.assign(town=table["town"].mask(table.index < 30, "Cork")))


def test_one_renamed_label_is_named_though_it_is_not_the_majority(table):
    with pytest.warns(UserWarning, match="column 'town', [23][0-9]%"):
        fit(table).transform(table.replace({"town": {"New York": "NYC"}}))


def test_unseen_labels_are_named_however_the_rows_are_arranged(table):
    model, rows = fit(table), table.iloc[np.arange(3000) % N].reset_index(drop=True)
    rows["town"] = pd.Series("Cork", [1, 2, 4])
    with pytest.warns(UserWarning, match="column 'town', 100%"):
        model.transform(rows)


def test_each_of_many_unseen_columns_is_counted(rng):
    frame = pd.DataFrame(rng.choice(list("abc"), (50, 9))).add_prefix("q")
    with pytest.warns(UserWarning, match="column") as caught:
        fit(frame).transform(frame + "x")
    assert "4 more columns" in " ".join(str(w.message) for w in caught)


def with_cell(table, name, cell):
    column = table[name].astype(object)
    column.iat[3] = cell
    return table.assign(**{name: column})


@pytest.mark.parametrize(
    ("name", "cell"),
    [("pay", np.inf), ("pay", 1e308), ("pay", 1j), ("pay", [1]), ("town", {})],
    ids=lambda x: str(x)[:8],
)
def test_a_cell_that_cannot_be_fitted_names_its_column(name, cell, table):
    with pytest.raises((TypeError, ValueError), match=f"column '{name}'"):
        fit(with_cell(table, name, cell))


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("pay", -np.inf),
        ("pay", "n/a"),
        ("pay", dt.date(2020, 1, 1)),
        ("age", 10**400),
        ("owns", "maybe"),
        ("born", "soon"),
        ("born", "01/02/2003"),
        ("born", 5),
        ("born", dt.datetime(2001, 1, 1, tzinfo=dt.UTC)),
        ("born", "2001-01-01T00:00+02:00"),
        ("town", {"Ayr": 1}),
    ],
    ids=lambda x: str(x)[:8],
)
def test_a_cell_that_cannot_be_read_names_its_column(name, cell, table):
    model = fit(table)
    with pytest.raises((TypeError, ValueError), match=f"column '{name}'"):
        model.transform(with_cell(table, name, cell))
    with pytest.raises((TypeError, ValueError), match=f"column '{name}'"):
        model.sample(given={name: cell})


@pytest.mark.parametrize(
    ("visible", "name"),
    [
        ({"town": "numeric"}, "town"),
        ({"town": "binary"}, "town"),
        ({"town": "gaussian"}, "town"),
        ({"twon": "binary"}, "twon"),
        ({"town": "text"}, "town"),
        ("binary", "town"),
        ("numeric", "town"),
    ],
)
def test_a_type_that_does_not_suit_names_its_column(visible, name, table):
    with pytest.raises(ValueError, match=f"'{name}'"):
        fit(table, visible=visible)


def test_columns_of_an_array_are_named_by_position():
    X = np.arange(12.0).reshape(4, 3)
    with pytest.raises(ValueError, match="infinity, in column 2"):
        fit(np.where(X == 5, np.inf, X))
    with pytest.raises(ValueError, match="column 1"):
        fit(X).transform([[1, "x", 2]])


def test_numbers_spoilt_by_text_are_not_silently_labels(table):
    spoilt = with_cell(table.assign(age=(table["age"] // 3).astype(str)), "age", "?")
    with pytest.warns(UserWarning, match="column 'age'.*except for '[?]'"):
        fit(spoilt)
    fit(spoilt.astype({"age": "category"})), fit(spoilt, visible={"age": "categorical"})


@pytest.mark.parametrize(
    "form", ["{}", "${}", "{},000", "{} kg", "{}%", "1/{}/2003", "Jan {}, 2021", "9:{} pm"]
)
def test_text_that_looks_like_numbers_or_dates_is_named(form, table):
    with pytest.warns(UserWarning, match="column 'age', the values look like numbers or dates"):
        fit(table.assign(age=(table["age"] // 3).map(form.format)))


@pytest.mark.parametrize("form", ["ward {}", "c{}", "market 20{:02}x"])
def test_labels_that_hold_a_number_get_no_message(form, table):
    assert (
        fit(table.assign(age=(table["age"] // 3).map(form.format))).visible_types_[0]
        == "categorical"
    )


def test_ids_and_free_text_give_a_small_model(rng):
    n = 20_000
    frame = pd.DataFrame(
        {
            "id": [f"user {i}" for i in range(n)],
            "shop": [f"shop {i}" for i in rng.zipf(1.3, n)],
            "code": pd.Categorical([f"c{i}" for i in range(n)]),
            "x": rng.normal(size=n),
        }
    )
    with pytest.warns(UserWarning, match="too rare") as caught:
        model = fit(frame, n_iter=1)
    assert ["'id'" in str(caught[0].message), "'code'" in str(caught[1].message)] == [True] * 2
    assert len(caught) == 2 and model.components_.shape[1] < 320
    assert len(pickle.dumps(model)) < 1.2e6


def test_declared_rare_labels_share_a_level_and_still_sum_to_one():
    labels = [f"common {i % 3}" for i in range(300)] + [f"rare {i // 2}" for i in range(100)]
    frame = pd.DataFrame({"x": pd.Categorical(labels)})
    model = fit(frame)
    assert model.components_.shape == (4, 4)
    p = np.exp(model.score_samples(pd.DataFrame({"x": [*dict.fromkeys(labels), "new"]})))
    assert_allclose(p.sum(), 1)
    assert_allclose(p[[0, 3]], [1 / 4, 2 / 400], rtol=0.1)
    drawn = model.sample(2000)[:, 0]
    assert set(drawn) == set(labels)
    assert model.impute(pd.DataFrame({"x": [None]}))["x"][0].startswith("common")


def towns():
    return [f"common {i % 3}" for i in range(300)] + [f"secret {i // 2}" for i in range(100)]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("make", [pd.DataFrame, lambda x: pl.DataFrame(x, {"x": pl.Categorical})])
def test_other_rare_labels_are_neither_saved_nor_drawn(make, method):
    model = getattr(IPQNRBM(4, n_iter=2, random_state=0), method)(make({"x": towns()}))
    assert b"secret" not in pickle.dumps(model)
    drawn = model.sample(2000)[:, 0]
    assert set(drawn) == set(model.column_values("x")) == {*towns()[:3], "<rare>"}
    assert_allclose(np.mean(drawn == "<rare>"), 1 / 4, atol=0.04)
    assert_allclose(np.exp(model.score_samples(make({"x": towns()[297:301]}))).sum(), 1)
    assert model.impute(make({"x": [None]}))["x"][0].startswith("common")


def test_a_reopened_stream_keeps_no_rare_label():
    model = pickle.loads(pickle.dumps(fit(pd.DataFrame({"x": towns()}))))
    model.partial_fit(pd.DataFrame({"x": towns()[:3] * 200 + ["secret"]}))
    assert model.categories_[0].tolist() == towns()[:3]


def test_a_kept_number_is_drawn_in_place_of_a_rare_one():
    X = np.r_[np.arange(300) % 3, 100 + np.arange(100)][:, None]
    assert set(fit(X, visible={0: "categorical"}).sample(500)[:, 0]) == {0, 1, 2}
