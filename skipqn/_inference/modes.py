"""Search for heavy modes that chains may never reach."""

import numpy as np

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._model.rbm import RBM


def search_starts(model: RBM, size: int, random: Random) -> Array:
    """Return hidden means of rows whose density runs from all 0 to all 1, in either layer."""
    place = model.place
    levels = place.array(np.linspace(0, 1, size // 2)[:, None])
    v = random.bernoulli(levels + place.full(model.visible.size, 0.0))
    h = random.bernoulli(levels + place.full(model.hidden.size, 0.0))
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
    xp = model.place.xp
    for _ in range(n_steps):
        field = model.visible_field(h)
        v = model.visible.mean(field)
        h = model.hidden_mean(v)
    entropy = xp.sum(model.visible.log_normalizers(field), axis=1) - xp.vecdot(v, field)
    return v, h, model.log_visible(v) + entropy
