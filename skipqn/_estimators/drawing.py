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
from .._tables.encoders.encoder import EncodedRows
from .._tables.encoding import checked_extent
from .._tables.sharpening import sharpened
from .._tables.writing import filled, given_row
from .limits import check_memory, check_proper
from .placement import PlacedModel, on_its_device, row_means, where_incomplete
from .validation import COUNT, check_argument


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

        Parameters
        ----------
        n_samples : int, default=1
        given : dict, optional
            Maps columns, by name or position, to the values that all rows must have.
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
        sharp, shift = sharpened(encoding, power)
        analysis = analysis.sharpened(power, shift)
        output = Place.of(self.components_)
        place = analysis.model.place
        random = self._random(place.single, random_state)
        if not given:
            return self._as_rows(
                self._decoded(analysis.sample(n_samples, random), output, random, sharp), output
            )
        row, known = given_row(encoding, given, place)
        rows = (
            PartialRows(known.v, known.missing, known.ruled_out)
            if known.missing is not None
            else None
        )
        parts = (
            place.xp.tile(known.v, (part.stop - part.start, 1))
            if rows is None
            else analysis.conditionals.draw(rows.repeat(part.stop - part.start), random)
            for part in blocks(n_samples, encoding.layer.size, 2**20)
        )
        numbers = self._decoded(parts, output, random, sharp)
        row = Place.of(numbers).array(row)
        return self._as_rows(output.xp.where(output.xp.isnan(row), numbers, row), output)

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
        """Fill each missing cell from the model, given the rest of its row.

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

        def fill(rows: EncodedRows) -> Array:
            if random is None:
                return row_means(analysis, rows)
            return where_incomplete(rows, rows.v, lambda r: analysis.conditionals.draw(r, random))

        parts = self._blocks(numbers, place, smooth=True, keeps_sparse=False)
        numbers = self._decoded((fill(rows) for _, rows in parts), output.double, random)
        if random and any(len(levels.far_codes) for levels in encoding.levels.values()):
            redrawn = self._without_far_codes(to_numpy(numbers), missing, analysis, random)
            numbers = output.double.array(redrawn)
        return filled(encoding, X, source, index, missing, numbers)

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
            entries = encoding.layer.entries_of_unit[encoding.unit_of_column[column]]
            for part, rows in self._blocks(numbers[index], analysis.model.place, smooth=True):
                p = to_numpy(entries.take(row_means(analysis, rows)))[:, -len(levels.weights) :]
                numbers[index[part], column] = levels.draw_on_scale(p, random.host)
        return numbers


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
