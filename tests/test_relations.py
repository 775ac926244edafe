"""Tight relations are found, and kept by samples and by filled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skipqn import IPQNRBM, RBMImputer
from skipqn.metrics import compare_samples

rng = np.random.default_rng


def model(**options):
    return IPQNRBM(8, **{"n_iter": 20, "random_state": 0} | options).set_output(transform="pandas")


def found(table, **options):
    return model(n_iter=1).fit(table, **options).relations_


def orders(n=600, seed=0):
    g = rng(seed)
    price = np.round(np.exp(g.normal(3, 0.6, n)), 2)
    count = g.integers(1, 9, n) * 1.0
    fee = g.integers(0, 60, n) * 1.0
    net = np.round(price * count, 2)
    columns = {"price": price, "count": count, "net": net, "fee": fee, "total": net + fee}
    return pd.DataFrame(columns).round(2).assign(weight=g.normal(size=n))


def wrong_orders(rows):
    is_wrong = (rows["price"] * rows["count"] - rows["net"]).abs() > 0.006
    return is_wrong | ((rows["net"] + rows["fee"] - rows["total"]).abs() > 1e-6)


def holed(table, share, seed=1):
    return table.mask(rng(seed).random(table.shape) < share)


def places(n=800):
    town = rng(0).choice(60, n, p=(p := 1 / np.arange(1, 61)) / p.sum())
    labels = {"town": [f"t{i}" for i in town], "region": [f"r{i % 7}" for i in town]}
    return (
        pd.DataFrame(labels).astype("category").assign(tax=town * 7 % 11 * 2.5, x=rng(1).random(n))
    )


def wrong_places(rows):
    town = rows["town"].str[1:].astype(int)
    return (rows["region"].str[1:].astype(int) != town % 7) | (rows["tax"] != town * 7 % 11 * 2.5)


@pytest.fixture(scope="module")
def shop():
    return model().fit(orders())


ORDERS = {"net = price * count", "total = net + fee"}


def test_a_product_and_a_sum_are_found_and_named(shop):
    assert set(shop.relations_) == ORDERS


@pytest.mark.parametrize("seed", range(4))
def test_gaps_and_dirty_rows_hide_no_relation(seed):
    table = orders(900, seed)
    table.loc[:8, "total"] *= 100
    table.loc[10:18, "price"] += 7
    assert set(found(holed(table, 0.15, seed))) == ORDERS


@pytest.mark.parametrize("shape", [(40, 30), (60, 200), (500, 12)])
def test_chance_makes_no_relation(shape):
    numbers = pd.DataFrame(np.exp(rng(0).normal(size=shape))).add_prefix("x")
    labels = pd.DataFrame(rng(1).choice(list("abcdefgh"), (shape[0], 5))).add_prefix("c")
    assert found(holed(numbers.join(labels), 0.05)) == []


def test_rows_without_weight_show_no_relation():
    table = orders(1200)
    table.loc[600:, ["net", "total"]] = rng(0).uniform(1, 300, (600, 2))
    assert set(found(table, sample_weight=np.arange(1200) < 600)) == ORDERS
    assert found(table, sample_weight=np.arange(1200) >= 600) == []


def test_bits_and_sparse_rows_are_not_searched():
    bits = np.repeat(rng(0).random((200, 3)) < 0.5, 2, axis=1)
    assert found(bits) == found(sparse.csr_array(orders().to_numpy())) == []


def test_relations_change_neither_weights_nor_scores(shop):
    plain = model(relations=None).fit(orders())
    assert plain.relations_ == []
    np.testing.assert_array_equal(plain.score_samples(orders()), shop.score_samples(orders()))
    assert wrong_orders(plain.sample(200)).mean() > 0.9


def test_samples_keep_exact_relations_on_each_grid_and_in_each_range(shop):
    rows = shop.sample(2000)
    real = orders()
    assert wrong_orders(rows).mean() < 0.01
    assert ((rows >= real.min()) & (rows <= real.max())).all(axis=None)
    assert (rows[["count", "fee"]] % 1 == 0).all(axis=None)
    assert rows["total"].mean() == pytest.approx(real["total"].mean(), rel=0.06)


@pytest.mark.parametrize("draw", [False, True])
@pytest.mark.parametrize(
    "gaps", [["price"], ["count"], ["total"], ["net", "fee"], ["price", "net"]]
)
def test_cells_that_relations_determine_are_filled_exactly(shop, gaps, draw):
    table = orders()[:50]
    filled = shop.impute(table.assign(**dict.fromkeys(gaps, np.nan)), draw=draw)
    np.testing.assert_allclose(filled, table, atol=1e-9)


def test_a_total_outside_the_training_range_is_still_the_sum(shop):
    row = orders()[:1].assign(net=900.0, price=100.0, count=9.0, total=np.nan)
    assert shop.impute(row)["total"][0] == 900 + row["fee"][0]


def test_draws_of_several_gaps_keep_the_sum(shop):
    table = orders()[:300].assign(price=np.nan, net=np.nan, fee=np.nan, weight=np.nan)
    filled = shop.impute(table, draw=True)
    assert (filled["net"] + filled["fee"] - filled["total"]).abs().gt(0.05).mean() < 0.02
    assert filled["fee"].std() == pytest.approx(orders()["fee"].std(), rel=0.2)


def test_a_mean_depends_on_no_other_row(shop):
    table = holed(orders()[:40], 0.3)
    np.testing.assert_allclose(shop.impute(table)[7:9], shop.impute(table[7:9]), atol=1e-5)


def test_draws_follow_the_normal_posterior():
    x, z, noise = rng(0).normal(size=(3, 2000))
    fitted = model().fit(pd.DataFrame({"x": x, "z": z, "y": x + z + 0.3 * noise}))
    rows = pd.DataFrame({"x": np.nan, "z": np.nan, "y": np.full(3000, 1.0)})
    drawn = fitted.impute(rows, draw=True)[["x", "z"]]
    gain = 1 / (2 + 0.3**2)
    np.testing.assert_allclose(drawn.mean(), gain, atol=0.07)
    np.testing.assert_allclose(drawn.cov(), np.eye(2) - gain, atol=0.07)
    assert drawn.sum(axis=1).var() == pytest.approx(2 - 4 * gain, rel=0.2)


def test_a_label_shifts_an_equation_and_is_inferred_from_it():
    g = rng(0)
    table = pd.DataFrame({"net": g.uniform(10, 900, 600).round(2), "land": g.choice([*"abc"], 600)})
    table["gross"] = (table["net"] * table["land"].map({"a": 1.05, "b": 1.1, "c": 1.2})).round(2)
    fitted = model().fit(table)
    assert [x.replace("≈", "=") for x in fitted.relations_] == ["log(gross) = log(net) + f(land)"]
    for draw in False, True:
        assert (fitted.impute(table.assign(land=None), draw=draw)["land"] == table["land"]).all()


@pytest.mark.parametrize(
    ("starts", "unit"),
    [
        (pd.date_range("2021", periods=900), "D"),
        (pd.bdate_range("2021", periods=900), "D"),
        (pd.date_range("2021", periods=900, freq="37min", tz="Europe/Paris"), "h"),
    ],
)
def test_stays_end_after_they_start(starts, unit):
    stays = pd.to_timedelta(rng(0).integers(1, 15, 900), unit)
    table = pd.DataFrame({"start": starts, "end": starts + stays})
    fitted = model().fit(table)
    filled = fitted.impute(holed(table, 0.3), draw=True)
    for rows in fitted.sample(1000), filled:
        lengths = (rows["end"] - rows["start"]) / pd.Timedelta(1, unit)
        assert (lengths <= 0).mean() < 0.01
        assert lengths.mean() == pytest.approx(7.5, abs=0.6)


def test_a_date_is_another_plus_a_duration():
    start = pd.Timestamp("2021") + pd.to_timedelta(rng(0).integers(0, 300, 500), "D")
    table = pd.DataFrame(
        {"start": start, "stay": pd.to_timedelta(rng(1).integers(1, 900, 500), "h")}
    )
    fitted = model().fit(table.assign(end=table["start"] + table["stay"]))
    rows = fitted.sample(500)
    assert fitted.relations_ == ["end = start + stay"]
    assert (rows["end"] != rows["start"] + rows["stay"]).mean() < 0.01


def test_a_town_keeps_its_region_and_its_tax():
    table = places()
    table.loc[:5, "region"] = "r3"
    fitted = model().fit(holed(table, 0.05))
    assert fitted.relations_ == ["region = f(town)", "tax = f(town)"]
    assert wrong_places(fitted.sample(1000)).mean() < 0.02
    assert wrong_places(fitted.sample(300, given={"region": ["r2", "r5"]})).mean() < 0.02
    for draw in False, True:
        assert wrong_places(fitted.impute(holed(places(), 0.3), draw=draw)).mean() < 0.02


def test_rare_names_are_not_kept_in_a_lookup():
    names = [f"person {i}" for i in range(300)]
    with pytest.warns(UserWarning, match="too rare"):
        assert found(pd.DataFrame({"name": pd.Categorical(names), "age": range(300)})) == []


@pytest.mark.parametrize("total", [100.0, [80.0, 120.0], slice(150, 170)])
def test_samples_given_a_total_add_up_to_it(total):
    a, b = rng(0).integers(0, 100, (2, 600))
    rows = model().fit(pd.DataFrame({"a": a, "b": b, "c": a + b})).sample(500, given={"c": total})
    allowed = range(150, 171) if isinstance(total, slice) else np.ravel(total)
    assert (rows["a"] + rows["b"] == rows["c"]).all()
    assert set(rows["c"]) == set(allowed)
    assert rows["c"].value_counts(normalize=True).max() < 3 / len(allowed)


def test_conditions_that_break_a_relation_get_a_warning(shop):
    with pytest.warns(UserWarning, match="10 of the rows break"):
        shop.sample(10, given={"net": 50, "fee": 10, "total": 100})


def test_gaps_that_are_levels_and_far_codes_stay_out_of_a_sum():
    a, b = rng(0).integers(0, 100, (2, 900)) * 1.0
    table = pd.DataFrame({"a": a, "b": b, "total": a + b})
    table.loc[:150, "a"] = np.nan
    table.loc[151:250, "b"] = -9999
    fitted = model(missing="level").fit(table)
    rows = fitted.sample(1000)
    real = rows.dropna().query("b >= 0")
    assert 0.1 < rows["a"].isna().mean() < 0.25
    assert 0.05 < (rows["b"] == -9999).mean() < 0.2
    assert (real["a"] + real["b"] != real["total"]).mean() < 0.01
    filled = fitted.impute(table.assign(total=np.nan), draw=True)
    assert filled["total"].between(0, 198).all()
    assert filled["a"].isna().sum() == 151
    assert fitted.impute(table[300:].assign(b=np.nan), draw=True)["b"].equals(table["b"][300:])


def test_a_stream_finds_relations_and_keeps_them_when_it_is_reopened():
    fitted = model()
    for start in range(0, 600, 50):
        fitted.partial_fit(orders()[start : start + 50])
    assert set(fitted.relations_) == ORDERS
    reopened = pickle.loads(pickle.dumps(fitted)).partial_fit(orders(10, seed=5))
    assert set(reopened.relations_) == ORDERS
    assert wrong_orders(reopened.sample(300)).mean() < 0.02


def test_a_saved_model_keeps_its_relations(shop):
    saved = pickle.dumps(shop)
    assert b"_tables.relations" not in saved
    pd.testing.assert_frame_equal(
        *(m.sample(20, random_state=0) for m in (shop, pickle.loads(saved)))
    )


def test_the_imputer_uses_them_on_arrays():
    X = orders().to_numpy(np.float32)
    imputer = RBMImputer(IPQNRBM(8, n_iter=2)).fit(X)
    np.testing.assert_allclose(
        imputer.transform(np.where(np.eye(6), np.nan, X[:6]))[:5], X[:5], 1e-4
    )


def test_a_wrong_total_surprises_only_its_own_cells(shop):
    rows = orders()[:2].to_numpy(copy=True)
    rows[0, 4] += 1
    surprises = shop._fitted.relations.surprises(rows)
    assert (surprises[0, 2:5] > 10).all()
    assert surprises[0, [0, 1, 5]].max() < 1 > surprises[1].max()


def test_a_comparison_counts_the_rows_that_break_a_relation():
    fake = orders(400, seed=3)
    fake.loc[:99, "total"] += 0.02
    comparison = compare_samples(orders(), fake)
    assert set(comparison.relations) == ORDERS
    assert comparison.broken_share == 0.25
    assert compare_samples(places(), places().assign(region="r0")).broken_share > 0.5


def test_sums_are_found_in_numbers_that_were_written_with_six_digits():
    a, b, c = rng(0).integers(0, 1200, (3, 900)) * rng(1).choice([0.05, 1], 900) // 1 / 9
    table = pd.DataFrame({"a": a, "b": b, "c": c, "mean": (a + b + c) / 3, "excess": 2 * a - b - c})
    table = table.map(lambda x: float(f"{x:.6g}"))
    rows = model().fit(table).sample(500)
    assert (rows["a"] + rows["b"] + rows["c"] - 3 * rows["mean"]).abs().gt(0.01).mean() < 0.01
    assert (2 * rows["a"] - rows["b"] - rows["c"] - rows["excess"]).abs().gt(0.01).mean() < 0.01
