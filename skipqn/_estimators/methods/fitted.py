"""A fitted estimator's features, and the distribution of one column given the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from ..._arrays.functions import blocks
from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.products import Factor
from ..._arrays.sparse import dense
from ..._inference import scores
from ..._inference.analysis import Analysis
from ..._inference.incomplete.clamping import PartialRows
from ..._tables.cells.source import column_name, naming, result_place
from ..._tables.encoders.encoder import EncodedRows
from ..._tables.encoders.ranks import Ranks
from .. import attributes
from ..validation import POSITIVE, check_argument
from .drawing import DrawingMethods
from .imputing import ImputingMethods
from .placement import on_its_device, where_incomplete
from .scoring import ScoringMethods

# With feature_temperature="auto", the hidden fields get this standard deviation.
_FIELD_SPREAD = 2.5


class FittedRBM(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    ScoringMethods,
    DrawingMethods,
    ImputingMethods,
):
    """Everything that an RBM estimator does with its weights.

    The public attributes are the only copy of the weights, so edits to them take effect.
    """

    visible: Any
    feature_temperature: float | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.array_api_support = True
        tags.input_tags.categorical = self.visible == "categorical"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def feature_temperature_(self) -> float:
        """The number by which `transform` divides the hidden fields."""
        check_argument("feature_temperature", self.feature_temperature, ["auto", POSITIVE])
        spread = self._fitted.field_spread
        if isinstance(self.feature_temperature, str):
            return max(1.0, spread / _FIELD_SPREAD)
        return float(self.feature_temperature)

    @on_its_device
    def transform(self, X: Any) -> Array:
        """Return each hidden unit's mean given the row: if binary, its probability of being on.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            NaN marks a missing value.

        Returns
        -------
        H : array of shape (n_samples, n_components)
        """
        return self._features(*self._read(X, "transform")[1:])

    def _features(self, X: Array, output: Place) -> Array:
        place, hidden, coldness = (
            self._workplace(output),
            self._hidden,
            1 / self.feature_temperature_,
        )
        weights, bias = attributes.hidden_parameters(self._encoding, self.__dict__, place)
        factor, analysis = Factor(weights), None
        out = output.xp.empty((X.shape[0], hidden.size), dtype=output.dtype, device=output.device)

        def mean(rows: PartialRows) -> Array:
            nonlocal analysis
            analysis = analysis or self._analysis(place)
            h = analysis.conditionals.means(rows)[1]
            return h if coldness == 1 else hidden.mean(coldness * hidden.field(h))

        for where, rows in self._blocks(X, place, smooth=True):
            field = factor.times(rows.v, bias)
            h = hidden.mean(field if coldness == 1 else coldness * field)
            out[where, :] = output.array(where_incomplete(rows, h, mean))
        return out

    @on_its_device
    def inverse_transform(self, X: Any) -> Any:
        """Return the mean of the visible layer given the hidden one, in the input's own units.

        Columns of labels give their most probable label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        V : {array, DataFrame} of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = dense(check_array(X, accept_sparse="csr"))
        if X.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the model has {self._n_features_out} components."
            )
        output = self._output_place(result_place(X), "inverse_transform")
        model, temperature = self._model(self._workplace(output)), self.feature_temperature_

        def mean(rows: slice) -> Array:
            h = model.place.array(X[rows, :])
            if temperature != 1:
                h = model.hidden.mean(temperature * model.hidden.field(h))
            return model.visible_mean(h)

        parts = map(mean, blocks(X.shape[0], model.visible.full_size))
        return self._as_rows(self._decoded(parts, output), output)

    @on_its_device
    def column_probabilities(self, X: Any, column: Any) -> Array:
        """Return the distribution of one column, given each row's other cells.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The column's own cells are ignored, and so are those of its one-hot group.
        column : str or int
            A name or a position.

        Returns
        -------
        p : array of shape (n_samples, n_values)
            In the order of `column_values(column)`.
        """
        _, X, output = self._read(X, "column_probabilities")
        parts = list(self._probabilities(X, self._encoding.position(column), output))
        return output.array(self._workplace(output).xp.concat(parts))

    @on_its_device
    def column_quantiles(self, X: Any, column: Any, q: Any) -> Any:
        """Return quantiles of a numeric column, given each row's other cells.

        Like `column_probabilities`, they are the RBM's own, and make no use of `relations_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The column's own cells are ignored.
        column : str or int
            A name or a position.
        q : float or array-like of shape (n_quantiles,)
            From 0 to 1.

        Returns
        -------
        quantiles : array of shape (n_samples, n_quantiles)
            In the column's own units, on its grid, and within its training range.
        """
        _, X, output = self._read(X, "column_quantiles")
        encoding = self._encoding
        position = encoding.position(column)
        q = np.array(q, float, ndmin=1)
        if q.ndim > 1 or not ((q >= 0) & (q <= 1)).all():
            raise ValueError(f"q must be a number from 0 to 1, or a list of them. Got {q}.")
        if position not in encoding.levels:
            raise ValueError(
                f"Only numeric columns have quantiles, and {column_name(encoding.names, position)} "
                f"is {encoding.types[position]}. Use column_probabilities, or set visible."
            )
        ranks = Ranks.of(encoding.levels[position])
        parts = self._probabilities(X, position, output)
        numbers = np.concatenate([ranks.quantiles(to_numpy(p), q) for p in parts])
        if position not in encoding.readers:
            return output.array(numbers)
        return encoding.cells(position, numbers.ravel()).values.reshape(numbers.shape)

    def _probabilities(self, X: Array, position: int, output: Place) -> Iterator[Array]:
        """Yield a column's distribution for blocks of rows."""
        encoding = self._encoding
        analysis = self._analysis(self._workplace(output))
        place = analysis.model.place
        encoder, i = encoding.locate(position)
        with naming(encoding.names, position):
            matrix, offset = (place.array(np.asarray(x)) for x in encoder.outcomes(i)[1:])
        for _, rows in self._blocks(X, place, smooth=True, keeps_sparse=False):
            mean = unit_mean(analysis, rows, int(encoding.unit_of_column[position]))
            mean = mean[:, -matrix.shape[0] :]  # a number's levels come after its features
            yield place.xp.clip(mean @ matrix + offset, 0.0, 1.0)

    def column_values(self, column: Any) -> np.ndarray:
        """Return a column's labels, its two values, or the mean of each of its levels."""
        check_is_fitted(self)
        position = self._encoding.position(column)
        encoder, i = self._encoding.locate(position)
        with naming(self._encoding.names, position):
            return self._encoding.cells(position, encoder.outcomes(i)[0])[0].copy()


def unit_mean(analysis: Analysis, rows: EncodedRows, unit: int) -> Array:
    """Return the mean of one unit's entries, given the rows' other observed units."""
    model, v = analysis.model, dense(rows.v)
    place, visible = model.place, model.visible
    given = scores.UnitGivenRest(model, visible.unpacked(v), model.hidden_field(v), unit)
    mean = place.xp.exp(given.log_p) @ given.statistics
    if rows.missing is None:
        return mean
    is_other = place.array(np.arange(visible.n_units) != unit)
    ruled_out = rows.ruled_out
    if ruled_out is not None:
        ruled_out = ruled_out * place.array(visible.unit_of_feature != unit)

    def answer(others: PartialRows) -> Array:
        rows = PartialRows(others.v, others.missing + (1 - is_other), others.ruled_out)
        return visible.entries_of_unit[unit].take(analysis.conditionals.means(rows)[0])

    return where_incomplete(EncodedRows(v, rows.missing * is_other, None, ruled_out), mean, answer)
