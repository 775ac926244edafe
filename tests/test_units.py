"""Gaussian, categorical and incomplete data, through the estimators."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

from skipqn import IPQNRBM

from .brute import KINDS, states


def hide(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def test_gaussian_density_integrates_to_one_in_the_inputs_units(RBM):
    X = load_wine().data[:, [0, 12]]
    model = RBM(3, visible="gaussian", random_state=0).fit(X)
    x, y = np.linspace(7, 19, 200), np.linspace(-2000, 3500, 200)
    density = np.exp(model.score_samples(np.array(list(itertools.product(x, y))))).reshape(200, 200)
    assert_allclose(density.sum() * (x[1] - x[0]) * (y[1] - y[0]), 1, rtol=1e-5)
    marginal = np.exp(model.score_samples(np.c_[x, np.full(200, np.nan)]))
    assert_allclose(marginal, density.sum(axis=1) * (y[1] - y[0]), atol=1e-5)
    assert_allclose(model.transform(X), expit(X @ model.components_.T + model.intercept_hidden_))


def test_gaussian_features_ignore_each_columns_scale_and_shift(RBM):
    X = np.c_[load_wine().data, np.ones(178)]
    scale = 10.0 ** np.arange(-7, 7)
    moved = (X + 1000) * scale
    plain, other = (RBM(8, visible="gaussian", random_state=0).fit(data) for data in (X, moved))
    assert_allclose(other.transform(moved), plain.transform(X), atol=1e-3)
    plain, other = (
        RBM(8, visible="gaussian", random_state=0).fit(data[:, :13]) for data in (X, moved)
    )
    assert_allclose(
        other.score(moved[:, :13]), plain.score(X[:, :13]) - np.log(scale[:13]).sum(), atol=1e-4
    )


def test_constant_and_nearly_constant_columns_have_a_bounded_density():
    X = np.zeros((20_000, 2))
    X[0, 1] = np.sqrt(len(X))
    assert 0 < IPQNRBM(4, visible="gaussian", random_state=0).fit(X).score(X[1:]) < 5.1


@pytest.mark.parametrize("expectation", ["exact", "sample"])
def test_a_planted_gaussian_rbm_is_recovered(expectation):
    rng = np.random.default_rng(0)
    shifts, deviation, H = rng.normal(size=(3, 10)), rng.uniform(0.5, 1.5, 10), states(3)
    centres = (H - 0.5) @ shifts
    log_prior = 0.5 * ((centres / deviation) ** 2).sum(axis=1)
    log_prior -= logsumexp(log_prior)
    X = centres[rng.choice(8, 10_000, p=np.exp(log_prior))] + deviation * rng.normal(
        size=(10_000, 10)
    )
    z = (X[5000:, None] - centres) / deviation
    truth = logsumexp(
        log_prior - (z**2 / 2 + np.log(deviation * np.sqrt(2 * np.pi))).sum(axis=2), axis=1
    )
    model = IPQNRBM(5, visible="gaussian", expectation=expectation, random_state=0).fit(X[:5000])
    assert truth.mean() - model.score(X[5000:]) < 0.1
    assert_allclose(model.sample(20_000).std(axis=0), X.std(axis=0), rtol=0.05)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=300)
    return pd.DataFrame(
        {
            "animal": np.array(["cat", "dog", "hen"])[kind],
            "legs": np.array([4, 4, 2])[kind],
            "call": pd.Categorical(
                np.array(["purr", "bark", "cluck"])[kind], ["purr", "cluck", "bark", "moo"]
            ),
            "tame": rng.random(300) < 0.5,
        },
        index=np.arange(300)[::-1] * 2,
    )


def categorical(RBM=IPQNRBM):
    return RBM(4, visible="categorical", random_state=0)


def test_categorical_scores_sum_to_one_and_results_are_labels(RBM, table):
    model = categorical(RBM).fit(table)
    every = pd.DataFrame(itertools.product(*model.categories_), columns=table.columns)
    assert model.components_.shape == (4, 11)
    assert_allclose(np.exp(model.score_samples(every)).sum(), 1)
    assert_array_equal(model.inverse_transform(model.transform(table))[:, :3], table.iloc[:, :3])
    for column, labels in zip(model.sample(200).T, model.categories_, strict=True):
        assert set(labels) - {"moo"} <= set(column) <= set(labels)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.to_numpy(),
        lambda t: t.to_numpy().tolist(),
        lambda t: t.to_numpy().astype(str),
        lambda t: t.convert_dtypes(),
        lambda t: pl.DataFrame(t.to_dict("list")).cast({"call": pl.Categorical}),
        lambda t: np.stack(
            [np.unique(np.asarray(t[c]), return_inverse=True)[1] * 7 for c in t], axis=1
        ),
    ],
)
def test_every_form_of_labels_gives_the_same_model(convert, table):
    table["call"] = table["call"].cat.remove_unused_categories()
    assert_allclose(categorical().fit_transform(convert(table)), categorical().fit_transform(table))


def test_an_unseen_category_is_unlikely_and_not_missing(table):
    model, rows = categorical().fit(table), table.iloc[[0, 0, 0]].copy()
    rows["animal"] = [table["animal"].iloc[0], "yak", None]
    seen, unseen, absent = model.score_samples(rows)
    assert -np.inf < unseen < seen - 5
    assert absent > seen
    assert model.impute(rows)["animal"].tolist() == [
        table["animal"].iloc[0],
        "yak",
        table["animal"].iloc[0],
    ]
    table.iloc[0, 0] = "yak"
    assert np.isfinite(cross_val_score(categorical(), table, cv=2)).all()


def test_a_stream_adds_categories_as_they_come(table):
    model = categorical()
    for start in range(40):
        model.partial_fit(table.iloc[start : start + 1])
    for _ in range(20):
        model.partial_fit(table)
    assert model.score(table) > categorical().fit(table).score(table) - 0.1


def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match="limit is 65536"):
        categorical().fit(np.arange(70_000)[:, None])


@pytest.mark.parametrize("library", ["pandas", "nullable", "polars"])
def test_impute_returns_the_users_frame_with_its_labels(library, table):
    table = table.astype({"legs": "Int64"})
    holed = table.copy()
    for i, name in enumerate(["animal", "legs", "call"]):
        holed.loc[holed.index[i::9], name] = None
    if library == "nullable":
        table, holed = table.convert_dtypes(), holed.convert_dtypes()
    elif library == "polars":
        lists = (t.astype(object).where(t.notna(), None).to_dict("list") for t in (table, holed))
        table, holed = (pl.DataFrame(t).cast({"call": pl.Categorical}) for t in lists)
    assert categorical().fit(holed).impute(holed).equals(table)


@pytest.mark.parametrize("visible", KINDS)
@pytest.mark.parametrize("n_components", [6, 24])
def test_training_on_incomplete_rows_loses_little(visible, n_components, bits):
    X = bits[:, bits.std(axis=0) > 0.3]
    if visible == "gaussian":
        X = X + 0.3 * np.random.default_rng(0).normal(size=X.shape)
    holed = hide(X, 0.3)
    model = IPQNRBM(n_components, visible=visible, n_iter=40, random_state=0)
    complete = model.fit(X[:1400]).score(X[1400:])
    assert model.fit(holed[:1400]).score(X[1400:]) > 1.05 * complete
    filled, absent = model.impute(holed), np.isnan(holed)
    assert_array_equal(filled[~absent], X[~absent])
    guess = (
        np.nanmean(holed, axis=0).round() if visible == "categorical" else np.nanmean(holed, axis=0)
    )
    assert ((filled - X)[absent] ** 2).mean() < 0.9 * ((guess - X)[absent] ** 2).mean()


@pytest.mark.parametrize("visible", KINDS)
@pytest.mark.parametrize("n_components", [4, 14])
def test_wholly_missing_rows_and_columns(RBM, visible, n_components, bits):
    X = bits[:200, 16:40].copy()
    X[:3], X[:, 5] = np.nan, np.nan
    model = RBM(n_components, visible=visible, n_iter=5, random_state=0).fit(X).partial_fit(X[:4])
    assert_array_equal(model.score_samples(X)[:3], 0)
    assert np.isfinite(model.transform(X)).all()
    assert np.isfinite(model.pseudo_likelihood(X)).all()
    assert np.isfinite(np.delete(model.impute(X), 5, axis=1)).all()


def test_score_of_an_incomplete_row_sums_over_its_completions(bits):
    model, rows = IPQNRBM(8, n_iter=10, random_state=0).fit(bits), np.tile(bits[0], (9, 1))
    rows[:8, 20:23], rows[8, 20:23] = states(3), np.nan
    scores = model.score_samples(rows)
    p = np.exp(scores[:8] - scores[8])
    assert_allclose(p.sum(), 1)
    assert_allclose(model.transform(rows)[8], p @ model.transform(rows[:8]))
    assert_allclose(model.impute(rows)[8], p @ rows[:8])


def test_impute_draws_anew_and_keeps_the_container(digits):
    X = hide(digits[0][:300], 0.2)
    model = IPQNRBM(16, visible="binary", n_iter=5, random_state=0).fit(X)
    first, second = model.impute(X, draw=True), model.impute(X, draw=True)
    assert set(first[np.isnan(X)]) == {0, 16}
    assert (first != second).any()
    assert_allclose(model.impute(sparse.coo_matrix(X)).toarray(), model.impute(X))
    frame = pd.DataFrame(X, index=np.arange(300)[::-1]).astype({3: "Int64"})
    assert_array_equal(model.impute(frame).index, frame.index)
    assert_allclose(model.impute(frame).astype(float), model.impute(X))
    assert frame.isna().any().any()


@pytest.mark.parametrize("visible", KINDS)
def test_masked_cells_are_missing(visible, bits):
    X = hide(bits[:100], 0.2)
    masked = np.ma.masked_array(np.ones(X.shape, int) * (X > 0), np.isnan(X))
    first, second = (
        IPQNRBM(4, visible=visible, n_iter=3, random_state=0).fit(x) for x in (X, masked)
    )
    assert_array_equal(first.transform(X), second.transform(masked))


@pytest.mark.parametrize("visible", KINDS)
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_pandas_na_among_objects_is_missing(visible, form, bits):
    X = hide(bits[:100], 0.2)
    objects = form(np.where(np.isnan(X), pd.NA, X))
    first, second = (
        IPQNRBM(4, visible=visible, n_iter=3, random_state=0).fit(x) for x in (X, objects)
    )
    assert_array_equal(first.transform(X), second.transform(objects))


def test_float32_columns_with_large_offsets_lose_nothing(bits):
    X = bits[:200].astype(np.float32)
    model = IPQNRBM(4, visible="gaussian", n_iter=20, random_state=0)
    assert_allclose(model.fit(X + 1e5).score(X + 1e5), model.fit(X).score(X), rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_polars_frame_with_nulls_keeps_its_names():
    frame = pl.DataFrame({"a": [1, None, 0], "b": [True, False, None]})
    model = IPQNRBM(2, n_iter=2).fit(frame)
    assert model.feature_names_in_.tolist() == model.impute(frame).columns == ["a", "b"]


@pytest.mark.parametrize("visible", KINDS)
def test_blank_rows_do_not_change_the_fit(visible, bits):
    X, model = bits[:100], IPQNRBM(9, visible=visible, n_iter=3, random_state=0)
    expected = model.fit(X).components_
    assert_allclose(model.fit(np.insert(X, [3, 50], np.nan, axis=0)).components_, expected)
