"""Scores of rows that need no log Z."""

from collections.abc import Iterable

from .._arrays.functions import logsumexp
from .._arrays.namespace import Array
from .._model.independent import Independent
from .._model.rbm import RBM
from .incomplete.clamping import Masked


def draw_correction(model: RBM, v: Array, variance: Array) -> Array | float:
    """Return E[log p(draw)] - log p(v), to second order, where draws have this mean and variance.

    The draw adds noise to each hidden field, and the second derivative of A is a variance.
    """
    if not float(model.place.xp.max(variance @ model.place.full(v.shape[1], 1.0))) > 0:
        return 0.0
    noise = model.visible.features(variance) @ (model.weights * model.weights)
    field = model.hidden_field(v)
    curvature = model.hidden.variance(field, model.hidden.mean(field))
    return 0.5 * model.place.xp.vecdot(noise, curvature)


class UnitGivenRest:
    """The distribution of one visible unit, given the others, for each row.

    Parameters
    ----------
    model : RBM
    rows : array of shape (n_rows, visible.full_size)
        Unpacked states, or means.
    hidden_field : array
    unit : int

    Attributes
    ----------
    statistics : array of shape (n_values, n_entries)
        The unit's values, in its own entries of a mean.
    log_p : array of shape (n_rows, n_values)
    """

    def __init__(self, model: RBM, rows: Array, hidden_field: Array, unit: int) -> None:
        entries = model.visible.entries_of_unit[unit]
        n_features = int((entries.host < model.visible.n_features).sum())
        features = entries.indices(model.place)[:n_features]
        weights = model.place.xp.take(model.weights, features, axis=0)
        bias = entries.take(model.visible_bias, axis=0)
        self.statistics, log_measure = model.visible.alternatives(unit, weights, bias)

        self._model = model
        self._field = hidden_field
        self._observed = entries.take(rows)
        self._field_of_rest = hidden_field - self._observed[:, :n_features] @ weights
        shifts = self.statistics[:, :n_features] @ weights
        log_p = model.hidden.log_normalizer_changes(self._field_of_rest, shifts)
        log_p += self.statistics @ bias
        log_total = logsumexp(log_p)
        self.log_p = log_p - log_total[:, None]
        self._offset = self._observed @ bias - log_total - log_measure

    def log_observed(self) -> Array:
        """Return log p of the value that each row has."""
        xp, n_values = self._model.place.xp, self.log_p.shape[1]
        if self._model.visible.counts is not None:
            observed = self._observed
            is_bit = observed.shape[1] < n_values
            marks = (
                xp.concat([1 - observed, observed], axis=1) if is_bit else observed[:, -n_values:]
            )
            if bool(xp.all((marks == 0) | (marks == 1))):
                return xp.vecdot(self.log_p, marks)
        normalizer = self._model.hidden.log_normalizer
        return normalizer(self._field) - normalizer(self._field_of_rest) + self._offset


def cell_scores(model: RBM, v: Array, units: Iterable[int]) -> tuple[Array, list[Array]]:
    """Return log p(unit | the other units), of shape (n_rows, len(units)), and each `log_p`.

    `v` holds unpacked states, or means.
    """
    field = model.hidden_field(v)
    scores, conditionals = [], []
    for unit in units:
        given = UnitGivenRest(model, v, field, unit)
        scores.append(given.log_observed())
        conditionals.append(given.log_p)
    return model.place.xp.stack(scores, axis=1), conditionals


def reconstruction(model: RBM, v: Array, missing: Array | None) -> Array:
    """Return log p(observed cells | h = E[h | v]), a cheap sign of progress."""
    visible = model.visible
    field = model.visible_field(model.hidden_mean(v))
    if missing is not None:
        visible = Masked(visible, 1 - missing)
        v = v * visible.per_entry(1 - missing)
    return Independent(visible, field).log_p(v)


def field_spread(model: RBM, v: Array, missing: Array | None, weights: Array) -> float:
    """Return the standard deviation of the hidden fields of some rows, over rows and units."""
    if missing is not None:
        mask = model.visible.per_entry(missing)
        v = v + mask * ((weights @ (v - v * mask)) / (weights @ (1 - mask) + 1e-9) - v)
    field, xp = model.hidden_field(v), model.place.xp
    return float(xp.mean(weights @ (field - xp.mean(weights @ field)) ** 2)) ** 0.5
