"""The methods of a fitted estimator."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._arrays.functions import blocks, where_rows
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.products import Factor
from .._arrays.sparse import dense, map_values
from .._inference import scores
from .._inference.analysis import Analysis
from .._inference.clamping import PartialRows
from .._inference.partition import LogPartition
from .._inference.sampler import Chains, Sampler
from .._tables.encoder import EncodedRows
from .._tables.encoding import checked_extent
from .._tables.source import column_name, naming, result_place, take_rows
from .._tables.writing import filled, partial_row
from . import attributes
from .limits import check_memory
from .placement import PlacedModel, on_its_device
from .validation import COUNT, POSITIVE, check_argument, check_weights

# With feature_temperature="auto", the hidden fields get this standard deviation.
_FIELD_SPREAD = 2.5


class FittedRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PlacedModel):
    """Everything that an RBM estimator does with its weights.

    The public attributes are the only copy of the weights, so edits to them take effect.
    """

    visible: Any
    feature_temperature: float | str
    verbose: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.array_api_support = True
        tags.input_tags.categorical = self.visible == "categorical"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def feature_temperature_(self) -> float:
        """The number by which `transform` divides the hidden fields."""
        spread = self._memory.get("field_spread", 0.0)
        if isinstance(self.feature_temperature, str):
            return max(1.0, spread / _FIELD_SPREAD)
        return float(self.feature_temperature)

    @on_its_device
    def transform(self, X: Any) -> Array:
        """Return each hidden unit's mean given the row: for a binary unit, its odds of being on.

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
        factor, analysis = Factor(self._encoding.layer.expand(weights)), None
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

        parts = map(mean, blocks(X.shape[0], model.visible.size))
        return self._as_rows(self._decoded(parts, output), output)

    def _per_row(
        self, X: Any, method: str, score: Callable[[Analysis, EncodedRows], Array]
    ) -> Array:
        _, X, output = self._read(X, method)
        analysis, parts = self._analysis(self._workplace(output)), []
        place = analysis.model.place
        for _, rows in self._blocks(X, place):
            offset = rows.log_offset
            offset = 0.0 if offset is None else offset @ place.full(offset.shape[1], 1.0)
            parts.append(score(analysis, rows) + offset)
        return output.array(place.xp.concat(parts))

    @on_its_device
    def score_samples(self, X: Any) -> Array:
        """Return the normalised log-likelihood of each row, in nats.

        It is of the input's own values: a probability for labels and whole numbers, and a density
        for other numbers. A row with missing cells gets that of its observed part. A row of
        probabilities gets the expected log-likelihood of a draw from it.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)

        Returns
        -------
        log_likelihood : array of shape (n_samples,)
        """

        def score(analysis: Analysis, rows: EncodedRows) -> Array:
            model, log_z = analysis.model, self._log_partition(analysis).value
            xp, value = model.place.xp, _log_observed(analysis, rows) - log_z
            noise = map_values(model.visible.row_variance, rows.v)
            if rows.missing is not None:
                noise = noise * (1 - model.visible.per_entry(rows.missing))
                is_known = model.place.array(self._encoding.is_informative) * (1 - rows.missing)
                value = xp.where(xp.any(is_known > 0, axis=1), value, xp.zeros_like(value))
            return value + scores.draw_correction(model, rows.v, noise)

        return self._per_row(X, "score_samples", score)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows of `X`. `y` is ignored."""
        values = to_numpy(self.score_samples(X)).astype(float)
        return float(np.average(values, weights=check_weights(sample_weight, len(values))))

    @on_its_device
    def free_energy(self, X: Any) -> Array:
        """Return each row's free energy, -log p(row) - log Z. A complete row needs no log Z."""
        return -self._per_row(X, "free_energy", _log_observed)

    @on_its_device
    def pseudo_likelihood(self, X: Any) -> Array:
        """Return each row's sum, over all columns, of log p(cell | the row's other cells).

        A group of one-hot columns counts as one cell. Missing cells are left out of the sum, and
        stand at their conditional means.
        """
        _, X, output = self._read(X, "pseudo_likelihood")
        xp = self._workplace(output).xp
        return output.array(
            xp.concat([xp.sum(c, axis=1) for _, c, _ in self._cell_conditionals(X, output)])
        )

    def _cell_conditionals(
        self, X: Array, output: Place
    ) -> Iterator[tuple[slice, Array, list[Array]]]:
        """Yield blocks of rows, with log p(unit | the others) at its own value and at all."""
        analysis = self._analysis(self._workplace(output))
        model = analysis.model
        for where, rows in self._blocks(X, model.place, keeps_sparse=False):
            v = where_incomplete(rows, dense(rows.v), lambda r: analysis.conditionals.means(r)[0])
            cells, conditionals = scores.cell_scores(model, v, range(model.visible.n_units))
            cells = cells if rows.missing is None else cells * (1 - rows.missing)
            yield (
                where,
                cells if rows.log_offset is None else cells + dense(rows.log_offset),
                conditionals,
            )

    @on_its_device
    def log_partition(
        self, method: str = "auto", *, tolerance: float | None = None
    ) -> LogPartition:
        """Return log Z. It is computed on first need, and kept until the weights change.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "auto" is exact if the smaller layer has at most 2**20 states. Otherwise it uses
            annealed importance sampling (AIS) in both directions.
        tolerance : float, optional
            The standard error, in nats, at which annealing stops. Later scores use the result. By
            default it aims at 0.05, but takes no more than about a third of the fit's work.

        Returns
        -------
        log_z : LogPartition
            It unpacks as `value, standard_error, method`, and also has `forward` and `reverse`.
        """
        check_argument("method", method, ["auto", "exact", "ais"])
        check_argument("tolerance", tolerance, [None, POSITIVE])
        return self._log_partition(self._own_analysis(), method, tolerance)

    def _log_partition(
        self, analysis: Analysis, method: str = "auto", tolerance: float | None = None
    ) -> LogPartition:
        if method == "exact" or (method == "auto" and analysis.enumeration.is_feasible):
            return analysis.exact_log_z
        if (known := analysis.known_log_z(tolerance)) is not None:
            return known
        with tqdm(desc="log Z", unit=" temperatures", disable=not self.verbose) as bar:

            def report(n_steps: int, result: LogPartition) -> None:
                bar.set_postfix_str(f"{result.value:.2f} ± {result.standard_error:.2f}", False)
                bar.update(n_steps)

            return analysis.annealed_log_z(tolerance, report)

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
        analysis, encoding = self._own_analysis(), self._encoding
        check_argument("n_samples", n_samples, [COUNT])
        check_argument("given", given, [None, Mapping])
        check_memory(8 * n_samples * encoding.n_columns, f"A sample of {n_samples:,} rows")
        analysis, output = analysis.sharpened(_power(temperature)), Place.of(self.components_)
        place = analysis.model.place
        random = self._random(place.single, random_state)
        if not given:
            return self._as_rows(
                self._decoded(analysis.sample(n_samples, random), output, random), output
            )
        row = partial_row(encoding, given)
        known = encoding.rows(row, place, smooth=True)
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
        numbers = self._decoded(parts, output, random)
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
        model, random = self._model(place), self._random(place, random_state)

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

    @on_its_device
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
            stays missing.
        """
        (source, numbers, output), encoding = self._read(X, "impute"), self._encoding
        check_argument("draw", draw, [True, False])
        index = _incomplete_rows(numbers, encoding.names)
        if not len(index):
            return filled(encoding, X, source, index, np.zeros((0, 0), bool), np.zeros((0, 0)))
        numbers, analysis = (
            dense(take_rows(numbers, index)),
            self._analysis(self._workplace(output)),
        )
        place, missing = analysis.model.place, to_numpy(namespace(numbers).isnan(numbers)).copy()
        random = self._random(place.single, random_state) if draw else None
        for i in sorted(encoding.empty_columns):
            if missing[:, i].any():
                name = column_name(encoding.names, i)
                message = f"Training saw no value in {name}, so it stays missing."
                warnings.warn(message, UserWarning, stacklevel=3)
            missing[:, i] = False

        def fill(rows: PartialRows) -> Array:
            conditionals = analysis.conditionals
            return conditionals.draw(rows, random) if random else conditionals.means(rows)[0]

        parts = (
            where_incomplete(r, r.v, fill) for _, r in self._blocks(numbers, place, smooth=True)
        )
        return filled(
            encoding, X, source, index, missing, self._decoded(parts, output.double, random)
        )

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
        (_, X, output), encoding = self._read(X, "column_probabilities"), self._encoding
        position, analysis = encoding.position(column), self._analysis(self._workplace(output))
        (encoder, i), unit, place = (
            encoding.locate(position),
            encoding.unit_of_column[position],
            analysis.model.place,
        )
        with naming(encoding.names, position):
            matrix, offset = (place.array(np.asarray(x)) for x in encoder.outcomes(i)[1:])
        parts = [
            unit_mean(analysis, rows, int(unit)) @ matrix + offset
            for _, rows in self._blocks(X, place, smooth=True, keeps_sparse=False)
        ]
        return output.array(place.xp.clip(place.xp.concat(parts), 0.0, 1.0))

    def column_values(self, column: Any) -> np.ndarray:
        """Return a column's labels, its two values, or the mean of each of its levels."""
        check_is_fitted(self)
        position = self._encoding.position(column)
        encoder, i = self._encoding.locate(position)
        with naming(self._encoding.names, position):
            return self._encoding.cells(position, encoder.outcomes(i)[0])[0].copy()


def where_incomplete(
    rows: EncodedRows, complete: Array, answer: Callable[[PartialRows], Array]
) -> Array:
    """Replace the results `complete` in the rows that have missing cells."""
    if rows.missing is None:
        return complete
    xp = namespace(rows.missing)
    is_incomplete = xp.any(rows.missing > 0, axis=1)
    if not (index := xp.nonzero(is_incomplete)[0]).shape[0]:
        return complete
    results = answer(PartialRows(rows.v, rows.missing, rows.ruled_out).take(index))
    return where_rows(is_incomplete, Place.of(complete).array(results), complete)


def unit_mean(analysis: Analysis, rows: EncodedRows, unit: int) -> Array:
    """Return the mean of one unit's entries, given the rows' other observed units."""
    model, v = analysis.model, dense(rows.v)
    place, visible = model.place, model.visible
    given = scores.UnitGivenRest(model, v, model.hidden_field(v), unit)
    mean = place.xp.exp(given.log_p) @ given.states
    if rows.missing is None:
        return mean
    is_other = place.array(np.arange(visible.n_units) != unit)
    ruled_out = (
        None if rows.ruled_out is None else rows.ruled_out * visible.per_entry(is_other[None, :])
    )

    def answer(others: PartialRows) -> Array:
        rows = PartialRows(others.v, others.missing + (1 - is_other), others.ruled_out)
        return visible.entries_of_unit[unit].take(analysis.conditionals.means(rows)[0])

    return where_incomplete(EncodedRows(v, rows.missing * is_other, None, ruled_out), mean, answer)


def _log_observed(analysis: Analysis, rows: EncodedRows) -> Array:
    return where_incomplete(
        rows, analysis.model.log_visible(rows.v), lambda r: analysis.conditionals.log_mass(r)
    )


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
