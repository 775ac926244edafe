"""Scores of rows that need no log Z."""

from collections.abc import Iterable

from .._arrays.functions import logsumexp
from .._arrays.namespace import Array
from .._model.rbm import RBM


def draw_correction(model: RBM, v: Array, variance: Array) -> Array | float:
    """Return E[log p(draw)] - log p(v), to second order, where draws have this mean and variance.

    The draw adds noise to each hidden field, and the second derivative of A is a variance.
    """
    if not float(model.place.xp.max(variance @ model.place.full(v.shape[1], 1.0))) > 0:
        return 0.0
    noise = variance[:, : model.visible.n_linked] @ (model.weights * model.weights)
    field = model.hidden_field(v)
    curvature = model.hidden.variance(field, model.hidden.mean(field))
    return 0.5 * model.place.xp.vecdot(noise, curvature)


class UnitGivenRest:
    """The distribution of one visible unit, given the others, for each row.

    Attributes
    ----------
    states : array of shape (n_values, n_entries)
        The unit's values, in its own entries.
    log_p : array of shape (n_rows, n_values)
    """

    def __init__(self, model: RBM, v: Array, hidden_field: Array, unit: int) -> None:
        xp, entries = model.place.xp, model.visible.entries_of_unit[unit]
        n_linked = int((entries.host < model.visible.n_linked).sum())
        weights = xp.take(model.weights, entries.indices(model.place)[:n_linked], axis=0)
        bias, own = entries.take(model.visible_bias, axis=0), entries.take(v)
        self.states, log_measure = model.visible.alternatives(unit, weights, bias)
        rest = hidden_field - own[:, :n_linked] @ weights
        log_p = model.hidden.log_normalizer_changes(rest, self.states[:, :n_linked] @ weights)
        log_p += self.states @ bias
        log_total = logsumexp(log_p)
        self.log_p = log_p - log_total[:, None]
        self._parts = model, own, hidden_field, rest, own @ bias - log_total - log_measure

    def log_observed(self) -> Array:
        """Return log p of the value that each row has."""
        model, own, field, rest, offset = self._parts
        xp = model.place.xp
        if model.visible.counts is not None and bool(xp.all((own == 0) | (own == 1))):
            is_bit = own.shape[1] < self.log_p.shape[1]
            return xp.vecdot(self.log_p, xp.concat([1 - own, own], axis=1) if is_bit else own)
        return model.hidden.log_normalizer(field) - model.hidden.log_normalizer(rest) + offset


def cell_scores(model: RBM, v: Array, units: Iterable[int]) -> tuple[Array, list[Array]]:
    """Return log p(unit | the other units), of shape (n_rows, len(units)), and each `log_p`."""
    field, scores, conditionals = model.hidden_field(v), [], []
    for unit in units:
        given = UnitGivenRest(model, v, field, unit)
        scores.append(given.log_observed())
        conditionals.append(given.log_p)
    return model.place.xp.stack(scores, axis=1), conditionals


def reconstruction(model: RBM, v: Array, missing: Array | None) -> Array:
    """Return log p(observed cells | h = E[h | v]), a cheap sign of progress."""
    xp = model.place.xp
    field = model.visible_field(model.hidden_mean(v))
    if missing is None:
        return xp.vecdot(v, field) - model.visible.log_normalizer(field)
    normalizers = model.visible.log_normalizers(field) * (1 - missing)
    return xp.vecdot(v * (1 - model.visible.per_entry(missing)), field) - xp.sum(
        normalizers, axis=1
    )


def field_spread(model: RBM, v: Array, missing: Array | None, weights: Array) -> float:
    """Return the standard deviation of the hidden fields of some rows, over rows and units."""
    if missing is not None:
        mask = model.visible.per_entry(missing)
        v = v + mask * ((weights @ (v - v * mask)) / (weights @ (1 - mask) + 1e-9) - v)
    field, xp = model.hidden_field(v), model.place.xp
    return float(xp.mean(weights @ (field - xp.mean(weights @ field)) ** 2)) ** 0.5
