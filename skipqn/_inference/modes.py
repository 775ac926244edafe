"""Search for heavy modes that chains may never reach."""

import numpy as np

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._model.rbm import RBM


def search_starts(model: RBM, size: int, random: Random) -> Array:
    """Return hidden means of noise that runs from all low to all high, in either layer."""
    place, visible, hidden = model.place, model.visible, model.hidden
    push = place.array(np.linspace(-4, 4, size // 2)[:, None])
    linked = place.array(place.arange(0, visible.size) < visible.n_linked)
    v = visible.draw(visible.field(visible.neutral(place)) + push * linked, random)
    h = hidden.draw(push + place.full(hidden.size, 0.0), random)
    return place.xp.concat([model.hidden_mean(v), h])


def climb(model: RBM, h: Array, n_steps: int) -> tuple[Array, Array, Array]:
    """Run mean field from the hidden means `h`.

    Returns
    -------
    v, h : arrays
        The layers' means.
    bounds : array of shape (n_rows,)
        Lower bounds on log Z. Each is near the log mass of its mode, if that mode is sharp.
    """
    for _ in range(n_steps):
        field = model.visible_field(h)
        v = model.visible.mean(field)
        h = model.hidden_mean(v)
    entropy = model.visible.log_normalizer(field) - model.place.xp.vecdot(v, field)
    return v, h, model.log_visible(v) + entropy
