"""Random numbers made on the device that uses them."""

import math
from typing import Any

import array_api_compat
import numpy as np

from .functions import as_type_of, at_most
from .namespace import Array, Place


class Random:
    """A seeded stream of random arrays. It touches no global state.

    Parameters
    ----------
    place : Place
        Where the arrays are made.
    *seed : int
        Streams with different sequences of numbers here are independent.

    Attributes
    ----------
    host : numpy.random.Generator
        For choices that are made on the host.
    """

    def __init__(self, place: Place, *seed: int) -> None:
        self.place = place
        self.host = np.random.Generator(np.random.SFC64(seed))
        if array_api_compat.is_torch_namespace(place.xp):
            self._device = place.xp.Generator(place.device).manual_seed(self._new_seed())
        elif array_api_compat.is_cupy_namespace(place.xp):
            self._device = place.xp.random.default_rng(self._new_seed())

    def _new_seed(self) -> int:
        return int(self.host.integers(2**62))

    def _from_device(self, kind: str, shape: tuple[int, ...], dtype: Any) -> Array | None:
        """Draw "uniform" or "normal" numbers, if the library has a generator of its own."""
        xp, is_normal = self.place.xp, kind == "normal"
        if xp is np:
            return None
        if array_api_compat.is_torch_namespace(xp):
            draw = xp.randn if is_normal else xp.rand
            return draw(shape, generator=self._device, device=self.place.device, dtype=dtype)
        if array_api_compat.is_cupy_namespace(xp):
            draw = self._device.standard_normal if is_normal else self._device.random
            return draw(shape, dtype=dtype)
        return None

    def uniform(self, shape: tuple[int, ...], high: float = 1.0) -> Array:
        """Draw from (0, high]."""
        if (u := self._from_device("uniform", shape, self.place.dtype)) is not None:
            return high - high * u
        # Sixteen bits a number are four times cheaper than `Generator.random`. One fraction for
        # each row fills the gaps between them, so that events rarer than 2**-16 keep their odds.
        size = math.prod(shape)
        bits = self.host.bit_generator.random_raw((size + 3) // 4).view(np.uint16)
        u = bits[:size].reshape(shape).astype(np.float32)
        u += 1 - self.host.random((*shape[:-1], 1), dtype=np.float32)
        u *= high / 2**16
        return self.place.array(u)

    def normal(self, shape: tuple[int, ...]) -> Array:
        if (x := self._from_device("normal", shape, self.place.dtype)) is not None:
            return x
        return self.place.array(self.host.standard_normal(shape, dtype=np.float32))

    def bernoulli(self, p: Array) -> Array:
        return as_type_of(self.uniform(p.shape) <= p, p)

    def categorical(self, log_p: Array) -> Array:
        """Draw a column number for each row of unnormalised log-probabilities."""
        xp = self.place.xp
        return xp.argmax(log_p - xp.log(-xp.log(self.uniform(log_p.shape, 1 - 1e-7))), axis=1)

    def choice(self, p: Array, size: int) -> Array:
        """Draw `size` indices with the probabilities `p`, of shape (n,)."""
        xp, double = self.place.xp, self.place.double
        edges = xp.cumulative_sum(double.array(p))
        if (u := self._from_device("uniform", (size,), xp.float64)) is None:
            u = double.array(self.host.random(size))
        return at_most(xp.searchsorted(edges, (1 - u) * edges[-1]), p.shape[0] - 1)
