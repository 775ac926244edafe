"""exp, log and random numbers in float32. With no branch or library call, they vectorise."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy import uint64 as u64

from .compiler import inlined
from .lanes import larger, power_of_two, rounded

_LOG_2 = f32(np.log(2))


@inlined
def exp(x: Any) -> Any:
    """Return exp(x) for x <= 0, as 2**n exp(r) with a small r. `x` may be lanes."""
    x = larger(x, f32(-40))  # less would lead to subnormal numbers, which are slow
    n = rounded(x * f32(1 / _LOG_2))
    r = x - n * _LOG_2
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))
    return series * power_of_two(n)


@inlined
def log(x: Any) -> Any:
    """Return log(x) for x >= 1, as n log(2) + log(m), with m within a factor √2 of 1."""
    n = f32((f32(x).view(np.int32) - 0x3F3504F3) >> 23)  # the constant is the bits of 1 / √2
    m = x * power_of_two(-n)
    z = (m - f32(1)) / (m + f32(1))
    series = f32(2) + z * z * (f32(2 / 3) + z * z * (f32(2 / 5) + z * z * f32(2 / 7)))
    return n * _LOG_2 + z * series


@intrinsic
def _hash(typing: Any, low: Any, high: Any, position: Any) -> Any:
    """Hash a key's halves and a position to 31 bits. The multipliers are Chris Wellons's.

    It is written for LLVM, since numba would widen each step to 64 bits, which is far slower.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low, high, position = arguments
        number = low.type

        def folded(x: Any, shift: int) -> Any:
            return builder.xor(x, builder.lshr(x, number(shift)))

        x = builder.add(low, builder.mul(position, number(0x9E3779B9)))
        x = builder.mul(folded(x, 16), number(0x21F0AAAD))
        x = builder.mul(builder.xor(folded(x, 15), high), number(0x735A2D97))
        return builder.lshr(folded(x, 15), number(1))

    return types.int32(types.uint32, types.uint32, types.uint32), generate


@inlined
def hashed_uniform(key: Any, position: Any) -> Any:
    """Return a number in (0, 1] that depends only on a 64-bit key and a position."""
    bits = _hash(u32(key), u32(key >> u64(32)), u32(position))
    return (f32(bits) + f32(0.5)) * f32(2.0**-31)
