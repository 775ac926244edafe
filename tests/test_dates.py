"""Drawn dates keep their column's calendar, and ISO text is read as dates."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skipqn import IPQNRBM

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

QUARTER_HOURS = pd.date_range("2021-03", "2021-05", freq="15min", tz="America/New_York")
CALENDARS = {
    "local midnights": pd.date_range("2021", periods=900, tz="Europe/Paris"),
    "UTC midnights": pd.date_range("2021", periods=900, tz="UTC").tz_convert("Europe/Paris"),
    "working days": pd.bdate_range("2021", periods=700, tz="dateutil/Asia/Kolkata"),
    "Tuesdays at noon": pd.date_range("1960-01-05 12:00", periods=600, freq="7D"),
    "month starts": pd.date_range("1950", periods=800, freq="MS", tz="Europe/Oslo"),
    "month ends": pd.date_range("1950", periods=800, freq="ME"),
    "shop hours": QUARTER_HOURS[
        QUARTER_HOURS.hour.isin(range(9, 17)) & (QUARTER_HOURS.day_of_week < 6)
    ],
}


def fit(column, **options):
    frame = pd.DataFrame({"t": column}) if not isinstance(column, pl.DataFrame) else column
    model = IPQNRBM(2, n_iter=3, random_state=0, **options).fit(frame)
    return pickle.loads(pickle.dumps(model.set_output(transform=type(frame).__module__[:6])))


def some(values, n=400):
    return values[np.random.default_rng(0).integers(len(values), size=n)]


@pytest.mark.parametrize("name", CALENDARS)
def test_draws_keep_the_calendar_and_scores_are_its_probabilities(name):
    calendar = CALENDARS[name]
    seen = some(calendar)
    model = fit(seen)
    drawn = model.sample(1000)["t"]
    filled = model.impute(pd.DataFrame({"t": seen}).shift(400), draw=True)["t"]
    for dates in drawn, filled:
        assert dates.isin(calendar).all() and 0.1 < dates.isin(seen).mean() < 0.7
    assert_allclose(np.exp(model.score_samples(pd.DataFrame({"t": calendar}))).sum(), 1, atol=0.01)


def test_polars_keeps_local_midnights():
    drawn = fit(pl.DataFrame({"t": pl.from_pandas(some(CALENDARS["local midnights"]))})).sample(200)
    assert drawn["t"].dt.hour().max() == 0


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m",
        "%Y-%m-%d",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S-05:30",
        "%Y-%m-%dT%H:%M+0200",
    ],
)
def test_iso_text_is_read_as_dates_and_comes_back_in_its_form(form):
    text = pd.Series(some(pd.date_range("2001", periods=5000, freq="1777min")).strftime(form))
    model = fit(text.mask(text.index < 9))
    assert model.visible_types_ == ["numeric"]
    drawn = model.sample(200)["t"]
    assert drawn.dtype == text.dtype and text.min() <= drawn.min() < drawn.max() <= text.max()
    assert (pd.to_datetime(drawn).dt.strftime(form) == drawn).all()
    dates = pd.DataFrame({"t": pd.to_datetime(text)})
    assert_allclose(model.score_samples(text.to_frame("t")), model.score_samples(dates))


@pytest.mark.parametrize(
    "labels", [["2011-12", "2012-13", "2013-14"], ["2020-01-01", "2021-01-01", "never"]]
)
def test_text_that_is_not_all_dates_stays_labels(labels):
    assert fit(labels * 20).visible_types_ == ["categorical"]
