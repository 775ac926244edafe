"""Search for heavy modes that chains may never reach."""

import numpy as np

from ..._arrays.namespace import Array, to_numpy
from ..._arrays.random import Random
from ..._model.independent import Independent
from ..._model.rbm import RBM

_MAX_FAR_MODES, _KNOWN_STARTS, _CLIMBING_STEPS = 4, 48, 25


def far_modes(model: RBM, h: Array, n_searches: int, random: Random) -> tuple[Array, float]:
    """Return the means of heavy modes that the states `h` do not lead to, and a bound on log Z."""
    place = model.place
    n_known = min(_KNOWN_STARTS, h.shape[0])
    starts = place.xp.concat([h[:n_known, :], _noise(model, n_searches, random)])
    means, bounds = _climb(model, starts)
    # Searches that end at one mode have the same bound, so it tells the modes apart.
    chosen = list(range(n_known))
    floor = np.median(bounds[chosen]) - 3
    for i in np.argsort(-bounds).tolist():
        if bounds[i] > floor and np.abs(bounds[chosen] - bounds[i]).min() > 0.02:
            chosen.append(i)
    far = np.array(chosen[n_known:][:_MAX_FAR_MODES], np.int64)
    return place.xp.take(means, place.move(far), axis=0), float(bounds.max())


def _noise(model: RBM, size: int, random: Random) -> Array:
    """Return hidden means of noise that runs from all low to all high, in either layer."""
    place, hidden = model.place, model.hidden
    push = place.array(np.linspace(-4, 4, size // 2)[:, None])
    neutral = Independent.with_mean(model.visible, model.visible.neutral(place))
    v = neutral.layer.draw(neutral.field + push, random)
    h = hidden.draw(push + place.full(hidden.size, 0.0), random)
    return place.xp.concat([model.hidden_mean(v), h])


def _climb(model: RBM, h: Array) -> tuple[Array, np.ndarray]:
    """Run mean field from the hidden means `h`. Return the visible means, and bounds on log Z.

    Each bound is near the log mass of its mode, if that mode is sharp.
    """
    visible = model.visible
    for _ in range(_CLIMBING_STEPS):
        field = model.visible_field(h)
        v = visible.mean(field)
        hidden_field = model.hidden_field(v)
        h = model.hidden.mean(hidden_field)
    bounds = model.hidden.log_normalizer(hidden_field) + visible.log_normalizer(field)
    bounds -= model.place.xp.vecdot(visible.features(v), field - model.feature_bias)
    return v, np.nan_to_num(to_numpy(bounds), nan=-np.inf)
