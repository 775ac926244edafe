"""exp, log and random numbers in float32. With no branch or library call, they vectorise."""

from typing import Any

import numpy as np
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


@inlined
def hashed_uniform(key: Any, position: Any) -> Any:
    """Hash a key and a position to a number in (0, 1]. The multipliers are Chris Wellons's."""
    x = u32(u32(key) + u32(position) * u32(0x9E3779B9))
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x21F0AAAD))
    x = u32(u32(x ^ (x >> u32(15)) ^ u32(key >> u64(32))) * u32(0x735A2D97))
    x = u32(x ^ (x >> u32(15)))
    return (f32(np.int32(x >> u32(1))) + f32(0.5)) * f32(2.0**-31)
