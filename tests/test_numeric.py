"""The numeric unit: a proper distribution for each kind of column, and draws of that kind."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skipqn import IPQNRBM

N = 1500
REAL = {
    "normal": stats.norm(50, 10),
    "skewed": stats.lognorm(1.5),
    "bounded": stats.beta(0.7, 2, scale=100),
    "heavy-tailed": stats.t(1.5),
    "tiny": stats.norm(-3e-12, 1e-13),
    "far from zero": stats.norm(1e9, 1),
}
WHOLE = {
    "counts": stats.poisson(3),
    "ages": stats.randint(18, 80),
    "long counts": stats.nbinom(1, 0.002),
    "signed": stats.skellam(40, 60),
}
LAWS = REAL | WHOLE


def fit(X, **options):
    options = {"n_components": 4, "n_iter": 5, "visible": "numeric", "random_state": 0} | options
    return IPQNRBM(**options).fit(X.reshape(len(X), -1) if isinstance(X, np.ndarray) else X)


def score(model, x):
    return model.score_samples(np.reshape(x, (-1, 1)))


@cache
def fitted(name):
    x = LAWS[name].rvs(N, random_state=0)
    return x, fit(x)


def mostly_zero(n=N):
    rng = np.random.default_rng(0)
    return np.where(rng.random(n) < 0.8, 0, 5 + rng.lognormal(3, 1, n))


def integral(model, x):
    """Integrate by midpoints: finely between the training values, and geometrically beyond."""
    x = np.unique(x)
    inside = np.interp(np.arange(20 * (len(x) - 1) + 1) / 20, np.arange(len(x)), x)
    reach = np.geomspace(1e-5, 1e6, 1500) * np.ptp(x)
    ends = np.r_[x[0] - reach[::-1], inside, x[-1] + reach]
    return np.exp(score(model, ends[:-1] + np.diff(ends) / 2)) @ np.diff(ends)


def total(model, low, high):
    """Sum over whole numbers: one by one in a range, and by geometric steps beyond it."""
    steps = np.unique(np.geomspace(1, 1e12, 4000).round())
    tails = (np.exp(score(model, x)) for x in (low - steps, high + steps))
    inside = np.exp(score(model, np.arange(low, high + 1))).sum()
    return inside + sum(np.trapezoid(p, steps) + p[0] / 2 for p in tails)


quiet = pytest.mark.filterwarnings("ignore:In column")


@quiet
@pytest.mark.parametrize("name", REAL)
def test_the_density_integrates_to_one(name):
    x, model = fitted(name)
    assert_allclose(integral(model, x), 1, atol=3e-4)


@quiet
@pytest.mark.parametrize("name", WHOLE)
def test_the_probabilities_of_whole_numbers_sum_to_one(name):
    x, model = fitted(name)
    assert_allclose(total(model, x.min(), x.max()), 1, atol=1e-6)


@quiet
@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(-300, 300), st.integers(1, 40)), min_size=1, max_size=40))
def test_any_column_of_whole_numbers_sums_to_one_and_draws_within_its_range(tally):
    x = np.repeat(*np.transpose(tally))
    x = np.r_[x, x[0] + 1 - 2 * (x[0] > 0)]  # so that the grid is all whole numbers
    model = fit(x, n_iter=1)
    assert 0.998 < total(model, -300, 300) < 1 + 1e-5  # a far code hides one point of a tail
    drawn = model.sample(200)
    assert x.min() <= drawn.min() and drawn.max() <= x.max()


@quiet
def test_a_mass_at_zero_and_the_density_of_the_rest_sum_to_one():
    x = mostly_zero()
    model = fit(x)
    at_zero = np.exp(score(model, 0.0))[0]
    assert_allclose(at_zero, np.mean(x == 0), atol=0.01)
    assert_allclose(at_zero + integral(model, x), 1, atol=3e-4)
    drawn = model.sample(4000)
    assert_allclose(np.mean(drawn == 0), at_zero, atol=0.025)
    assert drawn[drawn != 0].min() > 4


@pytest.mark.parametrize("name", LAWS)
def test_new_values_score_nearly_as_under_their_true_law(name):
    law, x = LAWS[name], LAWS[name].rvs(5000, random_state=1)
    truth = (law.logpdf if name in REAL else law.logpmf)(x).mean()
    assert -0.01 < truth - score(fitted(name)[1], x).mean() < 0.06


@pytest.mark.parametrize("name", LAWS)
def test_draws_keep_the_columns_law_and_kind(name):
    x, model = fitted(name)
    drawn = model.sample(4000, random_state=0)[:, 0]
    assert stats.ks_2samp(drawn, x, method="asymp").statistic < 0.04
    assert x.min() <= drawn.min() and drawn.max() <= x.max()
    if name in WHOLE:
        assert_array_equal(drawn, np.rint(drawn))
    else:
        assert np.isin(drawn, x).mean() < 0.001 and len(set(drawn)) > 3950


def test_draws_of_whole_numbers_follow_their_scores():
    x, model = fitted("signed")
    values = np.arange(x.min(), x.max() + 1)
    counts = (model.sample(30_000, random_state=0) == values).sum(axis=0)
    p = np.exp(score(model, values))
    assert stats.chisquare(counts, p / p.sum() * 30_000).statistic < 2.5 * len(values)


def test_heaps_at_round_values_are_kept():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(N) < 0.4, 100 * rng.integers(1, 50, N), rng.integers(1, 5000, N))
    assert_allclose(np.mean(fit(x).sample(4000) % 100 == 0), 0.4, atol=0.06)


def test_the_gap_between_two_clusters_stays_empty():
    rng = np.random.default_rng(0)
    drawn = fit(rng.normal(size=N) + 1000 * rng.integers(2, size=N)).sample(4000)
    assert not ((drawn > 10) & (drawn < 990)).any()


@quiet
@pytest.mark.parametrize("value", [0.0, 7.0, -2.5, 1e-20, 1e18])
def test_a_constant_column_is_certain_and_a_change_is_unlikely(value):
    model = fit(np.full(200, value))
    assert_array_equal(model.sample(20), value)
    same, other = score(model, [value, 2 * value + 1])
    assert -0.02 < same <= 0 and -np.inf < other < -4


@quiet
def test_two_columns_sum_to_one_and_a_missing_one_is_summed_out():
    rng = np.random.default_rng(0)
    x = rng.poisson(6, N)
    model = fit(np.c_[x, x + rng.poisson(2, N)], n_iter=10)
    grid = np.arange(-100.0, 130)
    pairs = np.exp(model.score_samples(np.stack(np.meshgrid(grid, grid), -1).reshape(-1, 2)))
    singles = np.exp(model.score_samples(np.c_[grid, np.nan * grid]))
    assert_allclose(pairs.sum(), 1, atol=2e-4)
    assert_allclose(pairs.reshape(len(grid), -1).sum(axis=0), singles, atol=1e-4)


def test_a_change_of_units_only_shifts_the_density():
    x, model = fitted("skewed")
    moved = fit(1000 * x + 5)
    assert_allclose(score(moved, 1000 * x + 5), score(model, x) - np.log(1000), atol=1e-5)


@pytest.mark.parametrize("unit", ["D", "h", "s"])
def test_dates_are_whole_numbers_of_their_own_step(unit):
    x, model = fitted("signed")
    dates = pd.DataFrame({"t": (np.datetime64("2020-06-01", unit) + x).astype("M8[ns]")})
    timed = fit(dates, visible="auto")
    assert_allclose(timed.score_samples(dates), score(model, x), atol=1e-5)
    drawn = timed.sample(200)[:, 0]
    assert_array_equal(drawn, drawn.astype(f"M8[{unit}]"))
    assert dates["t"].min() <= drawn.min() and drawn.max() <= dates["t"].max()


def related(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return np.c_[50 + 10 * x, np.exp(x + 0.3 * rng.normal(size=n)), x**2 + rng.normal(size=n) / 5]


@pytest.mark.parametrize("sentinel", [-9999, 1e30])
@pytest.mark.parametrize("n_rows", [100, N])
def test_one_sentinel_harms_nothing(sentinel, n_rows):
    X, new = related(n_rows, 0), related(1000, 1)
    dirty = X.copy()
    dirty[0, 0] = sentinel
    clean, model = (fit(x, visible="auto", n_iter=30) for x in (X, dirty))
    assert model.score(new) > clean.score(new) - 0.15  # the fits hold out different rows
    assert model.score_samples(dirty).argmin() == 0
    new[:, 0] = np.nan
    for values in model.sample(3000), model.impute(new):
        assert values[:, 0].min() > 0 and values[:, 0].max() < 100


def test_curved_relations_are_learned():
    X, new = related(N, 0), related(500, 1)
    model = fit(X, n_components=8, n_iter=10)
    filled = model.impute(new * [1, 1, np.nan])[:, 2]
    assert np.mean((filled - new[:, 2]) ** 2) < 0.3 * new[:, 2].var()


def test_features_change_smoothly_within_a_level():
    model, x = fit(related(N, 0)), np.linspace(40, 60, 2000)
    H = model.transform(np.c_[x, np.ones(2000), np.ones(2000)])
    assert 0 < np.abs(np.diff(H, axis=0)).max() < 0.02 * np.ptp(H, axis=0).max()


def test_farther_values_score_lower_and_never_minus_infinity():
    scores = score(fitted("normal")[1], [100, 1e3, 1e10, 1e100, 1e308])
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


GRIDS = {
    "cents": (lambda rng: rng.lognormal(1, 0.5, N).round(2), 0.01),
    "float32 cents": (lambda rng: rng.lognormal(1, 0.5, N).round(2).astype("f4"), 0.01),
    "steps": (lambda rng: 250 + 500 * rng.integers(20, 400, N), 500),
    "quarters": (lambda rng: rng.poisson(200, N) / 4, 0.25),
    "scaled counts": (lambda rng: (rng.poisson(200, N) - np.pi) / 7, 1 / 7),
}


@quiet
@pytest.mark.parametrize("name", GRIDS)
def test_draws_keep_the_grid_and_scores_are_its_probabilities(name):
    make, step = GRIDS[name]
    x = make(np.random.default_rng(0))
    model = fit(x)
    for drawn in model.sample(1000), model.impute(np.full((300, 1), np.nan), draw=True):
        index = (drawn - float(x.min())) / step
        assert_allclose(index, np.rint(index), atol=1e-3)
        assert name != "cents" or (drawn == drawn.round(2)).all()
    points = float(x.min()) + step * np.arange(-20_000, 20_000)
    assert_allclose(np.exp(score(model, points)).sum(), 1, atol=1e-4)
    on, between = score(model, float(x[0]) + np.array([0, 0.4 * step]))
    assert between < on - 5


@pytest.mark.parametrize(("name", "stray"), [("cents", 3.14159), ("steps", 12_345)])
def test_one_value_off_the_grid_leaves_the_grid(name, stray):
    make, step = GRIDS[name]
    x = make(np.random.default_rng(0))
    index = (fit(np.r_[x, stray]).sample(1000) - x.min()) / step
    assert_allclose(index, np.rint(index), atol=1e-6)


@pytest.mark.parametrize("codes", [[-9999], [999], [-9999, -8888, 9999]])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.7])
def test_a_far_code_never_drags_a_filled_value(share, codes):
    X, new, rng = related(600, 0), related(200, 1), np.random.default_rng(2)
    X[: int(600 * share), 0] = rng.choice(codes, int(600 * share))
    model = fit(X, visible="auto", n_components=8, n_iter=40)
    filled = model.impute(new * [np.nan, 1, 1])[:, 0]
    assert np.sqrt(np.mean((filled - new[:, 0]) ** 2)) < 9.5
    drawn = model.impute(new * [np.nan, 1, 1], draw=True)[:, 0]
    assert drawn.min() > 0 and drawn.max() < 100 and np.corrcoef(drawn, new[:, 0])[0, 1] > 0.15
    assert_allclose(np.isin(model.sample(2000)[:, 0], codes).mean(), share, atol=0.05)


def test_a_far_zero_is_filled_where_it_is_expected():
    rng = np.random.default_rng(0)
    works = rng.integers(2, size=400)
    model = fit(np.c_[works, works * rng.normal(1000, 20, 400)], visible="auto", n_iter=40)
    assert_allclose(model.impute([[0, np.nan], [1, np.nan]])[:, 1], [0, 1000], rtol=0.01)
