"""Primitives for arrays of log-odds, each with a compiled version for NumPy."""

import numpy as np

from .compiled import SINGLE_OR_DOUBLE, has_kernel, kernels
from .functions import as_type_of, overwrite, sigmoid, softplus
from .namespace import Array, namespace
from .random import Random
from .threads import by_rows

_MAX_EXPONENT = 700.0  # of a float64


def bit_means(log_odds: Array) -> Array:
    if has_kernel(log_odds):
        log_odds = np.ascontiguousarray(log_odds)
        out = np.empty_like(log_odds)
        by_rows(kernels().bit_means, (), log_odds, out, cells=out.size)
        return out
    return sigmoid(log_odds)


def draw_bits(log_odds: Array, random: Random) -> Array:
    if has_kernel(log_odds):
        log_odds = np.ascontiguousarray(log_odds)
        out = np.empty_like(log_odds)
        by_rows(kernels().draw_bits, (), log_odds, random.keys(len(out)), out, cells=out.size)
        return out
    threshold = overwrite("tanh", 0.5 * log_odds)
    threshold += 1.0
    return as_type_of(2.0 * random.uniform(log_odds.shape) <= threshold, log_odds)


def flip_bits(log_odds: Array, bits: Array, offered: float, random: Random) -> Array:
    """Offer a share `offered` of the bits a flip, and accept by Metropolis's rule."""
    if has_kernel(log_odds) and has_kernel(bits):
        arrays = np.ascontiguousarray(log_odds), np.ascontiguousarray(bits), random.keys(len(bits))
        out = np.empty(bits.shape, np.float32)
        by_rows(kernels().flip_bits, (np.float32(1 / offered),), *arrays, out, cells=out.size)
        return out
    log_u = overwrite("log", random.uniform(log_odds.shape) / offered)
    flips = (log_u < (1.0 - 2.0 * bits) * log_odds) & (log_u < 0.0)
    return as_type_of(flips ^ (bits > 0.5), log_odds)


def softplus_sums(x: Array) -> Array:
    """Return the sum of log(1 + exp(x)) over each row."""
    if has_kernel(x):
        out = np.empty(len(x), np.float32)
        by_rows(kernels().softplus_sums, (), np.ascontiguousarray(x), out, cells=x.size)
        return out
    return namespace(x).sum(softplus(x), axis=1)


def softplus_changes(x: Array, shifts: Array) -> Array | None:
    """Return how each shift changes each row's `softplus_sums`, with no exp or log for each term.

    Returns None where there is no kernel, and where a factor would overflow.
    """
    if not has_kernel(x, SINGLE_OR_DOUBLE) or not x.size:
        return None
    reach = np.abs(shifts).max(axis=0)
    if not reach.max() < _MAX_EXPONENT / 4:
        return None
    groups = np.cumsum(reach) // (_MAX_EXPONENT / 2)
    cuts = np.r_[0, np.flatnonzero(np.diff(groups)) + 1, len(reach)]
    odds = np.exp(x.clip(-_MAX_EXPONENT / 2, _MAX_EXPONENT / 2), dtype=float, order="C")
    out = np.empty((len(x), len(shifts)))
    kernels().log_mixture_products(odds, np.exp(shifts, dtype=float, order="C"), cuts, out)
    return out.astype(x.dtype, copy=False)
