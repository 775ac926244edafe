"""The methods of a fitted estimator."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from .._arrays.functions import blocks, sigmoid
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.sparse import dense, map_values
from .._inference import sampler, scores
from .._inference.enumeration import Enumeration
from .._inference.missing import Incomplete, Posterior
from .._inference.partition import LogPartition, annealed_log_z, exact_log_z
from .._model.rbm import RBM
from .._tables.encoder import EncodedRows, take_rows
from .._tables.filling import fill_array, fill_frame, incomplete_rows
from .placement import PlacedModel
from .validation import COUNT, check_argument, check_weights

_IMPUTATION_SWEEPS = 100


class FittedRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PlacedModel):
    """Everything that an RBM estimator does with its weights.

    The public attributes are the only copy of the weights, so edits to them take effect.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.array_api_support = True
        tags.input_tags.categorical = self.visible == "categorical"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Array:
        """Return the probability that each hidden unit is on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            NaN marks a missing value.

        Returns
        -------
        H : array of shape (n_samples, n_components)
        """
        X, output = self._read(X, "transform")
        place = self._workplace(output)
        weights, bias = self._encoder.hidden_layer(self, place)
        skip, model = self._encoder.units.n_unlinked, None
        out = output.xp.empty((X.shape[0], bias.shape[0]), dtype=output.dtype, device=output.device)
        for where, rows in self._blocks(X, place):
            field = (rows.v[:, skip:] if skip else rows.v) @ weights
            field += bias
            h = sigmoid(field)
            if rows.missing is not None:
                model = model or self._model(place)
                h = _where_incomplete(model, rows, h, lambda posterior: posterior.h)
            out[where, :] = output.array(h)
        return out

    def inverse_transform(self, X: Any) -> Array:
        """Return the mean of the visible layer given the hidden one, in the input's own units.

        Categorical columns give their most probable label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        V : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = dense(check_array(X, accept_sparse="csr"))
        if X.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the model has {self._n_features_out} components."
            )
        output = self._output_place(X, "inverse_transform")
        model = self._model(self._workplace(output))
        parts = blocks(X.shape[0], model.visible.size)
        return self._decoded(
            (model.visible_mean(model.place.array(X[p, :])) for p in parts), output
        )

    def score_samples(self, X: Any) -> Array:
        """Return the normalised log-likelihood of each row, in nats.

        A row of probabilities gets the expected log-likelihood of a draw from it. A row with
        missing cells gets that of its observed part: exactly with at most 12 components, else as a
        lower bound.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        log_likelihood : array of shape (n_samples,)
        """

        def score(model: RBM, rows: EncodedRows) -> Array:
            xp, value = model.place.xp, _log_observed(model, rows) - log_z().value
            noise = map_values(model.visible.row_variance, rows.v)
            if rows.missing is not None:
                noise = noise * (1 - model.visible.per_entry(rows.missing))
                value = xp.where(xp.all(rows.missing > 0, axis=1), xp.zeros_like(value), value)
            return value + scores.draw_correction(model, rows.v, noise)

        log_z = cache(self.log_partition)
        return self._per_row(X, "score_samples", score)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows of `X`. `y` is ignored."""
        values = to_numpy(self.score_samples(X)).astype(float)
        return float(np.average(values, weights=check_weights(sample_weight, len(values))))

    def free_energy(self, X: Any) -> Array:
        """Return each row's free energy, -log p(row) - log Z, which needs no log Z."""
        return -self._per_row(X, "free_energy", _log_observed)

    def pseudo_likelihood(self, X: Any) -> Array:
        """Return each row's sum, over all columns, of log p(cell | the row's other cells).

        Missing cells are left out of the sum, and stand at their conditional means.
        """

        def score(model: RBM, rows: EncodedRows) -> Array:
            v = _where_incomplete(model, rows, dense(rows.v), lambda posterior: posterior.v)
            return scores.pseudo_likelihood(model, v, rows.missing, range(model.visible.n_units))

        return self._per_row(X, "pseudo_likelihood", score, keeps_sparse=False)

    def log_partition(self, method: str = "auto") -> LogPartition:
        """Return log Z. It is computed on first need, once for each set of weights.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "auto" is exact if the smaller layer has at most 2**20 states. Otherwise it uses
            annealed importance sampling (AIS) in both directions.

        Returns
        -------
        log_z : LogPartition
            It unpacks as `value, standard_error, method`, and also has `forward` and `reverse`.
        """
        check_is_fitted(self)
        check_argument("method", method, ["auto", "exact", "ais"])
        model = self._model(self._workplace(Place.of(self.components_)).double)
        if method == "auto":
            method = "exact" if Enumeration(model).is_feasible else "ais"
        theta, cached = to_numpy(model.theta), self._log_z_cache.get(method)
        if cached is None or not np.array_equal(cached[0], theta):
            if method == "exact":
                cached = theta, exact_log_z(model)
            else:
                cached = theta, annealed_log_z(model, self._starts(model), self._seed)
            self._log_z_cache[method] = cached
        return cached[1]

    def sample(self, n_samples: int = 1) -> Array:
        """Draw rows from the model, in the input's own units. Each call gives new draws.

        They are exact and independent where log Z is exact. Otherwise they come from Markov chains
        that continue those of training.

        Returns
        -------
        X : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        check_argument("n_samples", n_samples, [COUNT])
        output = Place.of(self.components_)
        place = self._workplace(output)
        if (enumeration := Enumeration(self._model(place.double))).is_feasible:
            v = enumeration.sample(n_samples, self._random(place.double))
        else:
            model = self._model(place.single)
            v = sampler.sample(model, self._starts(model), n_samples, self._random(place.single))
        return self._decoded([v], output)

    def gibbs(self, v: Any, n_steps: int = 1) -> Array:
        """Take Gibbs steps from the rows of `v`. Each call gives new draws.

        Returns
        -------
        v_new : array of shape (n_samples, n_features)
        """
        X, output = self._read(v, "gibbs")
        check_argument("n_steps", n_steps, [COUNT])
        model = self._model(self._workplace(output).single)
        random = self._random(model.place)

        def move(rows: EncodedRows) -> Array:
            start = _where_incomplete(model, rows, rows.v, lambda posterior: posterior.v)
            return sampler.gibbs(model, start, n_steps, random)

        parts = self._blocks(X, model.place, keeps_sparse=False)
        return self._decoded((move(rows) for _, rows in parts), output)

    def impute(self, X: Any, *, draw: bool = False) -> Any:
        """Fill each missing cell from the model, given the rest of its row.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        draw : bool, default=False
            If False, give the conditional mean, or a categorical column's most probable label.
            If True, draw the cells, anew in each call, as multiple imputation needs.

        Returns
        -------
        X_filled : of the type and shape of `X`
            A copy, in which observed cells are unchanged.
        """
        numbers, output = self._read(X, "impute")
        if sparse.issparse(X) and not isinstance(X, sparse.csr_array):
            return type(X)(self.impute(sparse.csr_array(X), draw=draw))
        is_frame = nw.dependencies.is_into_dataframe(X)
        X = X if is_frame else self._encoder.validate(self, X, reset=False)
        index = incomplete_rows(numbers)
        if not len(index):
            return nw.from_native(X).clone().to_native() if is_frame else copy.deepcopy(X)
        numbers = dense(take_rows(numbers, index))
        model = self._model(self._workplace(output).single if draw else self._workplace(output))
        random = self._random(model.place) if draw else None

        def fill(rows: EncodedRows) -> Array:
            incomplete = Incomplete(model, rows.v, rows.missing)
            return (
                incomplete.draw(random, _IMPUTATION_SWEEPS) if random else incomplete.posterior().v
            )

        values = self._decoded(
            (fill(rows) for _, rows in self._blocks(numbers, model.place)), output
        )
        missing = namespace(numbers).isnan(numbers)
        if is_frame:
            return fill_frame(X, index, missing, values, are_labels=self.visible == "categorical")
        return fill_array(X, index, missing, values)


def _where_incomplete(
    model: RBM, rows: EncodedRows, complete: Array, pick: Callable[[Posterior], Array]
) -> Array:
    """Replace the results `complete` in the rows that have missing cells."""
    if rows.missing is None:
        return complete
    place, xp = model.place, model.place.xp
    is_incomplete = xp.any(rows.missing > 0, axis=1)
    index = xp.nonzero(is_incomplete)[0]
    subset = Incomplete(model, xp.take(rows.v, index, axis=0), xp.take(rows.missing, index, axis=0))
    rank = xp.cumulative_sum(xp.astype(is_incomplete, xp.int64)) + (complete.shape[0] - 1)
    source = xp.where(is_incomplete, rank, place.arange(0, complete.shape[0]))
    return xp.take(xp.concat([complete, pick(subset.posterior())]), source, axis=0)


def _log_observed(model: RBM, rows: EncodedRows) -> Array:
    return _where_incomplete(model, rows, model.log_visible(rows.v), lambda p: p.log_observed)
