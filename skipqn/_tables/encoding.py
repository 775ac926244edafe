"""A whole table's map from the user's cells to the visible layer, and back.

Cells become numbers, by a reader where a column needs one. Encoders then turn blocks of numbers
into the statistics of their parts of the layer.
"""

import math
import warnings
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.namespace import Array, Constant, Place, to_numpy
from .._arrays.random import Random
from .._arrays.sparse import dense
from .._model.concatenation import Concatenation, concatenate
from .._model.layer import Layer
from .cells.column import Cells, Column
from .cells.dates import Dates
from .cells.frames import Layout
from .cells.labels import Labels, as_text
from .cells.scales import Scale, plain_numbers
from .cells.source import Source, column_name, naming, take_columns
from .cells.zones import to_local
from .encoders.binary import BinaryEncoder
from .encoders.categorical import CategoricalEncoder
from .encoders.encoder import Components, EncodedRows, Encoder, Extent
from .encoders.levels import Levels
from .encoders.numeric import NumericEncoder
from .encoders.one_hot import OneHotEncoder
from .encoders.sparse import SparseEncoder
from .messages import messages_on_rows

Reader = Labels | Scale | Dates
# Fields that have no effect on a cell's statistic.
_ONLY_FOR_SCORES = {"n_rows", "shares", "unseen_shares", "is_whole", "reach", "amounts"}


def read_numbers(
    source: Source, readers: Mapping[int, Reader], empty: Container[int] = ()
) -> Array:
    """Return the input as a matrix of numbers, with NaN where a cell is missing."""
    readers = {i: reader for i, reader in readers.items() if i < source.shape[1]}
    if source.matrix is not None and not readers:
        return source.matrix
    is_labels = sum(isinstance(reader, Labels) for reader in readers.values()) == source.shape[1]
    is_single = is_labels or (source.place.dtype == np.float32 and source.matrix is None)
    numbers = np.empty(source.shape[::-1], np.float32 if is_single else float)
    if source.matrix is not None:  # its columns are quicker to read from a transposed copy
        source = Source(np.asfortranarray(to_numpy(dense(source.matrix))), None, source.names)
    for i in range(source.shape[1]):
        numbers[i] = _read_column(source, i, readers.get(i), is_empty=i in empty)
    return np.ascontiguousarray(numbers.T)


def _read_column(source: Source, i: int, reader: Reader | None, *, is_empty: bool) -> np.ndarray:
    with naming(source.names, i):
        column = source.column(i)
        if is_empty:  # all that matters is which cells are missing
            return column.spread(np.zeros(len(column.values)))
        return reader.read(column) if reader else plain_numbers(column)


def checked_extent(X: Array, names: list[Any] | None) -> Extent:
    extent = Extent.of(X)
    if math.isinf(extent.least) or math.isinf(extent.most):
        name = column_name(names, np.isinf(to_numpy(dense(X))).any(axis=0).argmax())
        raise ValueError(f"Input X contains infinity, in {name}. Use NaN for a missing value.")
    return extent


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a fitted model reads and writes rows. Its fields are saved.

    Attributes
    ----------
    encoders : list of Encoder
    readers : dict of int to Labels, Scale or Dates
    layout : Layout or None
        Of the training frame.
    gives_frames : bool
        Whether new rows come as such a frame.
    keeps_dtypes : bool
        Whether a column of integers stays one when it is filled, at the price of rounding.
    """

    encoders: list[Encoder]
    readers: dict[int, Reader] = field(default_factory=dict)
    layout: Layout | None = None
    gives_frames: bool = False
    keeps_dtypes: bool = False

    @cached_property
    def layer(self) -> Layer:
        return concatenate([encoder.layer for encoder in self.encoders])

    @cached_property
    def _order(self) -> Constant:
        """Where each column lies among the encoders' columns."""
        return Constant(np.argsort(np.concatenate([encoder.columns for encoder in self.encoders])))

    @property
    def n_columns(self) -> int:
        return len(self._order.host)

    @property
    def names(self) -> list[Any] | None:
        return self.layout.names if self.layout else None

    @cached_property
    def titles(self) -> list[str]:
        return list(map(str, self.names or (f"x{i}" for i in range(self.n_columns))))

    @cached_property
    def types(self) -> np.ndarray:
        names = [np.full(len(encoder.columns), encoder.name, object) for encoder in self.encoders]
        return np.concatenate(names)[self._order.host]

    @cached_property
    def empty_columns(self) -> set[int]:
        return set(np.flatnonzero(self.types == "empty").tolist())

    @cached_property
    def unit_of_column(self) -> np.ndarray:
        firsts = np.cumsum([0, *(encoder.layer.n_units for encoder in self.encoders)])
        units = [e.unit_of_column + first for e, first in zip(self.encoders, firsts, strict=False)]
        return np.concatenate(units)[self._order.host]

    @cached_property
    def components(self) -> Components:
        """The features that `components_` shows, in the order of the columns."""
        parts = []
        first = 0
        for encoder in self.encoders:
            entry, column, reference = encoder.components()
            reference = np.where(reference < 0, -1, reference + first)
            parts.append([entry + first, encoder.columns[column], reference])
            first += encoder.layer.n_features
        table = np.concatenate(parts, axis=1)
        return Components(*table[:, np.argsort(table[1], kind="stable")])

    @cached_property
    def shows_all_entries(self) -> bool:
        """Whether `components_` is just the features, in their own order."""
        entry, _, reference = self.components
        return np.array_equal(entry, np.arange(self.layer.n_features)) and bool(
            (reference < 0).all()
        )

    @cached_property
    def is_informative(self) -> np.ndarray:
        """For each unit, whether its column had any value in training."""
        is_informative = np.ones(self.layer.n_units, bool)
        is_informative[self.unit_of_column[self.types == "empty"]] = False
        return is_informative

    @cached_property
    def keeps_zeros(self) -> bool:
        """Whether sparse input gives sparse statistics."""
        first = self.encoders[0]
        is_bits = type(first) is BinaryEncoder and first.keeps_zeros
        return len(self.encoders) == 1 and (is_bits or isinstance(first, SparseEncoder))

    @cached_property
    def levels(self) -> dict[int, Levels]:
        """Those of each numeric column."""
        numeric = [encoder for encoder in self.encoders if isinstance(encoder, NumericEncoder)]
        return {int(i): own for e in numeric for i, own in zip(e.columns, e.levels, strict=True)}

    def locate(self, column: int) -> tuple[Encoder, int]:
        """Return a column's encoder, and its position there."""
        i = int(self._order.host[column])
        for encoder in self.encoders:
            if i < len(encoder.columns):
                break
            i -= len(encoder.columns)
        return encoder, i

    def position(self, column: Any) -> int:
        """Return the position of a column that is given by its name, or by that position."""
        return position_of(column, self.names, self.n_columns)

    def read(self, source: Source) -> Array:
        """Return the input as numbers."""
        return read_numbers(source, self.readers, self.empty_columns)

    def read_column(self, source: Source, i: int) -> np.ndarray:
        return _read_column(source, i, self.readers.get(i), is_empty=i in self.empty_columns)

    def is_like(self, other: "Encoding") -> bool:
        """Whether both give every cell the same statistic."""
        return _are_equal([self.encoders, self.readers], [other.encoders, other.readers])

    def warn_of_unfamiliar_cells(self, X: Array) -> None:
        """Name the columns of numbers that are mostly unlike those in training."""
        for message in messages_on_rows(self.encoders, X, self.names):
            warnings.warn(message, UserWarning, stacklevel=5)

    def source_of(self, numbers: np.ndarray) -> Source:
        """Undo `read`."""
        if not self.readers:
            return Source(numbers, None, self.names)
        cells = (self.cells(i, column) for i, column in enumerate(numbers.T))
        columns = [Column.of(values, zone=zone) for values, zone, _ in cells]
        is_labels = self.types == "categorical"
        columns = [
            replace(c, is_labels=bool(is_labels[i] and i in self.readers))
            for i, c in enumerate(columns)
        ]
        return Source(None, columns, self.names)

    def values(self, X: Array, place: Place) -> Array:
        """Return each unit's value for training, or NaN, from a block of numbers."""
        parts = [
            encoder.values(take_columns(X, encoder.columns), place) for encoder in self.encoders
        ]
        return parts[0] if len(parts) == 1 else place.xp.concat(list(map(dense, parts)), axis=1)

    def rows(self, X: Array, place: Place, *, smooth: bool = False) -> EncodedRows:
        """Encode a block of numbers, as `Encoder.rows` does."""
        extent = checked_extent(X, self.names)
        layer = self.layer
        if not isinstance(layer, Concatenation):
            return self.encoders[0].rows(
                take_columns(X, self.encoders[0].columns), place, extent, smooth=smooth
            )
        blocks = [dense(take_columns(X, encoder.columns)) for encoder in self.encoders]
        parts = [
            e.rows(x, place, Extent.of(x), smooth=smooth)
            for e, x in zip(self.encoders, blocks, strict=True)
        ]

        def side_by_side(pieces: list[Array | None], widths: list[int]) -> Array | None:
            if all(piece is None for piece in pieces):
                return None
            pairs = zip(pieces, widths, strict=True)
            full = [place.full((X.shape[0], width), 0.0) if x is None else x for x, width in pairs]
            return place.xp.concat(full, axis=1)

        n_units = [part.n_units for part in layer.parts]
        n_features = [part.n_features for part in layer.parts]
        return EncodedRows(
            layer.join([part.v for part in parts]),
            side_by_side([part.missing for part in parts], n_units),
            side_by_side([part.log_offset for part in parts], n_units),
            side_by_side([part.ruled_out for part in parts], n_features),
        )

    def decode(self, v: Array, random: Random | None = None) -> Array:
        """Return numbers: estimates from means, or with `random`, draws from states."""
        layer = self.layer
        xp = Place.of(v).xp
        pieces = zip(
            self.encoders, layer.split(v) if isinstance(layer, Concatenation) else [v], strict=True
        )
        parts = [e.estimates(x) if random is None else e.draws(x, random) for e, x in pieces]
        if len(parts) == 1 and (np.diff(self.encoders[0].columns) == 1).all():
            return parts[0]
        return self._order.take(xp.concat(parts, axis=1))

    def cells(self, column: int, numbers: np.ndarray) -> Cells:
        """Undo the reading of one column."""
        reader = self.readers.get(column)
        return Cells(numbers) if reader is None else reader.write(numbers)

    def clock(self, column: int, numbers: np.ndarray) -> np.ndarray | None:
        """Return a column's dates as its own zone's clocks show them, or None if it has none."""
        reader = self.readers.get(column)
        return to_local(reader.utc(numbers), reader.zone) if isinstance(reader, Dates) else None

    @cached_property
    def feature_names(self) -> list[str]:
        """A distinct name for each of the layer's features."""
        names = []
        uses: Counter[str] = Counter()
        for encoder in self.encoders:
            for i, column in enumerate(encoder.columns.tolist()):
                for suffix in self._feature_suffixes(encoder, i):
                    name = self.titles[column] + suffix
                    uses[name] += 1
                    names.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
        return names

    def _feature_suffixes(self, encoder: Encoder, i: int) -> list[str]:
        if isinstance(encoder, NumericEncoder):
            basis = [f"_basis{k}" for k in range(encoder.levels[i].n_functions)]
            return basis + [f"={as_text(mark)}" for mark in encoder.levels[i].marks]
        if isinstance(encoder, CategoricalEncoder):
            labels = self.cells(int(encoder.columns[i]), encoder.representatives(i)).values
            n_own = encoder.layer.segments.lengths[i] - encoder.is_pooled[i]
            return [f"={as_text(x)}" for x in labels[:n_own]] + ["=rare"] * int(
                encoder.is_pooled[i]
            )
        if isinstance(encoder, OneHotEncoder) and i in np.cumsum(encoder.sizes) - encoder.sizes:
            return ["_group=none", ""]
        return ["", "<0"] if isinstance(encoder, SparseEncoder) and encoder.is_signed else [""]


def _are_equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if is_dataclass(a):
        names = [f.name for f in fields(a) if f.name not in _ONLY_FOR_SCORES]
        return all(_are_equal(getattr(a, name), getattr(b, name)) for name in names)
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_are_equal(a[key], b[key]) for key in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(_are_equal, a, b))
    return bool(np.array_equal(a, b, equal_nan=np.asarray(a).dtype.kind == "f"))


def position_of(column: Any, names: list[Any] | None, n_columns: int) -> int:
    if names is not None and column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and -n_columns <= column < n_columns:
        return int(column) % n_columns
    raise ValueError(f"X has no column {column!r}.")
