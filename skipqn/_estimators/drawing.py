"""New rows from a fitted estimator, and values for missing cells."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .._arrays.functions import blocks
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.random import Random
from .._arrays.sparse import dense, map_values
from .._inference.analysis import Analysis
from .._inference.clamping import PartialRows
from .._inference.sampler import Chains, Sampler
from .._tables.cells.source import column_name, take_rows
from .._tables.conditions import Conditions
from .._tables.encoders.encoder import EncodedRows
from .._tables.encoding import Encoding, checked_extent
from .._tables.sharpening import sharpened
from .._tables.writing import filled
from .limits import check_memory, check_proper
from .placement import PlacedModel, on_its_device, row_means, where_incomplete
from .validation import COUNT, check_argument

# A sampled row that breaks a relation is drawn again so many times. A warning needs such a share.
_REDRAWS, _TOLERATED_SHARE = 5, 0.01


class DrawingMethods(PlacedModel):
    @on_its_device
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        temperature: float = 1.0,
        random_state: Any = None,
    ) -> Any:
        """Draw rows from the model, in the input's own units.

        They are exact where log Z is. Otherwise they come from Markov chains, which annealing has
        shared out among the model's modes, and which run until they forget the previous row.
        They keep the tight ones among `relations_`.

        Parameters
        ----------
        n_samples : int, default=1
        given : dict, optional
            Maps columns, by name or position, to conditions that all rows must meet: a value, a
            list of values, or `slice(low, high)`, whose ends are included and may be None.
        temperature : float, default=1.0
            Draw from p(row) ** (1 / temperature). It must be 1, 1/2, 1/3 and so on, down to 1/32.
        random_state : int, RandomState, Generator or None, default=None
            None gives new draws in each call.

        Returns
        -------
        X : {array, DataFrame} of shape (n_samples, n_features)
        """
        analysis = self._own_analysis()
        encoding = self._encoding
        check_argument("n_samples", n_samples, [COUNT])
        check_argument("given", given, [None, Mapping])
        n_samples = int(n_samples)
        check_memory(8 * n_samples * encoding.n_columns, f"A sample of {n_samples:,} rows")
        power = _power(temperature)
        encoding, shift = sharpened(encoding, power)
        conditions = Conditions.of(encoding, given or {})
        analysis = _restricted(analysis.sharpened(power, shift), conditions)
        output = Place.of(self.components_)
        random = self._random(analysis.model.place.single, random_state)
        relations = self._fitted.relations.tight
        if not (given or relations):
            numbers = self._decoded(analysis.sample(n_samples, random), output, random, encoding)
            return self._as_rows(numbers, output)
        numbers = self._sampled(analysis, conditions, n_samples, random)
        # Conditions on several columns of a relation can leave a row no way to keep it.
        broken = np.flatnonzero(relations.are_broken(numbers)) if given else np.empty(0, int)
        for _ in range(_REDRAWS):
            if not len(broken):
                break
            numbers[broken] = self._sampled(analysis, conditions, len(broken), random)
            broken = broken[relations.are_broken(numbers[broken])]
        if len(broken) > _TOLERATED_SHARE * n_samples:
            message = (
                f"To meet the conditions, {len(broken):,} of the rows break one of relations_."
            )
            warnings.warn(message, UserWarning, stacklevel=3)
        return self._as_rows(numbers, output)

    def _sampled(
        self, analysis: Analysis, conditions: Conditions, n_samples: int, random: Random
    ) -> np.ndarray:
        """Draw rows that meet the conditions, and impose the tight relations on them."""
        encoding = self._encoding
        place = analysis.model.place
        row = encoding.rows(conditions.row, place, smooth=True)
        row = _hiding(encoding, row, ~conditions.is_fixed[None, :])
        parts = analysis.sample(n_samples, random)
        if conditions.is_fixed.any():
            known = PartialRows(row.v, row.missing, row.ruled_out)
            parts = (
                analysis.conditionals.draw(known.repeat(part.stop - part.start), random)
                for part in blocks(n_samples, encoding.layer.size, 2**20)
            )
        numbers = np.concatenate([self._meeting(conditions, v, random) for v in parts])
        if not (relations := self._fitted.relations.tight):
            return numbers
        is_unknown = ~conditions.is_fixed
        is_unknown[list(conditions.choices)] = False
        return relations.imposed(
            numbers,
            np.broadcast_to(is_unknown, numbers.shape),
            _beliefs(encoding, row_means(analysis, row), relations.columns),
            random.host,
            {column: allowed.ends for column, allowed in conditions.ranges.items()},
            only_broken=True,
        )

    def _meeting(self, conditions: Conditions, v: Array, random: Random) -> np.ndarray:
        """Return the numbers of some states, using only the allowed part of each level."""
        encoding = conditions.encoding
        numbers = to_numpy(self._decoded([v], Place.of(v).double, random, encoding))
        numbers = np.where(conditions.is_fixed, conditions.row, numbers)
        means = to_numpy(encoding.layer.unpacked(v)) if conditions.restrictions else None
        for column, allowed in conditions.restrictions.items():
            entries = _entries_of_levels(encoding, column)
            numbers[:, column] = allowed.draw(means[:, entries].argmax(axis=1), random.host)  # type: ignore[index]
        return numbers

    @on_its_device
    def gibbs(self, v: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
        """Take Gibbs steps from the rows of `v`.

        Parameters
        ----------
        v : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        n_steps : int, default=1
        random_state : int, RandomState, Generator or None, default=None
            None gives new draws in each call.

        Returns
        -------
        v_new : {array, DataFrame} of shape (n_samples, n_features)
        """
        _, X, output = self._read(v, "gibbs")
        check_argument("n_steps", n_steps, [COUNT])
        place = self._workplace(output).single
        model = check_proper(self._model(place))
        random = self._random(place, random_state)

        def move(rows: EncodedRows) -> Array:
            v = where_incomplete(
                rows, rows.v, lambda r: self._analysis(place).conditionals.draw(r, random)
            )
            chains = Chains(v, model.hidden.draw(model.hidden_field(v), random))
            if n_steps > 1:
                chains = Sampler(is_gibbs=True).run(model, chains, n_steps - 1, random).chains
            return Chains.from_hidden(model, chains.h, random).v

        parts = (move(rows) for _, rows in self._blocks(X, place, smooth=True, keeps_sparse=False))
        return self._as_rows(self._decoded(parts, output, random), output)

    def impute(self, X: Any, *, draw: bool = False, random_state: Any = None) -> Any:
        """Fill each missing cell from the model and its `relations_`, given the rest of its row.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        draw : bool, default=False
            If False, give a number's conditional mean, and a label's most probable value. If True,
            draw the cells, as multiple imputation needs.
        random_state : int, RandomState, Generator or None, default=None
            None gives new draws in each call.

        Returns
        -------
        X_filled : of the type and shape of `X`
            A copy, in which observed cells are unchanged. A column that had no value in training
            stays missing, and so does a gap that `missing="level"` has made a value.
        """
        return self._imputed(X, draw=draw, random_state=random_state, warns=True)

    @on_its_device
    def _imputed(self, X: Any, *, draw: bool, random_state: Any = None, warns: bool = False) -> Any:
        source, numbers, output = self._read(X, "impute")
        check_argument("draw", draw, [True, False])
        encoding = self._encoding
        index = _incomplete_rows(numbers, encoding.names)
        if not len(index):
            return filled(encoding, X, source, index, np.zeros((0, 0), bool), np.zeros((0, 0)))
        numbers = dense(take_rows(numbers, index))
        missing = to_numpy(namespace(numbers).isnan(numbers)).copy()
        unfilled = [i for i in sorted(encoding.empty_columns) if missing[:, i].any()]
        if unfilled and warns:
            name = column_name(encoding.names, unfilled[0])
            n_more = len(unfilled) - 1
            message = f"Training saw no value in {name}, so it stays missing."
            warnings.warn(message + f" So do {n_more} more." * (n_more > 0), UserWarning, 4)
        missing[:, unfilled] &= sparse.issparse(X)  # sparse input gets a value, NaN, for every NaN
        analysis = self._analysis(self._workplace(output))
        place = analysis.model.place
        random = self._random(place.single, random_state) if draw else None

        def guessed(numbers: Array) -> Array:
            parts = self._blocks(numbers, place, smooth=True, keeps_sparse=False)
            states = (_guessed(analysis, rows, random) for _, rows in parts)
            return self._decoded(states, output.double, random)

        if not (relations := self._fitted.relations):
            guesses = guessed(numbers)
        else:
            related = self._with_related_cells(to_numpy(numbers), analysis, random)
            # Draws of the other cells must follow those, so that all are one joint draw.
            own = to_numpy(guessed(output.double.array(related) if random else numbers))
            trust = 1.0 if random else relations.trust
            guesses = np.where(np.isnan(related), own, trust * related + (1 - trust) * own)
            guesses = output.double.array(guesses)
        if random and any(len(levels.far_codes) for levels in encoding.levels.values()):
            redrawn = self._without_far_codes(to_numpy(guesses), missing, analysis, random)
            guesses = output.double.array(redrawn)
        return filled(encoding, X, source, index, missing, guesses)

    def _with_related_cells(
        self, numbers: np.ndarray, analysis: Analysis, random: Random | None
    ) -> np.ndarray:
        """Fill the gaps in the columns that are in a relation, and leave the others."""
        encoding = self._encoding
        relations = self._fitted.relations
        place = analysis.model.place
        numbers = numbers.astype(float)
        is_unknown = np.isnan(numbers) & np.isin(np.arange(encoding.n_columns), relations.columns)
        for column, levels in encoding.levels.items():
            is_unknown[:, column] &= not np.isnan(levels.marks).any()  # there a gap is a value
        index = np.flatnonzero(is_unknown.any(axis=1))
        for part, rows in self._blocks(numbers[index], place, smooth=True, keeps_sparse=False):
            known = numbers[index[part]]
            is_open = is_unknown[index[part]]
            rows = _hiding(encoding, rows, relations.to_hide(known, is_open))
            means = row_means(analysis, rows)
            states = _guessed(analysis, rows, random) if random else means
            guesses = np.where(is_open, to_numpy(self._decoded([states], place, random)), known)
            beliefs = _beliefs(encoding, means, relations.columns)
            rng = random.host if random else None
            numbers[index[part]] = relations.imposed(guesses, is_open, beliefs, rng)
        return numbers

    def _without_far_codes(
        self, numbers: np.ndarray, is_drawn: np.ndarray, analysis: Analysis, random: Random
    ) -> np.ndarray:
        """Draw a real value, given the rest of its row, wherever a code like -9999 was drawn."""
        encoding = self._encoding
        numbers = numbers.copy()
        for column, levels in encoding.levels.items():
            index = np.flatnonzero(
                is_drawn[:, column] & np.isin(numbers[:, column], levels.far_codes)
            )
            if not len(index):
                continue
            numbers[index, column] = np.nan
            for part, rows in self._blocks(numbers[index], analysis.model.place, smooth=True):
                p = _beliefs(encoding, row_means(analysis, rows), [column])[column]
                numbers[index[part], column] = levels.draw_on_scale(p, random.host)
        return numbers


def _guessed(analysis: Analysis, rows: EncodedRows, random: Random | None) -> Array:
    """Return the rows' means, or with `random`, their states with the missing units drawn."""
    if random is None:
        return row_means(analysis, rows)
    return where_incomplete(rows, rows.v, lambda r: analysis.conditionals.draw(r, random))


def _hiding(encoding: Encoding, rows: EncodedRows, is_hidden: np.ndarray) -> EncodedRows:
    """Make numeric cells missing. NaN would not do that where a gap is a level."""
    place = Place.of(rows.v)
    missing = np.zeros((len(is_hidden), encoding.layer.n_units))
    columns = list(encoding.levels)
    missing[:, encoding.unit_of_column[columns]] = is_hidden[:, columns]
    if rows.missing is not None:
        missing = np.maximum(missing, to_numpy(rows.missing))
    return rows._replace(missing=place.array(missing))


def _beliefs(encoding: Encoding, means: Array, columns: list[int]) -> dict[int, np.ndarray]:
    """Return the probabilities of some columns' outcomes, from means of the visible layer."""
    means = to_numpy(means)
    beliefs = {}
    for column in columns:
        encoder, i = encoding.locate(column)
        _, matrix, offset = encoder.outcomes(i)
        beliefs[column] = (means[:, _entries_of_levels(encoding, column)] @ matrix + offset).clip(0)
    return beliefs


def _entries_of_levels(encoding: Encoding, column: int) -> np.ndarray:
    """Return where a column's levels lie in a mean. A number's come after its features."""
    entries = encoding.layer.entries_of_unit[encoding.unit_of_column[column]].host
    levels = encoding.levels.get(column)
    return entries[-len(levels.weights) :] if levels else entries


def _restricted(analysis: Analysis, conditions: Conditions) -> Analysis:
    """Return the model in which each level keeps only the share of its odds that is allowed."""
    if not conditions.restrictions:
        return analysis
    encoding = conditions.encoding
    change = np.zeros(encoding.layer.full_size)
    for column, allowed in conditions.restrictions.items():
        change[_entries_of_levels(encoding, column)] = np.log(np.maximum(allowed.shares, 1e-300))
    return analysis.tilted(analysis.model.place.array(change))


def _power(temperature: float) -> int:
    power = 1 / temperature if isinstance(temperature, Real) and temperature > 0 else math.nan
    if not (0.5 < power < 32.5 and abs(power / round(power) - 1) < 0.011):
        raise ValueError(
            f"temperature must be 1, 1/2, 1/3 and so on, down to 1/32. Got {temperature!r}."
        )
    return round(power)


def _incomplete_rows(X: Array, names: list[Any] | None) -> np.ndarray:
    parts = [np.empty(0, np.int64)]
    for rows in [slice(0, X.shape[0])] if sparse.issparse(X) else blocks(*X.shape):
        if checked_extent(block := X[rows, :], names).has_missing:
            marks = map_values(lambda x: namespace(x).isnan(x), block)
            marks = (
                marks.sum(axis=1)
                if sparse.issparse(X)
                else to_numpy(namespace(X).any(marks, axis=1))
            )
            parts.append(rows.start + np.flatnonzero(marks))
    return np.concatenate(parts)
