"""Frames go in as they are, and come back with their own dtypes."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from skipqn import IPQNRBM, RBMImputer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 60
WHOLE = np.random.default_rng(0).integers(2, 100, N)
REAL = WHOLE + np.random.default_rng(1).random(N)
WORDS = np.array(["low", "mid", "high"], object)[WHOLE % 3]
FLAGS = WHOLE % 2 == 0
DAYS = np.datetime64("2021-03-01") + WHOLE
TIMES = DAYS.astype("M8[s]") + WHOLE * 617
CLOCK = [dt.time(int(x) % 3, 30) for x in WHOLE]
CENTS = [Decimal(int(x)).scaleb(-2) for x in WHOLE]


def arrow(cells, dtype=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, dtype)))


PANDAS = {
    **{t: pd.Series(REAL).astype(t) for t in ("f2", "f4", "f8", "Float32", "float[pyarrow]", "O")},
    **{t: pd.Series(WHOLE, dtype=t) for t in ("i1", "u8", "Int64", "UInt8", "int16[pyarrow]")},
    **{t: pd.Series(FLAGS, dtype=t) for t in ("bool", "boolean", "bool[pyarrow]")},
    **{t: pd.Series(WORDS, dtype=t) for t in ("str", "string", "string[pyarrow]", "category")},
    **{t: pd.Series(TIMES).astype(t) for t in ("M8[s]", "M8[ms]", "M8[ns]")},
    **{t: pd.Series(TIMES - TIMES[0]).astype(t) for t in ("m8[s]", "m8[ns]")},
    "object words": pd.Series(WORDS, dtype=object),
    "object whole": pd.Series(WHOLE.tolist(), dtype=object),
    "object flags": pd.Series(FLAGS.tolist(), dtype=object),
    "object dates": pd.Series(DAYS.tolist(), dtype=object),
    "object times": pd.Series(TIMES.tolist(), dtype=object),
    "object decimals": pd.Series(CENTS),
    "object clock": pd.Series(CLOCK),
    "object mixture": pd.Series([[1, "two", 3.5][x % 3] for x in WHOLE]),
    "object tuples": pd.Series([(x % 2, x % 3) for x in WHOLE.tolist()]),
    "bytes": pd.Series([word.encode() for word in WORDS]),
    "zone": pd.Series(TIMES).dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
    "period": pd.Series(DAYS).dt.to_period("M"),
    "weeks": pd.Series(DAYS).dt.to_period("W"),
    "large": pd.Series(2**62 + WHOLE),
    "large unsigned": pd.Series(np.uint64(2**64 - 200) + WHOLE.astype("u8")),
    "large nullable": pd.Series(-(2**60) - WHOLE, dtype="Int64"),
    "large pair": pd.Series(2**62 + WHOLE % 2),
    "sparse": pd.Series(REAL * FLAGS).astype(pd.SparseDtype(float, 0)),
    "sparse whole": pd.Series(WHOLE * FLAGS).astype(pd.SparseDtype(int, 0)),
    "sparse nan": pd.Series(REAL).astype(pd.SparseDtype(float)),
    "ordered": pd.Series(WORDS).astype(pd.CategoricalDtype(["low", "mid", "high", "top"], True)),
    "whole categories": pd.Series(WHOLE % 4).astype("category"),
    "date categories": pd.Series(DAYS[WHOLE % 3]).astype("category"),
    "period categories": pd.Series(DAYS).dt.to_period("M").astype("category"),
    "cut": pd.cut(pd.Series(REAL), 4),
    "intervals": pd.Series(pd.arrays.IntervalArray.from_arrays(WHOLE % 3, WHOLE % 3 + 1)),
    "arrow words": arrow(WORDS),
    "arrow dictionary": arrow(pa.array(WORDS).dictionary_encode()),
    "arrow dates": arrow(DAYS),
    "arrow zone": arrow(TIMES, pa.timestamp("s", "Asia/Tokyo")),
    "arrow durations": arrow(TIMES - TIMES[0]),
    "arrow decimals": arrow(CENTS),
    "arrow clock": arrow(CLOCK),
}
POLARS = {
    **{str(t): pl.Series(REAL).cast(t) for t in (pl.Float32, pl.Float64)},
    **{str(t): pl.Series(WHOLE).cast(t) for t in (pl.Int8, pl.UInt64, pl.Int128)},
    **{t: pl.Series(TIMES.astype(t)) for t in ("M8[ms]", "M8[ns]")},
    "flags": pl.Series(FLAGS),
    "words": pl.Series(WORDS.tolist()),
    "bytes": pl.Series([word.encode() for word in WORDS]),
    "categorical": pl.Series(WORDS.tolist(), dtype=pl.Categorical),
    "own categories": pl.Series(WORDS.tolist(), dtype=pl.Categorical(pl.Categories("own"))),
    "enum": pl.Series(WORDS.tolist(), dtype=pl.Enum(["low", "mid", "high", "top"])),
    "dates": pl.Series(DAYS),
    "zone": pl.Series(TIMES.astype("M8[us]")).dt.convert_time_zone("Europe/Oslo"),
    "durations": pl.Series((TIMES - TIMES[0]).astype("m8[ms]")),
    "clock": pl.Series(CLOCK),
    "decimals": pl.Series(CENTS),
    "large": pl.Series(2**62 + WHOLE),
    "large unsigned": pl.Series(np.uint64(2**64 - 200) + WHOLE.astype("u8")),
}
COLUMNS = {("pandas", k): x for k, x in PANDAS.items()} | {
    ("polars", k): x for k, x in POLARS.items()
}


def fit(X, **options):
    return IPQNRBM(**{"n_components": 4, "n_iter": 2, "random_state": 0} | options).fit(X)


def frame_of(library, **columns):
    if library == "polars":
        return pl.DataFrame(columns, strict=False)
    return pd.DataFrame(columns).rename(lambda i: 1000 - i // 2)


def holed(series, holes):
    """Blank some cells, if the dtype can hold a blank."""
    if isinstance(series, pl.Series):
        return pl.select(pl.when(pl.Series(~holes)).then(series)).to_series()
    if series.dtype == object:
        return series.mask(holes, pd.NA)
    is_plain = isinstance(series.dtype, np.dtype | pd.SparseDtype | pd.IntervalDtype)
    return series if is_plain and series.dtype.kind in "biuO" else series.mask(holes)


def blanks(frame):
    if isinstance(frame, pl.DataFrame):
        return frame.select(pl.all().is_null()).to_numpy()
    return frame.isna().to_numpy(bool)


def assert_same_kind(result, frame):
    assert type(result) is type(frame)
    assert list(result.columns) == list(frame.columns)
    assert list(result.dtypes) == list(frame.dtypes)
    assert not blanks(result).any()


def assert_fills(model, frame):
    for draw in False, True:
        filled = model.impute(frame, draw=draw)
        assert_same_kind(filled, frame)
        for name, holes in zip(frame.columns, blanks(frame).T, strict=True):
            before, after = (np.fromiter(x[name], object)[~holes] for x in (frame, filled))
            assert before.tolist() == after.tolist()
        assert isinstance(frame, pl.DataFrame) or filled.index.equals(frame.index)


@pytest.mark.parametrize(("library", "name"), COLUMNS)
def test_a_column_comes_back_with_its_dtype_and_within_its_range(library, name):
    column = COLUMNS[library, name]
    other = REAL[::-1] if name != "f8" and name != "Float64" else WORDS.tolist()
    frame = frame_of(library, x=holed(column, np.arange(N) % 7 == 3), y=other, z=FLAGS)
    model = pickle.loads(saved := pickle.dumps(fit(frame)))
    is_pandas_object = name in ("cut", "intervals")
    assert is_pandas_object or not any(x in saved for x in (b"pandas.", b"polars.", b"pyarrow."))
    drawn = model.sample(40)
    for result in drawn, model.gibbs(frame), model.inverse_transform(model.transform(frame)):
        assert_same_kind(result, frame)
    assert_fills(model, frame)
    assert np.isfinite(model.score_samples(drawn)).all()
    cells, seen = list(drawn["x"]), list(column)
    assert len(set(cells)) > 1
    assert all(isinstance(cell, tuple(set(map(type, seen)))) for cell in cells)
    if model.visible_types_[0] == "numeric":
        assert min(seen) <= min(cells) and max(cells) <= max(seen)
    else:
        assert set(cells) <= {*seen, "top"}
    assert list(model.sample(2, given={"x": seen[0]})["x"]) == [seen[0]] * 2


@pytest.mark.parametrize(("library", "name"), COLUMNS)
def test_a_row_scores_the_same_alone_and_is_filled_from_nothing(library, name):
    column = COLUMNS[library, name]
    frame = frame_of(library, x=column, y=WORDS.tolist())
    model = fit(frame)
    assert_allclose(model.score_samples(frame[:1]), model.score_samples(frame)[:1], rtol=1e-5)
    assert_fills(model, frame_of(library, x=holed(column, np.ones(N, bool)), y=WORDS.tolist())[:2])


@settings(max_examples=30)
@given(st.data())
@pytest.mark.filterwarnings("ignore:In column")
def test_any_frame_keeps_its_dtypes_and_gives_no_nan(data):
    library = data.draw(st.sampled_from(["pandas", "polars"]))
    choices = PANDAS if library == "pandas" else POLARS
    names = data.draw(st.lists(st.sampled_from(list(choices)), min_size=1, max_size=5))
    n_rows, share = data.draw(st.integers(1, N)), data.draw(st.sampled_from([0, 0.2, 0.9]))
    rng, columns = np.random.default_rng(data.draw(st.integers(0, 99))), {}
    for i, name in enumerate(names):
        rows = rng.integers(rng.choice([1, 2, 5, N]), size=n_rows)
        column = choices[name]
        column = column[rows] if library == "polars" else column[rows].reset_index(drop=True)
        columns[f"{name} {i}"] = holed(column, np.r_[False, rng.random(n_rows - 1) < share])
    frame = frame_of(library, **columns)
    model = fit(frame)
    assert np.isfinite(model.transform(frame)).all()
    assert np.isfinite(model.score_samples(frame)).all()
    assert_fills(model, frame)
    if len(set(map(str, frame.dtypes))) > 1 and "categorical" in model.visible_types_:
        assert_same_kind(model.sample(5), frame)


def test_every_library_gives_the_same_model():
    cells = {"a": REAL, "b": WHOLE, "c": WORDS.tolist(), "d": FLAGS, "e": TIMES.astype("M8[us]")}
    frame = pd.DataFrame(cells)
    expected = fit(frame).score_samples(frame)
    for other in (
        pl.DataFrame(cells),
        pa.table(cells),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype(object),
    ):
        model = fit(other)
        assert_allclose(model.score_samples(other), expected)
        assert_allclose(model.score_samples(frame), expected)
        assert type(model.sample(2)) is type(other)


def test_an_arrow_table_keeps_its_schema():
    types = [pa.large_string(), pa.dictionary(pa.int8(), pa.string()), pa.int8(), pa.date32()]
    types += [pa.string_view()]
    columns = zip("abcde", [WORDS, WORDS, WHOLE, DAYS, WORDS], types, strict=True)
    table = pa.table({name: pa.array(x, mask=WHOLE < 20).cast(t) for name, x, t in columns})
    model = fit(table)
    for result in model.sample(3), model.impute(table):
        assert result.schema == table.schema
        assert not any(column.null_count for column in result.columns)


@pytest.mark.parametrize("labels", [[30, 4, 100, 7], ["low", "mid", "high", "top"]])
def test_an_ordered_arrow_dictionary_keeps_its_order(labels):
    column = pa.DictionaryArray.from_arrays(
        pa.array(WHOLE % 3, mask=WHOLE < 20), labels, ordered=True
    )
    table = pa.table({"c": pa.chunked_array([column[:9], column[9:]]), "x": REAL})
    for frame in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        model = fit(frame)
        assert model.categories_[0].tolist() == labels
        for result in map(pa.table, [model.sample(20), model.impute(frame)]):
            assert result["c"].type == column.type and not result["c"].null_count
            assert result["c"].combine_chunks().dictionary.to_pylist() == labels


@pytest.mark.parametrize("target", ["pandas", "polars"])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_set_output_gives_one_librarys_columns_in_another(make, target):
    times = TIMES.astype("M8[us]")
    cells = {
        "a": REAL.astype("f4"),
        "b": WHOLE.astype("i2"),
        "c": WORDS.tolist(),
        "d": FLAGS,
        "e": times,
    }
    frame = make(cells | {"a": np.where(WHOLE < 20, np.nan, cells["a"])})
    expected = (pd if target == "pandas" else pl).DataFrame(cells)
    assert_same_kind(fit(frame).set_output(transform=target).sample(5), expected)
    imputer = RBMImputer(IPQNRBM(4, n_iter=2)).set_output(transform=target)
    filled = imputer.fit_transform(frame)
    assert_same_kind(filled, expected)
    assert all(list(filled[name]) == list(expected[name]) for name in "bcde")


ONLY_IN_PANDAS = "object mixture", "object tuples", "cut", "intervals"


@pytest.mark.parametrize(("library", "name"), [c for c in COLUMNS if c[1] not in ONLY_IN_PANDAS])
def test_any_column_can_be_drawn_in_the_other_library(library, name):
    frame = frame_of(library, x=COLUMNS[library, name], y=WORDS.tolist())
    other = pl if library == "pandas" else pd
    model = fit(frame).set_output(transform=other.__name__)
    drawn = model.sample(20)
    assert isinstance(drawn, other.DataFrame) and not blanks(drawn).any()
    assert np.isfinite(model.score(drawn))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia", "arrow"])
def test_the_imputer_drops_an_empty_column_of_any_container(form):
    X = np.c_[np.where(WHOLE < 20, np.nan, REAL), np.full(N, np.nan), WHOLE * FLAGS]
    imputer = RBMImputer(IPQNRBM(4, n_iter=2), random_state=0)
    given = sparse.coo_matrix(X).asformat(form) if form != "arrow" else pa.table([*X.T], [*"abc"])
    with pytest.warns(UserWarning, match="Dropping"):
        expected, filled = imputer.fit_transform(X), imputer.fit_transform(given)
    assert type(filled) is type(given)
    assert_allclose(np.asarray(filled) if form == "arrow" else filled.toarray(), expected)


def test_the_imputer_keeps_an_interrupted_model(monkeypatch):
    def interrupted(self, X, sample_weight=None, fit=IPQNRBM.fit):
        fit(self, X)
        raise KeyboardInterrupt

    monkeypatch.setattr(IPQNRBM, "fit", interrupted)
    imputer = RBMImputer(IPQNRBM(2, n_iter=1))
    with pytest.raises(KeyboardInterrupt):
        imputer.fit(REAL[:, None])
    assert 2 < imputer.transform([[np.nan]])[0, 0] < 100


def test_a_saved_model_draws_text_without_pyarrow():
    frame = pd.DataFrame({"x": PANDAS["float[pyarrow]"], "w": PANDAS["string[pyarrow]"]})
    code = "import sys, pickle; sys.modules['pyarrow'] = None; "
    code += "print(set(pickle.load(sys.stdin.buffer).sample(99)['w']) == {'low', 'mid', 'high'})"
    saved = pickle.dumps(fit(frame))
    assert subprocess.check_output([sys.executable, "-c", code], input=saved).strip() == b"True"


def test_a_lazy_frame_is_refused_with_its_remedy():
    with pytest.raises(TypeError, match="collect"):
        fit(pl.LazyFrame({"x": REAL}))


def test_float32_beside_float64_loses_no_digits():
    frame = pd.DataFrame({"single": REAL.astype("f4"), "double": 1e9 + REAL / 100})
    drawn = fit(frame).sample(200)
    assert drawn["double"].nunique() > 190
    assert_allclose(drawn["double"].std(), frame["double"].std(), rtol=0.2)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_large_integers_fit_as_small_ones_do(library):
    small, large = (frame_of(library, x=WHOLE + shift, y=REAL) for shift in (0, 2**62))
    assert_allclose(fit(large).score_samples(large), fit(small).score_samples(small))
    assert_array_equal(fit(large).sample(50)["x"] - 2**62, fit(small).sample(50)["x"])


@pytest.mark.parametrize(
    "blank",
    [
        *(pd.Series([None] * N, dtype=t) for t in ("O", "f8", "Int64", "str", "M8[s]", "category")),
        arrow([None] * N),
        *(pl.Series([None] * N, dtype=t) for t in (pl.Null, pl.Int32, pl.String, pl.Date)),
    ],
    ids=lambda series: str(series.dtype),
)
def test_a_column_with_no_values_changes_nothing_and_stays_blank(blank):
    library = "polars" if isinstance(blank, pl.Series) else "pandas"
    frame = frame_of(library, x=REAL, blank=blank, y=WORDS.tolist())
    model = fit(frame)
    assert model.visible_types_ == ["numeric", "empty", "categorical"]
    assert np.isfinite(model.score_samples(frame)).all()
    drawn = model.sample(3)
    assert list(drawn.dtypes) == list(frame.dtypes)
    assert_array_equal(blanks(drawn), [[False, True, False]] * 3)
    with pytest.warns(UserWarning, match="no value in column 'blank'"):
        assert model.impute(frame).equals(frame)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_row_made_by_hand_gets_the_training_dtypes_in_its_blanks(library):
    times = TIMES.astype("M8[us]")
    frame = frame_of(library, a=WHOLE, b=WORDS.tolist(), c=times, d=FLAGS, e=REAL)
    for blank in None, np.nan:
        row = frame_of(library, a=[blank], b=[blank], c=[blank], d=[blank], e=[50.0])
        filled = fit(frame).impute(row)
        a, b, c, d = (next(iter(filled[name])) for name in "abcd")
        assert 2 < a < 100 and b in WORDS and isinstance(c, dt.datetime) and d in (0, 1)
        if blank is None:
            assert_same_kind(filled, frame)


def test_declared_categories_keep_their_order_and_their_unused_labels():
    for frame in pd.DataFrame({"x": PANDAS["ordered"]}), pl.DataFrame({"x": POLARS["enum"]}):
        model = fit(frame)
        assert model.column_values("x").tolist() == ["low", "mid", "high", "top"]
        p = model.column_probabilities(frame[:1], "x")[0]
        assert_allclose(p[:3], [np.mean(word == WORDS) for word in ("low", "mid", "high")], 0.1)
        assert 0 < p[3] < 0.03


def test_filling_adds_a_category_that_the_new_frame_lacks():
    model = fit(pd.DataFrame({"x": ["a"] * 50 + ["b"] * 5 + ["c"] * 5, "y": REAL}))
    filled = model.impute(pd.DataFrame({"x": pd.Categorical(["b", None]), "y": 50.0}))
    assert filled["x"].dtype == "category" and filled["x"].tolist() == ["b", "a"]


def test_names_of_any_kind_and_the_callers_frame_are_kept():
    for names in [7, 0], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["p", "q"]):
        frame = pd.DataFrame({"x": np.where(FLAGS, REAL, np.nan), "y": WORDS}).set_axis(
            names, axis=1
        )
        before, model = frame.copy(), fit(frame)
        assert list(model.sample(2).columns) == list(names)
        assert model.impute(frame).columns.equals(frame.columns)
        assert model.column_values(names[1]).tolist() == ["high", "low", "mid"]
        assert_frame_equal(frame, before)


def test_one_type_gives_arrays_unless_frames_are_asked_for():
    frame = pd.DataFrame({"a": REAL, "b": REAL[::-1]})
    assert isinstance(fit(frame).sample(2), np.ndarray)
    assert_same_kind(fit(frame).set_output(transform="pandas").sample(2), frame)
    mixed = frame.assign(c=WORDS, d=PANDAS["zone"], e=WHOLE)
    drawn = fit(mixed).set_output(transform="polars").sample(2)
    assert drawn.columns == list("abcde") and drawn["c"].dtype == pl.String
    assert drawn["d"].dtype.time_zone is not None


def test_a_released_model_keeps_its_reading_and_its_dtypes():
    saved = Path(__file__).parent / "saved" / "frames-in-format-2.pkl"
    cells, models, scores = pickle.loads(saved.read_bytes())
    frame = pd.DataFrame(cells).astype({"size": pd.CategoricalDtype(list("smlx"), True)})
    frame["day"] = frame["day"].dt.tz_localize("Europe/Oslo")
    models = pickle.loads(pickle.dumps(models))
    for model, expected in zip(models, scores, strict=True):
        assert_allclose(model.score_samples(frame[model.feature_names_in_]), expected)
    assert_same_kind(models[0].sample(5), frame)
    assert_same_kind(models[1].sample(5), pl.from_pandas(frame))
    assert set(models[0].sample(20)["text"]) <= set(cells["text"])
    assert models[2].partial_fit(frame[["rate"]]).visible_types_ == ["binary"]
