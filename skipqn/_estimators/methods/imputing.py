"""Values for missing cells, from a fitted estimator."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from ..._arrays.functions import blocks
from ..._arrays.namespace import Array, namespace, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense, map_values
from ..._inference.analysis import Analysis
from ..._tables.cells.source import column_name, take_rows
from ..._tables.encoders.encoder import EncodedRows
from ..._tables.encoding import checked_extent
from ..._tables.writing import filled
from ..validation import check_argument
from .beliefs import beliefs_of, hiding
from .placement import PlacedModel, on_its_device, row_means, where_incomplete


class ImputingMethods(PlacedModel):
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
            rows = hiding(encoding, rows, relations.to_hide(known, is_open))
            means = row_means(analysis, rows)
            states = _guessed(analysis, rows, random) if random else means
            guesses = np.where(is_open, to_numpy(self._decoded([states], place, random)), known)
            if random:
                guesses = self._without_far_codes(guesses, is_open, analysis, random)
            beliefs = beliefs_of(encoding, means, relations.columns)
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
                p = beliefs_of(encoding, row_means(analysis, rows), [column])[column]
                numbers[index[part], column] = levels.draw_on_scale(p, random.host)
        return numbers


def _guessed(analysis: Analysis, rows: EncodedRows, random: Random | None) -> Array:
    """Return the rows' means, or with `random`, their states with the missing units drawn."""
    if random is None:
        return row_means(analysis, rows)
    return where_incomplete(rows, rows.v, lambda r: analysis.conditionals.draw(r, random))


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
