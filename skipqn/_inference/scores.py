"""Scores of rows that need no log Z."""

from collections.abc import Iterable

from .._arrays.functions import logsumexp
from .._arrays.namespace import Array
from .._model.rbm import RBM


def draw_correction(model: RBM, v: Array, variance: Array) -> Array | float:
    """Return E[log p(draw)] - log p(v), to second order, where draws have this mean and variance.

    The draw adds noise to each hidden field, and softplus has the second derivative h (1 - h).
    """
    if not float(model.place.xp.max(variance @ model.place.full(v.shape[1], 1.0))) > 0:
        return 0.0
    noise = variance @ (model.weights * model.weights)
    return 0.5 * model.place.xp.vecdot(noise, model.hidden.row_variance(model.hidden_mean(v)))


def log_conditional(model: RBM, v: Array, field: Array, log_p: Array, unit: int) -> Array:
    """Return log p(v_unit | the other units), given the rows' hidden field and `log_visible`."""
    xp = model.place.xp
    entries, values, log_measure = model.visible.alternatives(unit, model.theta)
    theta = xp.stack([model.theta[entry, :] for entry in entries])
    own = xp.stack([v[:, entry] for entry in entries], axis=1)
    rest = field - own @ theta[:, :-1]
    effects = values @ theta
    others = model.hidden.log_normalizer_table(effects[:, :-1], rest) + effects[:, -1:]
    return log_p + own @ theta[:, -1] - logsumexp(others, axis=0) - log_measure


def pseudo_likelihood(model: RBM, v: Array, missing: Array | None, units: Iterable[int]) -> Array:
    """Return the sum of log p(v_i | the other units) over those of `units` that are observed."""
    field = model.hidden_field(v)
    log_p = model.place.xp.sum(model.hidden.log_normalizers(field), axis=1)
    score = model.place.full(v.shape[0], 0.0)
    for unit in units:
        term = log_conditional(model, v, field, log_p, unit)
        score += term if missing is None else term * (1 - missing[:, unit])
    return score


def reconstruction(model: RBM, v: Array, missing: Array | None) -> Array:
    """Return log p(observed cells | h = E[h | v]), a cheap sign of progress."""
    xp = model.place.xp
    field = model.visible_field(model.hidden_mean(v))
    normalizers = model.visible.log_normalizers(field)
    if missing is not None:
        v, normalizers = v * (1 - model.visible.per_entry(missing)), normalizers * (1 - missing)
    return xp.vecdot(v, field) - xp.sum(normalizers, axis=1)
