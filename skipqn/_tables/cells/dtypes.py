"""Describe a column's dtype in plain values, from which any frame library can make one like it.

A description has narwhals' "name" and "arguments" for the dtype, which all libraries understand.
Its "own" says what only the library that it came from can use.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw

from .zones import zone_name

Description = dict[str, Any]
# What a pandas column of objects may hold, by pandas' name for it, if it is read as numbers.
OBJECTS = {"boolean": bool, "integer": int, "decimal": Decimal}
WIDE_INTEGERS = nw.Int128, nw.UInt128  # which NumPy lacks
_ARGUMENTS = {
    "Datetime": ["time_unit", "time_zone"],
    "Duration": ["time_unit"],
    "Decimal": ["precision", "scale"],
    "Enum": ["categories"],
}


def common_dtype(dtype: Any, library: str) -> Any:
    """Return narwhals' form of a library's dtype."""
    if isinstance(dtype, nw.dtypes.DType):
        return dtype
    if library == "pandas":
        if isinstance(dtype, type):
            return {bool: nw.Boolean, int: nw.Int64}.get(dtype, nw.Float64)()
        return nw.Schema.from_pandas_like({"": dtype})[""] if dtype != "O" else nw.Object()
    return (nw.Schema.from_polars if library == "polars" else nw.Schema.from_arrow)({"": dtype})[""]


def described(dtype: Any, library: str) -> Description:
    common = common_dtype(dtype, library)
    name = common.base_type().__name__
    arguments = [getattr(common, argument) for argument in _ARGUMENTS.get(name, [])]
    if name == "Datetime" and library == "pandas" and hasattr(dtype, "tz"):
        arguments[1] = zone_name(dtype.tz)
    if common.is_nested() or (name == "Enum" and not all(type(x) is str for x in arguments[0])):
        name, arguments = "Unknown", []
    own: Any = None
    if library == "pandas":
        own = _pandas_description(dtype)
    elif library == "pyarrow":
        own = _arrow_description(dtype)
    elif library == "polars" and name == "Categorical" and hasattr(dtype, "categories"):
        own = [
            dtype.categories.name(),
            dtype.categories.namespace(),
            str(dtype.categories.physical()),
        ]
    return {"name": name, "arguments": arguments, "own": own}


def rebuilt(description: Description | None, origin: str, library: str) -> Any:
    """Return the dtype for `library`, of a column that came from `origin`. None leaves it open."""
    if description is None:
        return None
    if library == origin and description["own"] is not None:
        with suppress(ImportError, TypeError):  # this machine lacks pyarrow, or has another pandas
            return _own_dtype(description["own"], library)
    if description["name"] in ("Unknown", "Object"):
        return None
    common = getattr(nw, description["name"])(*description["arguments"])
    if library != "pandas":  # polars has no times in seconds
        return None if getattr(common, "time_unit", None) == "s" else common
    import pandas as pd

    if common == nw.Enum:
        return pd.CategoricalDtype(common.categories, ordered=True)
    if common == nw.Categorical:
        return pd.CategoricalDtype()
    if common in (nw.String, nw.Binary, nw.Decimal, nw.Date, nw.Time, *WIDE_INTEGERS):
        return None  # pandas infers these from the cells
    return pd.api.types.pandas_dtype(nw.Schema({"": common}).to_pandas()[""])


def _arrow_description(dtype: Any) -> bytes:
    """Arrow's format for schemas is the same in all its releases."""
    import pyarrow as pa

    return pa.schema([("", dtype)]).serialize().to_pybytes()


def _arrow_type(description: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.read_schema(pa.py_buffer(description)).types[0]


def _own_dtype(description: Any, library: str) -> Any:
    if library == "pandas":
        return _pandas_dtype(description)
    if library == "pyarrow":
        return _arrow_type(description)
    import polars as pl

    name, namespace, physical = description
    return pl.Categorical(pl.Categories(name, namespace, getattr(pl, physical)))


def _pandas_description(dtype: Any) -> list[Any]:
    import pandas as pd

    if isinstance(dtype, type):
        return ["objects", next(name for name, kind in OBJECTS.items() if kind is dtype)]
    if isinstance(dtype, pd.ArrowDtype):
        return ["arrow", _arrow_description(dtype.pyarrow_dtype)]
    if isinstance(dtype, pd.SparseDtype):
        return ["sparse", str(dtype.subtype), dtype.fill_value]
    if isinstance(dtype, pd.CategoricalDtype):
        labels = dtype.categories
        values = labels.tz_convert(None) if getattr(labels, "tz", None) else labels
        values = values.astype(str) if isinstance(values, pd.PeriodIndex) else values
        return ["category", values.to_numpy(), _pandas_description(labels.dtype), dtype.ordered]
    if isinstance(dtype, pd.DatetimeTZDtype):
        return ["name", f"datetime64[{dtype.unit}, {zone_name(dtype.tz)}]"]
    return ["name", f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)]


def _pandas_dtype(description: list[Any]) -> Any:
    import pandas as pd

    match description:
        case ["objects", name]:
            return OBJECTS[name]
        case ["arrow", schema]:
            return pd.ArrowDtype(_arrow_type(schema))
        case ["sparse", subtype, fill_value]:
            return pd.SparseDtype(subtype, fill_value)
        case ["category", values, inner, ordered]:
            inner = _pandas_dtype(inner)
            if isinstance(inner, pd.DatetimeTZDtype):
                values = pd.Index(values).tz_localize("UTC").astype(inner)
            return pd.CategoricalDtype(pd.Index(values, inner, tupleize_cols=False), ordered)
    dtype = pd.api.types.pandas_dtype(description[1])
    return None if dtype.kind == "U" else dtype  # before pandas 3, "str" is NumPy's
