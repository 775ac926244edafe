"""Kernels for binary units, whose `field` is their log-odds. Each row has a random key."""

from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from .compiler import kernel
from .elementary import exp, hashed_uniform
from .lanes import larger


@kernel
def uniform(keys: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        key = keys[i]
        for j in range(out.shape[1]):
            out[i, j] = hashed_uniform(key, j)


@kernel
def bit_means(field: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            odds = exp(-abs(field[i, j]))
            out[i, j] = (f32(1) if field[i, j] > 0 else odds) / (f32(1) + odds)


@kernel
def draw_bits(field: Any, keys: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        key = keys[i]
        for j in range(out.shape[1]):
            odds = exp(-abs(field[i, j]))
            is_rarer = hashed_uniform(key, j) * (f32(1) + odds) < odds
            out[i, j] = f32(is_rarer != (field[i, j] > 0))


@kernel
def flip_bits(reach: Any, field: Any, bits: Any, keys: Any, out: Any) -> None:
    """Flip a bit with the chance min(1, its odds of flipping) / `reach`."""
    for i in range(out.shape[0]):
        key = keys[i]
        for j in range(out.shape[1]):
            bit = bits[i, j]
            chance = exp(min(field[i, j] * (f32(1) - f32(2) * bit), f32(0)))
            out[i, j] = f32(1) - bit if reach * hashed_uniform(key, j) < chance else bit


@kernel
def softplus_sums(x: Any, out: Any) -> None:
    """Add up max(x, 0) + log(1 + exp(-|x|)), with one log for the product of many terms."""
    for i in range(x.shape[0]):
        total = 0.0
        for start in range(0, x.shape[1], 112):  # 2**112 fits a float32
            row = x[i, start : start + 112]
            linear = f32(0)
            product = f32(1)
            for j in range(len(row)):
                linear += larger(row[j], f32(0))
                product *= f32(1) + exp(-abs(row[j]))
            total += linear + np.log(product)
        out[i] = total


@kernel
def log_mixture_products(odds: Any, factors: Any, cuts: Any, out: Any) -> None:
    """Set out[i, k] to Σ_j log((1 + odds[i, j] factors[k, j]) / (1 + odds[i, j])).

    No product overflows between two `cuts`.
    """
    on, off = np.empty(odds.shape[1]), np.empty(odds.shape[1])
    for i in range(odds.shape[0]):
        for j in range(len(on)):
            off[j] = 1 / (1 + odds[i, j])
            on[j] = odds[i, j] * off[j]
        for k in range(factors.shape[0]):
            total = 0.0
            for c in range(len(cuts) - 1):
                product = 1.0
                for j in range(u64(cuts[c]), u64(cuts[c + 1])):
                    product *= off[j] + on[j] * factors[k, j]
                total += np.log(product)
            out[i, k] = total
