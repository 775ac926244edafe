"""Raise the density of numbers to a power, as sampling at a low temperature needs.

A number has p(x) = p(level) q(x | level). In p ** k, a value is drawn from q ** k inside its level,
and the level's weight p(level) ** k gains a factor, which is the sum of q ** k over its values.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from .encoders.levels import Levels
from .encoders.numeric import NumericEncoder
from .encoding import Encoding

_TINY = 1e-300


def sharpened(encoding: Encoding, power: int) -> tuple[Encoding, np.ndarray]:
    """Return the encoding that draws from q ** power, and each visible bias's log factor."""
    layer = encoding.layer
    log_factors = np.zeros(layer.full_size)
    if power == 1 or not encoding.levels:
        return encoding, log_factors
    levels = {}
    for column, old in encoding.levels.items():
        levels[column], own_factors = _sharpened_levels(old, power)
        entries = layer.entries_of_unit[encoding.unit_of_column[column]].host
        log_factors[entries[-len(own_factors) :]] = own_factors
    encoders = [
        replace(encoder, levels=[levels[column] for column in encoder.columns.tolist()])
        if isinstance(encoder, NumericEncoder)
        else encoder
        for encoder in encoding.encoders
    ]
    return replace(encoding, encoders=encoders), log_factors


def _sharpened_levels(levels: Levels, power: int) -> tuple[Levels, np.ndarray]:
    """Return levels that draw from q ** power, and the log factor of each."""
    knots = levels.knots
    shares = levels.weights[: levels.n_intervals] + _TINY
    # Only points can be compared with atoms. Off a grid they are as far apart as the rows were.
    step = levels.grid.step if levels.grid else (knots[-1] - knots[0]) / shares.sum() or 1.0
    n_points = np.diff(knots) / step
    of_point = levels.cell_weights / np.where(n_points > 0, n_points, 1)
    under_atom = of_point[np.digitize(levels.atoms, knots[1:-1])]
    of_atom = levels.atom_weights + under_atom + _TINY

    level = np.digitize(np.r_[knots[:-1], levels.atoms], levels.edges)
    totals = np.bincount(level, np.r_[levels.cell_weights, levels.atom_weights]) + _TINY
    log_q = np.log(np.r_[of_point + _TINY, of_atom]) - np.log(totals[level])
    # An atom's cell already holds a share of its point.
    sizes = np.r_[n_points * (of_point > 0), 1 - (under_atom / of_atom) ** power]
    with np.errstate(divide="ignore"):
        log_weights = np.log(sizes) + power * log_q
    log_factors = np.full(levels.n_intervals, np.log(_TINY))
    np.logaddexp.at(log_factors, level, log_weights)
    cell_weights, atom_weights = np.split(np.exp(log_weights - log_factors[level]), [len(n_points)])

    # A mark has no density, so it competes with all real values as one outcome.
    log_factors -= logsumexp(power * np.log(shares / shares.sum()) + log_factors)
    return (
        replace(levels, cell_weights=cell_weights, atom_weights=atom_weights),
        np.r_[log_factors, np.zeros(len(levels.marks))],
    )
