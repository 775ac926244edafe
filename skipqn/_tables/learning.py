"""Choose each column's type from its dtype and values, and fit the encoding."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._arrays.namespace import Place, to_numpy
from .._arrays.sparse import dense
from .._training.dataset import is_scant
from .cells.column import Column
from .cells.dates import Dates, holds_dates
from .cells.frames import Layout
from .cells.labels import RARE, Labels
from .cells.scales import Scale, needs_scale
from .cells.source import Source, column_name, naming, take_columns, weighted_blocks
from .detection import Numbers, common_grades
from .encoders.binary import BinaryEncoder, FlagEncoder, given_range
from .encoders.categorical import (
    MANY_LABELS,
    CategoricalEncoder,
    are_rare,
    pooled,
    unpooled,
    with_stand_in,
)
from .encoders.empty import EmptyEncoder
from .encoders.encoder import Encoder
from .encoders.gaussian import GaussianEncoder
from .encoders.numeric import NumericEncoder, learn_levels
from .encoders.one_hot import OneHotEncoder
from .encoding import Encoding, Reader, checked_extent, position_of, read_numbers
from .groups import find_groups
from .messages import message_on_rare_labels, message_on_text
from .profile import Profile, observation_counts

TYPES = "auto", "binary", "gaussian", "categorical", "numeric"
MAX_CATEGORIES = 2**16
# Where rare labels share a level, this many of the most frequent are looked at.
_MAX_LABELS = 2048


def learn_encoding(
    source: Source,
    weights: np.ndarray,
    visible: Any,
    feature_range: Any,
    layout: Layout | None,
    previous: Encoding | None = None,
    *,
    missing: str = "marginalize",
) -> Encoding:
    """Fit an encoding. `visible` is one of TYPES, or a dict from columns to those.

    The labels that a `previous` encoding knew are kept. With missing="level", a gap is a value of
    its own in each column that has one.
    """
    if feature_range is not None and isinstance(visible, str):
        visible = "binary"
    learner = _Learner(source, weights, visible, feature_range, previous, missing)
    encoding = Encoding(learner.encoders(), learner.readers, layout)
    if visible in ("binary", "gaussian", "categorical"):
        return encoding
    differ = len(set(encoding.types)) > 1 or (layout and layout.is_mixed)
    gives_frames = bool(layout and differ and learner.is_table)
    return replace(encoding, gives_frames=gives_frames, keeps_dtypes=True)


class _Learner:
    """Sorts columns into types. Readers come first, since they decide how cells become numbers.

    Attributes
    ----------
    types : ndarray of shape (n_columns,)
        One of TYPES, "flag" or "empty", or "shared" once an encoder of bits or amounts has it.
    tallies : dict
        For each column of labels, their weights and the weight of all others.
    """

    def __init__(
        self,
        source: Source,
        weights: np.ndarray,
        visible: Any,
        feature_range: Any,
        previous: Encoding | None,
        missing: str,
    ) -> None:
        self.source = source
        self.weights = weights
        self.visible = visible
        self.feature_range = feature_range
        self.previous = previous
        self.gaps_are_levels = missing == "level"
        self.types = _asked_types(source, visible)
        self.readers: dict[int, Reader] = {}
        self.tallies: dict[int, tuple[np.ndarray, float]] = {}
        self.is_table = True
        has_large = isinstance(source.matrix, np.ndarray) and needs_scale(source.matrix)
        needs_readers = source.columns or has_large or "categorical" in self.types
        for i in range(len(self.types)) if needs_readers else ():
            with naming(source.names, i):
                self._choose_reader(i)
        self.X = read_numbers(source, self.readers, set(self._columns("empty").tolist()))
        self.profile = Profile.of(self.X, weights)
        checked_extent(np.array(self.profile[:2]), source.names)
        is_blank = np.isnan(self.profile.least)
        is_blank[[i for i, (totals, _) in self.tallies.items() if len(totals)]] = False
        self.types[is_blank] = "empty"
        self.readers = {i: reader for i, reader in self.readers.items() if not is_blank[i]}

    def _known_labels(self, i: int) -> Labels | None:
        reader = self.previous and self.previous.readers.get(i)
        return reader if isinstance(reader, Labels) else None

    def _choose_reader(self, i: int) -> None:
        column = self.source.column(i)
        kind = self.types[i]
        if not (column.declared or self.weights[column.codes >= 0].any() or self._known_labels(i)):
            self.types[i] = "empty"
            return
        if self.visible in ("binary", "gaussian"):  # all cells must be numbers already
            return
        scale = None if kind == "categorical" else _scale(column, self.weights)
        is_text = column.is_labels or (column.kind == "O" and not scale)
        is_pair = scale and _has_two_values(column, self.weights)
        if kind == "categorical" or (kind in ("auto", "binary") and (is_text or is_pair)):
            self._read_as_labels(i)
        elif scale:
            self.readers[i] = scale
            self.types[i] = "numeric" if kind == "auto" else kind

    def _read_as_labels(self, i: int) -> None:
        column = self.source.column(i)
        kind = self.types[i]
        most = MAX_CATEGORIES + 1 if self.visible == "categorical" else _MAX_LABELS
        labels, totals, rest = Labels.learn(column, self.weights, most, self._known_labels(i))
        if kind == "auto" and not column.is_labels:
            self._warn(i, message_on_text(labels.labels))
        gap_weight = self.weights[column.codes < 0].sum()
        if self.gaps_are_levels and 0 < gap_weight < self.weights.sum():
            labels = replace(labels, has_gap=True)
            totals = np.r_[totals, gap_weight]
        if kind == "binary" and len(totals) != 2:
            raise ValueError(f"A binary unit needs two labels, and there are {len(totals)}.")
        self.readers[i] = labels
        self.tallies[i] = totals, rest
        is_flag = kind != "categorical" and len(totals) == 2 and not self._pools(i)
        self.types[i] = "flag" if is_flag else "categorical"

    def _warn(self, column: int, message: str | None) -> None:
        if message:
            name = column_name(self.source.names, column)
            warnings.warn(f"In {name}, {message}", UserWarning, stacklevel=2)

    def _columns(self, kind: str) -> np.ndarray:
        return np.flatnonzero(self.types == kind)

    def _numbers(self, columns: np.ndarray, kind: str, counts: np.ndarray) -> Numbers:
        return Numbers(
            self.X, counts, columns, self.profile.take(columns), self.types[columns] == kind
        )

    @cached_property
    def counts(self) -> np.ndarray:
        return observation_counts(self.X, self.weights)

    def encoders(self) -> list[Encoder]:
        if self.feature_range is not None:
            self.types[self.types == "auto"] = "binary"
        if self._common_scale is not None:
            self.types[self.types == "auto"] = "numeric"
        shared = self._shared() if "auto" in self.types else []
        if self.gaps_are_levels:
            self._type_columns_with_gaps()
        return [
            *shared,
            *self._one_by_one(),
            *self._each("binary", self._binary),
            *self._each("empty", EmptyEncoder),
            *self._each("flag", self._flags),
            *self._each("categorical", self._categorical),
            *self._each("gaussian", self._gaussian),
            *self._each("numeric", self._numeric),
        ]

    def _each(self, kind: str, learn: Callable[[np.ndarray], Encoder]) -> list[Encoder]:
        return [learn(columns)] if len(columns := self._columns(kind)) else []

    @cached_property
    def _common_scale(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The values and weights of all columns of numbers, if those are ratings on one scale.

        A column with a few ratings shows too little of the scale to have levels of its own.
        """
        is_open = (self.types == "auto") | (self.types == "numeric")
        is_open[list(self.readers)] = False
        if not is_open.any() or not is_scant(self.profile.missing_share.mean(), len(self.types)):
            return None
        return common_grades(self.X, self.counts, np.flatnonzero(is_open))

    def _shared(self) -> list[Encoder]:
        """Return encoders for the numbers if they are of one kind: bits, pixels or amounts."""
        is_number = self.types != "empty"
        is_number[list(self.readers)] = False
        numbers = self._numbers(np.flatnonzero(is_number), "auto", self.counts)
        has_levels = self.gaps_are_levels and numbers.profile.missing_share.any()
        is_alone = not self.readers and (numbers.is_sparse or not has_levels)
        previous = self.previous.encoders if self.previous else []
        encoders: list[Encoder]
        if is_alone and (bits := numbers.bits()):
            self.types[bits.columns] = "shared"
            groups = self._groups(bits, is_decisive=False)
            is_single = ~np.isin(bits.columns, [group.columns for group in groups])
            encoders = [bits.take(is_single), *groups]
        elif found := numbers.probabilities(previous) or numbers.amounts():
            self.types[found.columns] = "shared"
            encoders = [found]
        else:
            return []
        self.is_table = bool(self.readers)
        return [encoder for encoder in encoders if len(encoder.columns)]

    def _type_columns_with_gaps(self) -> None:
        has_gap = (self.profile.missing_share > 0) & ~np.isin(self.types, ["shared", "empty"])
        for i in np.flatnonzero(has_gap).tolist():
            if (kind := self.types[i]) in ("binary", "gaussian"):
                raise ValueError(
                    f"In {column_name(self.source.names, i)}: A {kind} unit has no level for gaps. "
                    "Use missing='marginalize', or another type."
                )
            if kind == "auto" and self.profile.has_third[i]:
                self.types[i] = "numeric"
            elif kind == "auto":
                self._read_as_labels(i)

    def _one_by_one(self) -> list[Encoder]:
        """Type the remaining columns of numbers, and return the encoder of their one-hot groups."""
        least, most, has_third, *_ = self.profile
        is_open = self.types == "auto"
        self.types[is_open] = np.where(has_third | (least == most), "numeric", "flag")[is_open]
        # A constant is numeric, since a flag would now and then be drawn with another value.
        may_be_bit = is_open & (least == most) & np.isin(least, (0, 1))
        for i in np.flatnonzero(may_be_bit).tolist():
            self.types[i] = "flag" if self.source.column(i).kind == "b" else "numeric"
        columns = np.flatnonzero(may_be_bit | (is_open & (self.types == "flag")))
        return self._groups(
            BinaryEncoder(columns, *self._two_values(columns), True), is_decisive=True
        )

    def _two_values(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        least, most, *_ = self.profile.take(columns)
        is_coded = np.isin(columns, list(self.readers)) | ~(least < most)
        return np.where(is_coded, 0, least), np.where(is_coded, 1, most)

    def _groups(self, bits: BinaryEncoder, *, is_decisive: bool) -> list[Encoder]:
        def blocks() -> Any:
            for block, weights in weighted_blocks(self.X, self.counts):
                yield bits.values(take_columns(block, bits.columns), Place()), weights

        if len(bits.columns) < 2 or not (groups := find_groups(blocks, len(bits.columns))):
            return []
        members = bits.take(np.concatenate(groups))
        self.types[members.columns] = "shared"
        sizes = np.array([len(group) for group in groups])
        return [
            OneHotEncoder(members.columns, members, sizes, float(self.counts.sum()), is_decisive)
        ]

    def _binary(self, columns: np.ndarray) -> Encoder:
        numbers = self._numbers(columns, "binary", self.weights)
        if self.feature_range is None:
            return numbers.as_binary(
                forgives=self.previous is not None and self.weights.sum() >= 100
            )
        low, high = given_range(self.feature_range, len(self.types))
        encoder = BinaryEncoder(columns, low[columns], high[columns], numbers.is_whole)
        block = take_columns(next(weighted_blocks(self.X, self.weights))[0], columns)
        # This warns if the data is on another scale.
        encoder.rows(block, Place(), checked_extent(block, None), smooth=True)
        return encoder

    def _flags(self, columns: np.ndarray) -> Encoder:
        return FlagEncoder(columns, *self._two_values(columns), n_rows=float(self.counts.sum()))

    def _categorical(self, columns: np.ndarray) -> Encoder:
        levels, shares, unseen_shares = map(
            list, zip(*map(self._levels, columns.tolist()), strict=True)
        )
        sizes = [own.max() + 1 for own in levels]
        if sum(sizes) > MAX_CATEGORIES:
            largest = column_name(self.source.names, columns[np.argmax(sizes)])
            raise ValueError(
                f"X has {sum(sizes)} categories in all, and the limit is {MAX_CATEGORIES}. "
                f"The most are in {largest}. With visible='auto', rare labels share a level."
            )
        borrowers = [
            i
            for i, share in zip(columns.tolist(), unseen_shares, strict=True)
            if share and len(self._labels(i).labels) and not self._labels(i).stand_in
        ]
        n_rows = float(self.weights.sum())
        return CategoricalEncoder(
            columns, levels, shares, n_rows, np.array(unseen_shares), borrowers
        )

    def _labels(self, i: int) -> Labels:
        return cast(Labels, self.readers[i])

    def _pools(self, i: int) -> bool:
        """Whether a column's rare labels share a level, as they must have if it holds RARE."""
        labels = self._labels(i).labels
        return self.visible != "categorical" and (
            len(labels) > MANY_LABELS or RARE in labels.tolist()
        )

    def _levels(self, i: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a column's levels and shares, and the share of its cells that will be unseen."""
        labels = self._labels(i)
        column = self.source.column(i)
        scale = self.counts.sum() / self.weights.sum() if self._pools(i) else 1.0
        totals, rest = self.tallies[i]
        is_rare = np.zeros(len(totals), bool)
        if self._pools(i):
            is_rare[: len(labels.labels)] = are_rare(
                labels.labels, scale * totals[: len(labels.labels)]
            )
        if not is_rare.any() and not rest:
            return *unpooled(len(totals)), 0.0
        rare_share = (totals[is_rare].sum() + rest) / (totals.sum() + rest or 1)
        self._warn(i, message_on_rare_labels(rare_share))
        if column.declared:
            return *pooled(scale * totals, is_rare), 0.0
        self.readers[i] = labels.without(is_rare[: len(labels.labels)])
        return *with_stand_in(int((~is_rare).sum())), rare_share

    def _gaussian(self, columns: np.ndarray) -> Encoder:
        encoder = GaussianEncoder.learn(
            columns, take_columns(self.X, columns), self.weights, self.counts
        )
        for i in columns[~np.isfinite(encoder.variance)][:1]:
            name = column_name(self.source.names, i)
            raise ValueError(f"Input X has values too large to square, in {name}. Rescale them.")
        return encoder

    def _numeric(self, columns: np.ndarray) -> Encoder:
        X = take_columns(self.X, columns)
        levels = []
        X = X.tocsc() if sparse.issparse(X) else to_numpy(X)
        common = self._common_scale and learn_levels(*self._common_scale, len(columns))
        for k, i in enumerate(columns.tolist()):
            column = Column.of(dense(X[:, k : k + 1])[:, 0].astype(float))
            if common and i not in self.readers:
                own = common
            else:
                with naming(self.source.names, i):
                    own = learn_levels(*column.tally(self.counts), len(columns))
            if self.gaps_are_levels and self.profile.missing_share[i]:
                own = own.with_mark(np.nan, self.counts[column.codes < 0].sum())
            levels.append(own)
        return NumericEncoder(columns, levels)


def _asked_types(source: Source, visible: Any) -> np.ndarray:
    if not isinstance(visible, Mapping):
        return np.full(source.shape[1], visible, object)
    types = np.full(source.shape[1], "auto", object)
    for column, kind in visible.items():
        types[position_of(column, source.names, source.shape[1])] = kind
    return types


def _has_two_values(column: Column, weights: np.ndarray) -> bool:
    return len(column.tally(weights)[0]) == 2


def _scale(column: Column, weights: np.ndarray) -> Scale | Dates | None:
    """Return a reader for values that are ordered like numbers, but are not yet floats."""
    if holds_dates(column):
        return Dates.learn(column, weights)
    return Scale.of(column.tally(weights)[0]) if needs_scale(column.values) else None
