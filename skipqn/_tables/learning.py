"""Choose each column's type from its dtype and values, and fit the encoding."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.sparse import dense, map_values
from .._training.dataset import effective_size, is_scant, observations
from .binary import BinaryEncoder, FlagEncoder, given_range
from .categorical import CategoricalEncoder, pooled, unpooled
from .column import Column
from .dates import Dates, holds_dates
from .detection import detect
from .doubts import doubt_of_labels
from .empty import EmptyEncoder
from .encoder import Encoder
from .encoding import Encoding, Reader, checked_extent, position_of, read_numbers
from .frames import Layout
from .gaussian import GaussianEncoder
from .groups import find_groups
from .labels import Labels
from .numeric import NumericEncoder, learn_levels
from .one_hot import OneHotEncoder
from .profile import Profile, weighted_blocks
from .scales import Scale, needs_scale
from .source import Source, column_name, naming, take_columns

TYPES = "auto", "binary", "gaussian", "categorical", "numeric"
MAX_CATEGORIES = 2**16
# Where rare labels share a level, a column remembers at most this many.
_MAX_LABELS = 2048
# A scale of ratings has at most this many values.
_MAX_GRADES = 16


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
    """Sorts columns into types. Labels come first, since they decide how cells become numbers."""

    def __init__(
        self,
        source: Source,
        weights: np.ndarray,
        visible: Any,
        feature_range: Any,
        previous: Encoding | None,
        missing: str,
    ) -> None:
        self.source, self.weights, self.feature_range = source, weights, feature_range
        self.known = previous.readers if previous else {}
        self.is_update = previous is not None
        self.pools = visible != "categorical"
        self.types = np.full(
            source.shape[1], "auto" if isinstance(visible, Mapping) else visible, object
        )
        for column, kind in visible.items() if isinstance(visible, Mapping) else ():
            self.types[position_of(column, source.names, source.shape[1])] = kind
        self.readers: dict[int, Reader] = {}
        self.tallies: dict[int, tuple[np.ndarray, float]] = {}
        self.texts: dict[int, np.ndarray] = {}  # the labels of columns that nobody called labels
        self.is_table = True
        has_large = isinstance(source.matrix, np.ndarray) and needs_scale(source.matrix)
        needs_readers = source.columns or has_large or "categorical" in self.types
        self.has_gap = (
            _has_gaps(source, weights) if missing == "level" else np.zeros(len(self.types), bool)
        )
        for i in range(len(self.types)) if needs_readers else np.flatnonzero(self.has_gap).tolist():
            with naming(source.names, i):
                self._choose_reader(i, self.types[i], is_only_type=visible == self.types[i])
        unread = {
            i
            for i, c in enumerate(source.columns or ())
            if i not in self.readers and c.kind in "OmM" and not self.weights[c.codes >= 0].any()
        }
        self.X = read_numbers(source, self.readers, unread)

    def _choose_reader(self, i: int, kind: str, *, is_only_type: bool) -> None:
        column = self.source.column(i)
        if (
            not column.declared
            and not self.weights[column.codes >= 0].any()
            and i not in self.known
        ):
            return
        has_gap = bool(self.has_gap[i])
        if has_gap and kind in ("binary", "gaussian"):
            raise ValueError(
                f"A {kind} unit has no level for gaps. Use missing='marginalize', or another type."
            )
        scale = (
            _scale(column, self.weights)
            if kind in ("auto", "numeric") or not is_only_type
            else None
        )
        is_text = column.is_labels or (column.kind == "O" and not scale)
        may_be_flag = kind == "auto" or (kind == "binary" and not is_only_type)
        if kind == "categorical" or (may_be_flag and (is_text or scale or has_gap)):
            most, known = _MAX_LABELS if self.pools else MAX_CATEGORIES + 1, self.known.get(i)
            labels, totals, rest = Labels.learn(
                column, self.weights, most, known if isinstance(known, Labels) else None
            )
            if is_text or kind == "categorical" or len(totals) == 2:
                if has_gap:
                    labels = replace(labels, has_gap=True)
                    totals = np.r_[totals, self.weights[column.codes < 0].sum()]
                if kind == "binary" and len(totals) != 2:
                    raise ValueError(
                        f"A binary unit needs two labels, and there are {len(totals)}."
                    )
                self.readers[i], self.tallies[i] = labels, (totals, rest)
                if kind == "auto" and not column.is_labels and not scale:
                    self.texts[i] = labels.labels
                self.types[i] = "flag" if may_be_flag and len(totals) == 2 else "categorical"
                return
        if has_gap:
            self.types[i] = "numeric"
        if scale:
            self.readers[i], self.types[i] = scale, "numeric" if kind == "auto" else kind

    def _columns(self, kind: str) -> np.ndarray:
        return np.flatnonzero(self.types == kind)

    @cached_property
    def counts(self) -> np.ndarray:
        """The weights, scaled so that they count separate observations."""
        kept, X = np.flatnonzero(self.weights), self.X
        multipliers = np.random.default_rng(0).random(X.shape[1])
        keys = [
            np.nan_to_num(_hashes(block, multipliers))
            for block, _ in weighted_blocks(X, self.weights)
        ]
        _, first, group = np.unique(np.concatenate(keys), True, True)
        totals = np.bincount(group, self.weights[kept])

        def log2_possible_rows() -> float:
            rows = np.sort(
                to_numpy(dense(Source(X).take(kept[first[:256]]).matrix)).astype(float), axis=0
            )
            return float(np.log2(1 + (np.diff(rows, axis=0) > 0).sum(axis=0)).sum())

        size = effective_size(totals, observations(totals, log2_possible_rows))
        return self.weights if size > 0.999 * totals.sum() else self.weights / totals.sum() * size

    @cached_property
    def _gaps(self) -> tuple[np.ndarray, float]:
        """Which columns have no value, and the share of all cells that are missing."""
        is_empty, n_missing = np.ones(len(self.types), bool), 0.0
        for block, weights in weighted_blocks(self.X, self.weights):
            has_missing = checked_extent(block, self.source.names).has_missing
            is_missing = map_values(np.isnan, block) if has_missing else np.zeros((0, 1), bool)
            is_empty &= is_missing.sum(axis=0) == block.shape[0]
            n_missing += weights @ is_missing.sum(axis=1) if has_missing else 0.0
        is_empty[[i for i, (totals, _) in self.tallies.items() if len(totals)]] = False
        return is_empty, n_missing / self.weights.sum() / len(self.types)

    def encoders(self) -> list[Encoder]:
        is_empty = self._gaps[0]
        self.types[is_empty] = "empty"
        self.readers = {i: reader for i, reader in self.readers.items() if not is_empty[i]}
        encoders = [
            *self._automatic(),
            *self._each("binary", self._binary),
            *self._each("empty", EmptyEncoder),
        ]
        encoders += self._each("flag", self._flags) + self._each("categorical", self._categorical)
        return (
            encoders + self._each("gaussian", self._gaussian) + self._each("numeric", self._numeric)
        )

    def _each(self, kind: str, learn: Callable[[np.ndarray], Encoder]) -> list[Encoder]:
        return [learn(columns)] if len(columns := self._columns(kind)) else []

    @cached_property
    def _common_scale(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The values and weights of all columns of numbers, if those are ratings on one scale.

        A column with a few ratings shows too little of the scale to have levels of its own.
        """
        is_open = (self.types == "auto") | (self.types == "numeric")
        is_open[list(self.readers)] = False
        columns, tally = np.flatnonzero(is_open), Counter[float]()
        if not len(columns) or not is_scant(self._gaps[1], len(self.types)):
            return None
        for block, weights in weighted_blocks(self.X, self.counts):
            block = dense(take_columns(block, columns))
            where = np.nonzero(~np.isnan(block))
            values, index = np.unique(block[where], return_inverse=True)
            tally.update(
                dict(zip(values.tolist(), np.bincount(index, weights[where[0]]), strict=True))
            )
            if len(tally) > _MAX_GRADES:
                return None
        values, totals = np.reshape(sorted(tally.items()), (-1, 2)).T
        return (values, totals) if len(values) > 2 else None

    def _automatic(self) -> list[Encoder]:
        """Type the remaining columns. Return the encoders of images, bits and one-hot groups."""
        if self._common_scale is not None:
            self.types[self.types == "auto"] = "numeric"
        if "auto" not in self.types:
            return []
        # What the user overrules still counts here, so that it does not change the other columns.
        numbers = np.setdiff1d(np.arange(len(self.types)), list(self.readers))
        found, is_open = detect(self.X, numbers, self.counts), self.types[numbers] == "auto"
        self.types[numbers[is_open]] = found.kinds[is_open]
        self.is_table = not found.is_shared or len(numbers) < len(self.types)
        bits = _subset(found.bits, self.types[numbers] == "bits")
        groups = self._groups(bits) if found.may_be_one_hot and len(bits.columns) else []
        members = np.concatenate([np.zeros(0, int), *groups])
        rest = _subset(bits, np.setdiff1d(np.arange(len(bits.columns)), members))
        encoders: list[Encoder] = [rest] if found.is_shared and len(rest.columns) else []
        if not found.is_shared:
            # A flag would now and then be drawn with a value that its column never had.
            is_constant = np.isin(rest.columns, numbers[found.is_constant])
            self.types[rest.columns] = "flag"
            for i in rest.columns[is_constant].tolist():
                self.types[i] = "flag" if self.source.column(i).kind == "b" else "numeric"
        if groups:
            sizes, inner = np.array([len(group) for group in groups]), _subset(bits, members)
            n_rows = float(self.counts.sum())
            encoders.append(OneHotEncoder(inner.columns, inner, sizes, n_rows, self.is_table))
        return encoders

    def _groups(self, bits: BinaryEncoder) -> list[np.ndarray]:
        def blocks() -> Any:
            for block, weights in weighted_blocks(self.X, self.counts):
                yield bits.values(take_columns(block, bits.columns), Place()), weights

        return find_groups(blocks, len(bits.columns))

    def _binary(self, columns: np.ndarray) -> Encoder:
        X = take_columns(self.X, columns)
        profile = Profile.of(X, self.weights, forgives=self.is_update and self.weights.sum() >= 100)
        if self.feature_range is None:
            return BinaryEncoder(columns, *profile.binary_range(), profile.is_whole)
        low, high = given_range(self.feature_range, len(self.types))
        encoder = BinaryEncoder(columns, low[columns], high[columns], profile.is_whole)
        block = next(weighted_blocks(X, self.weights))[0]
        # This warns if the data is on another scale.
        encoder.rows(block, Place(), checked_extent(block, None), smooth=True)
        return encoder

    def _flags(self, columns: np.ndarray) -> Encoder:
        profile = Profile.of(take_columns(self.X, columns), self.weights, forgives=False)
        is_coded = np.isin(columns, list(self.readers)) | ~(profile.least < profile.most)
        low, high = np.where(is_coded, 0, profile.least), np.where(is_coded, 1, profile.most)
        return FlagEncoder(columns, low, high, n_rows=float(self.counts.sum()))

    def _categorical(self, columns: np.ndarray) -> Encoder:
        levels, shares = map(list, zip(*map(self._levels, columns.tolist()), strict=True))
        sizes = [own.max() + 1 for own in levels]
        if sum(sizes) > MAX_CATEGORIES:
            largest = column_name(self.source.names, columns[np.argmax(sizes)])
            raise ValueError(
                f"X has {sum(sizes)} categories in all, and the limit is {MAX_CATEGORIES}. "
                f"The most are in {largest}. With visible='auto', rare labels share a level."
            )
        return CategoricalEncoder(columns, levels, shares, float(self.weights.sum()))

    def _levels(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        totals, rest = self.tallies[column]
        if not self.pools:
            return unpooled(len(totals))
        scale = self.counts.sum() / self.weights.sum()
        levels, shares = pooled(totals * scale, rest * scale)
        rare_share = (totals[levels[:-1] == levels[-1]].sum() + rest) / (totals.sum() + rest or 1)
        if doubt := doubt_of_labels(self.texts.get(column, np.empty(0)), rare_share):
            message = f"In {column_name(self.source.names, column)}, {doubt}"
            warnings.warn(message, UserWarning, stacklevel=2)
        return levels, shares

    def _gaussian(self, columns: np.ndarray) -> Encoder:
        encoder = GaussianEncoder.learn(
            columns, take_columns(self.X, columns), self.weights, self.counts
        )
        for i in columns[~np.isfinite(encoder.variance)][:1]:
            name = column_name(self.source.names, i)
            raise ValueError(f"Input X has values too large to square, in {name}. Rescale them.")
        return encoder

    def _numeric(self, columns: np.ndarray) -> Encoder:
        X, levels = take_columns(self.X, columns), []
        X = X.tocsc() if sparse.issparse(X) else to_numpy(X)
        common = self._common_scale and learn_levels(*self._common_scale, len(columns))
        for k, i in enumerate(columns.tolist()):
            column = Column.of(dense(X[:, k : k + 1])[:, 0].astype(float))
            if common and i not in self.readers:
                own = common
            else:
                with naming(self.source.names, i):
                    own = learn_levels(*column.tally(self.counts), len(columns))
            if self.has_gap[i]:
                own = own.with_mark(np.nan, self.counts[column.codes < 0].sum())
            levels.append(own)
        return NumericEncoder(columns, levels)


def _has_gaps(source: Source, weights: np.ndarray) -> np.ndarray:
    """Mark the columns in which a row that has weight lacks its cell."""
    if source.columns:
        return np.array([weights[column.codes < 0].any() for column in source.columns])
    blocks = weighted_blocks(source.matrix, weights)
    return np.any([map_values(np.isnan, block).sum(axis=0) for block, _ in blocks], axis=0)


def _subset(encoder: BinaryEncoder, which: np.ndarray) -> BinaryEncoder:
    return replace(
        encoder, columns=encoder.columns[which], low=encoder.low[which], high=encoder.high[which]
    )


def _hashes(block: Array, multipliers: np.ndarray) -> np.ndarray:
    """Return a number for each row, which rounding leaves the same for equal rows."""
    if sparse.issparse(block):
        return block @ multipliers
    return np.einsum(
        "ij,j->i", np.nan_to_num(block, nan=-0.7) if block.dtype.kind == "f" else block, multipliers
    )


def _scale(column: Column, weights: np.ndarray) -> Scale | Dates | None:
    """Return a reader for values that are ordered like numbers, but are not yet floats."""
    if holds_dates(column):
        return Dates.learn(column, weights)
    return Scale.of(column.tally(weights)[0]) if needs_scale(column.values) else None
