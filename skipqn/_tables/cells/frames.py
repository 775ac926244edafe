"""Read and write the columns of data frames: pandas' own, and others through narwhals."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .column import Cells, Column, objects
from .dtypes import OBJECTS, WIDE_INTEGERS, Description, common_dtype, described, rebuilt
from .zones import zone_name

# How a float becomes what a column of objects holds.
_FROM_FLOAT: dict[type, Any] = {
    bool: lambda x: x > 0.5,
    int: round,
    Decimal: lambda x: Decimal(f"{x:.15g}"),
}


def is_lazy(X: Any) -> bool:
    return nw.dependencies.is_polars_lazyframe(X)


def is_frame(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def wrap(X: Any) -> "Pandas | Narwhals":
    return Pandas(X) if nw.dependencies.is_pandas_dataframe(X) else Narwhals(X)


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values) if values.dtype.kind == "f" else values


class Pandas:
    library = "pandas"
    any_float = "float64"

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.names = list(frame.columns)

    @cached_property
    def dtypes(self) -> list[Any]:
        """Each column's dtype, or for objects that are read as numbers, their Python type."""
        from pandas.api.types import infer_dtype

        return [
            OBJECTS.get(infer_dtype(self.frame.iloc[:, i]), dtype) if dtype == "O" else dtype
            for i, dtype in enumerate(self.frame.dtypes)
        ]

    def matrix(self) -> Any:
        """Return the frame as one array of numbers, if its columns have one such dtype."""
        dtype, *others = self.frame.dtypes
        if any(other is not dtype and other != dtype for other in others):
            return None
        if isinstance(dtype, np.dtype):
            return self.frame.to_numpy() if dtype.kind in "biuf" else None
        is_sparse = hasattr(dtype, "fill_value") and dtype.kind in "biuf" and dtype.fill_value == 0
        return self.frame.sparse.to_coo() if is_sparse else None

    def column(self, i: int) -> Column:
        return self._column(self._all_series[i])

    @cached_property
    def _all_series(self) -> list[Any]:
        return [series for _, series in self.frame.items()]  # a few times quicker than `iloc`

    @classmethod
    def _column(cls, series: Any) -> Column:
        import pandas as pd

        dtype = series.dtype
        if isinstance(dtype, pd.SparseDtype):
            return cls._column(series.sparse.to_dense())
        if isinstance(dtype, pd.CategoricalDtype):
            labels = cls._column(pd.Series(dtype.categories))
            order = "ordered" if dtype.ordered else "unordered"
            codes = np.append(labels.codes, -1)[series.cat.codes.to_numpy()]
            return replace(labels, codes=codes, is_labels=True, declared=order)
        if isinstance(dtype, pd.PeriodDtype):
            return cls._column(series.dt.to_timestamp())
        if isinstance(dtype, np.dtype):
            return Column.of(series.to_numpy())
        if dtype.kind in "biuf":
            cells = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return Column.of(cells, series.isna().to_numpy())
        if isinstance(dtype, pd.DatetimeTZDtype):
            return Column.of(series.dt.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
        if isinstance(dtype, pd.ArrowDtype):
            return _arrow_column(series.array.__arrow_array__())
        codes, labels = series.factorize()
        column = Column.of(np.asarray(labels.astype(object)))
        return replace(column, codes=np.append(column.codes, -1)[codes])

    @staticmethod
    def _series(cells: Cells, dtype: Any) -> Any:
        """Cast to `dtype`, if that can hold the cells."""
        import pandas as pd

        values, zone, _ = cells
        if isinstance(dtype, pd.ArrowDtype):
            array = Narwhals.series("", cells, dtype.pyarrow_dtype, "pyarrow").to_native()
            return pd.Series(pd.arrays.ArrowExtensionArray(array))
        if isinstance(dtype, np.dtype) and dtype.kind in "biu" and pd.isna(values).any():
            dtype = pd.array(np.empty(0, dtype)).dtype  # its nullable form
        if isinstance(dtype, type):
            if values.dtype.kind == "f":
                values = objects(
                    [x if np.isnan(x) else _FROM_FLOAT[dtype](x) for x in values.tolist()]
                )
            dtype = np.dtype(object)
        if dtype == np.dtype(object) and values.dtype == "M8[D]" and not zone:
            values = values.astype(object)
        series = pd.Series(_rounded(values) if getattr(dtype, "kind", "O") in "biu" else values)
        series = series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories is not None:
            series = Pandas._series(
                cells, dtype.categories.dtype if len(dtype.categories) else None
            )
            new = series[~series.isin(dtype.categories)].dropna().unique()
            wider = dtype.categories.append(pd.Index(new)) if len(new) else dtype.categories
            dtype = pd.CategoricalDtype(wider, dtype.ordered)
        try:
            return series if dtype is None else series.astype(dtype)
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            return series

    @classmethod
    def build(cls, names: list[Any], columns: list[Cells], dtypes: list[Any]) -> Any:
        import pandas as pd

        frame = pd.concat(map(cls._series, columns, dtypes), axis=1)
        return frame.set_axis(names, axis=1)

    def holds_fractions(self, i: int) -> bool:
        return bool(self.frame.dtypes.iloc[i].kind == "f")

    def is_typed(self, i: int, values: np.ndarray) -> bool:
        """Whether the dtype of a column with no cells was chosen for it, and is not a default."""
        name = str(self.dtypes[i])
        return (
            values.dtype.kind in "iuf"
            if name == "float64"
            else name not in ("object", "null[pyarrow]")
        )

    def filled(self, changes: dict[int, tuple[np.ndarray, Cells, Any]]) -> Any:
        """Return a copy, in which each column has new cells at some rows, in a given dtype."""
        import pandas as pd

        frame = self.frame.copy()
        for i, (rows, cells, dtype) in changes.items():
            new = self._series(cells, dtype)
            kept = np.delete(np.arange(len(frame)), rows)
            old = frame.iloc[kept, i]
            is_cast = dtype is None or new.dtype == dtype or new.dtype == "category"
            parts = [old.astype(new.dtype if is_cast else object), new] if len(kept) else [new]
            order = np.argsort(np.r_[kept, rows])
            frame.isetitem(i, pd.concat(parts).iloc[order].set_axis(frame.index))
        return frame


def _without_views(dtype: Any) -> Any:
    """Most of Arrow's functions refuse its views, so they get the type that a view shows."""
    if not _is_view(dtype):
        return dtype
    import pyarrow as pa

    return pa.large_string() if pa.types.is_string_view(dtype) else pa.large_binary()


def _is_view(dtype: Any) -> bool:
    return str(dtype) in ("string_view", "binary_view")


def _cast_column(table: Any, i: int, dtype: Any) -> Any:
    return table.set_column(i, table.field(i).with_type(dtype), table.column(i).cast(dtype))


def _arrow_column(cells: Any) -> Column:
    import pyarrow as pa

    table = pa.table({"": cells})
    if not pa.types.is_dictionary(cells.type):
        return Narwhals(table).column(0)
    array = table.column(0).combine_chunks()
    labels = _arrow_column(array.dictionary)
    codes = np.append(labels.codes, -1)[array.indices.cast("int64").fill_null(-1).to_numpy()]
    # An unordered dictionary is often just a way to store the cells, and declares nothing.
    declared = "ordered" if array.type.ordered else None
    return replace(labels, codes=codes, is_labels=True, declared=declared)


def _arrow_dictionary(cells: Cells, dtype: Any) -> Any:
    """Return the cells as an Arrow dictionary that lists the labels in their own order."""

    known = cells.values[:0] if cells.labels is None else cells.labels
    both = Cells(np.concatenate([known, cells.values]), cells.zone)
    array = Narwhals.series("", both, dtype.value_type, "pyarrow").to_native()
    return array.dictionary_encode().cast(dtype)[len(known) :]


class Narwhals:
    any_float = nw.Float64

    def __init__(self, frame: Any) -> None:
        self.frame = nw.from_native(frame, eager_only=True)
        self.library = self.frame.implementation.value
        self.names = self.frame.columns
        types = frame.schema.types if self.library == "pyarrow" else []
        self.views = {i: dtype for i, dtype in enumerate(types) if _is_view(dtype)}
        for i, dtype in self.views.items():
            self.frame = nw.from_native(
                _cast_column(self.frame.to_native(), i, _without_views(dtype))
            )
        # Narwhals' dtypes say what a column is, but only the library's own say it in full.
        self.kinds = self.dtypes = list(self.frame.schema.values())
        if self.library in ("polars", "pyarrow"):
            self.dtypes = frame.dtypes if self.library == "polars" else types

    def matrix(self) -> Any:
        dtype = self.kinds[0]
        is_plain = dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean
        if not is_plain or dtype in WIDE_INTEGERS or any(other != dtype for other in self.kinds):
            return None
        if not dtype.is_float() and any(self.frame.null_count().row(0)):
            return None
        return self.frame.to_numpy()

    def column(self, i: int) -> Column:
        series = self.frame.get_column(self.names[i])
        dtype = self.kinds[i]
        if self.library == "pyarrow" and dtype == nw.Categorical:
            return _arrow_column(series.to_native())
        has_nulls = series.null_count() > 0  # far quicker to ask than where they are
        missing = series.is_null().to_numpy() if has_nulls else np.zeros(len(series), bool)
        if dtype == nw.Enum:
            labels = Column.of(np.array([*dtype.categories, *series.to_list()], object))
            codes = labels.codes[len(dtype.categories) :]
            return replace(labels, codes=codes, is_labels=True, declared="ordered")
        if missing.all():
            return Column(np.empty(0), np.full(len(missing), -1))
        if zone := getattr(dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if is_labels := dtype == nw.Categorical:
            series = series.cast(nw.String)
        cells = series.drop_nulls() if has_nulls else series
        cells = (
            objects(cells.to_list())
            if dtype.is_nested() or dtype in WIDE_INTEGERS
            else cells.to_numpy()
        )
        column = Column.of(cells, is_labels=is_labels)
        codes = np.full(len(missing), -1)
        codes[~missing] = column.codes
        return replace(column, codes=codes, zone=zone or column.zone)

    @staticmethod
    def series(name: str, cells: Cells, own: Any, library: str) -> Any:
        values, zone, _ = cells
        is_native = own is not None and not isinstance(own, nw.dtypes.DType)
        dtype = common_dtype(own, library) if is_native else own
        if dtype == nw.Categorical and library == "pyarrow" and is_native:
            return nw.from_native(_arrow_dictionary(cells, own), series_only=True).alias(name)
        if values.dtype.kind == "f" and np.isnan(values).all():
            values = np.full(len(values), None)
        if dtype is not None and (dtype.is_integer() or dtype == nw.Boolean):
            values = _rounded(values)
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in "Ds":
            values = values.astype(f"{values.dtype.kind}8[ms]")
        series = nw.new_series(
            name, values.tolist() if values.dtype == object else values, backend=library
        )
        series = series.fill_nan(None) if values.dtype.kind == "f" else series
        if zone:
            zone = getattr(dtype, "time_zone", None) or zone
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        if dtype == nw.Enum:
            dtype = nw.Enum(
                dict.fromkeys([*dtype.categories, *series.drop_nulls().cast(nw.String)])
            )
        if dtype in (nw.Enum, nw.Categorical):
            if values.dtype != object:  # polars' labels are text, so others stay as they are
                return series
            series = series.cast(nw.String)
        if dtype in (None, nw.Object):
            return series
        series = series if dtype == nw.Unknown else series.cast(dtype)
        if is_native and dtype != nw.Enum:
            series = nw.from_native(series.to_native().cast(own), series_only=True).alias(name)
        return series

    @classmethod
    def build(cls, names: list[Any], columns: list[Cells], dtypes: list[Any], library: str) -> Any:
        triples = zip(map(str, names), columns, dtypes, strict=True)
        # `from_dict` would turn an Enum into a Categorical.
        parts = [cls.series(*triple, library).to_frame() for triple in triples]
        return nw.concat(parts, how="horizontal").to_native()

    def holds_fractions(self, i: int) -> bool:
        return bool(self.kinds[i].is_float())

    def is_typed(self, i: int, values: np.ndarray) -> bool:
        dtype = self.kinds[i]
        return dtype != nw.Unknown and (dtype.is_numeric() == (values.dtype.kind in "iuf"))

    def filled(self, changes: dict[int, tuple[np.ndarray, Cells, Any]]) -> Any:
        columns = []
        for i, (rows, cells, dtype) in changes.items():
            new = self.series(self.names[i], cells, _without_views(dtype), self.library)
            kept = np.delete(np.arange(len(self.frame)), rows)
            old = self.frame[kept, i]
            parts = (
                [old if old.dtype == new.dtype else old.cast(new.dtype), new]
                if len(kept)
                else [new]
            )
            joined = nw.concat([part.to_frame() for part in parts])
            columns.append(joined[np.argsort(np.r_[kept, rows]), 0])
        result = self.frame.clone().with_columns(columns).to_native()
        for i, dtype in self.views.items():
            result = _cast_column(result, i, dtype)
        return result


@dataclass(frozen=True, eq=False)
class Layout:
    """A frame's library, names and dtypes, from which to build others like it.

    Attributes
    ----------
    descriptions : list of dict or None
        Each column's dtype, in plain values.
    """

    library: str
    names: list[Any]
    descriptions: list[Description | None]

    @classmethod
    def of(cls, frame: Pandas | Narwhals) -> "Layout":
        # Wide frames have few dtypes. Those of labels can be equal and still differ in order.
        distinct = {id(dtype): dtype for dtype in frame.dtypes}
        known = {key: described(dtype, frame.library) for key, dtype in distinct.items()}
        return cls(frame.library, frame.names, [known[id(dtype)] for dtype in frame.dtypes])

    @property
    def is_mixed(self) -> bool:
        return len(set(map(repr, self.descriptions))) > 1

    def dtypes(self, library: str) -> list[Any]:
        return [rebuilt(description, self.library, library) for description in self.descriptions]


def build(library: str, names: list[Any], columns: list[Cells], dtypes: list[Any]) -> Any:
    """Return a new frame. A dtype of None is left to the library."""
    if library == "pandas":
        return Pandas.build(names, columns, dtypes)
    return Narwhals.build(names, columns, dtypes, library)


def converted(X: Any, library: str) -> Any:
    """Return a frame as one of this library."""
    frame = wrap(X)
    if frame.library == library:
        return X
    columns = [frame.column(i).cells for i in range(len(frame.names))]
    return build(library, frame.names, columns, Layout.of(frame).dtypes(library))
