"""Random numbers made on the device that uses them."""

from typing import Any

import array_api_compat
import numpy as np

from .compiled import kernels
from .functions import as_type_of, at_most, cycle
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

    def spawned(self, place: Place) -> "Random":
        """Return an independent stream in another place."""
        return Random(place, self._new_seed())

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

    def keys(self, n_rows: int) -> np.ndarray:
        """Return a key for each row, which a kernel hashes into that row's random numbers."""
        return self.host.bit_generator.random_raw(n_rows)

    def uniform(self, shape: tuple[int, int]) -> Array:
        """Draw from (0, 1]."""
        if (u := self._from_device("uniform", shape, self.place.dtype)) is not None:
            return 1 - u
        return self.place.array(self._host_uniform(shape))

    def _host_uniform(self, shape: tuple[int, int]) -> np.ndarray:
        if kernels() is None:
            return 1 - self.host.random(shape, np.float32)
        u = np.empty(shape, np.float32)
        kernels().uniform(self.host.bit_generator.random_raw(shape[0]), u)
        return u

    def normal(self, shape: tuple[int, int]) -> Array:
        if (x := self._from_device("normal", shape, self.place.dtype)) is not None:
            return x
        # Box and Muller's method vectorises, and is several times as fast as NumPy's own.
        size = shape[0] * shape[1]
        u = self._host_uniform((2, (size + 1) // 2))
        radius = np.sqrt(-2 * np.log(u[0]))
        angle = 2 * np.pi * u[1]
        u[0], u[1] = np.cos(angle), np.sin(angle)
        u *= radius
        return self.place.array(u.ravel()[:size].reshape(shape))

    def bernoulli(self, p: Array) -> Array:
        return as_type_of(self.uniform(p.shape) <= p, p)

    def categorical(self, log_p: Array) -> Array:
        """Draw a column number for each row of unnormalised log-probabilities."""
        xp = self.place.xp
        return xp.argmax(log_p - xp.log(-xp.log((1 - 1e-7) * self.uniform(log_p.shape))), axis=1)

    def choice(self, p: Array, size: int) -> Array:
        """Draw `size` indices with the probabilities `p`, of shape (n,)."""
        xp, double = self.place.xp, self.place.double
        edges = xp.cumulative_sum(double.array(p))
        if (u := self._from_device("uniform", (size,), xp.float64)) is None:
            u = double.array(self.host.random(size))
        return at_most(xp.searchsorted(edges, (1 - u) * edges[-1]), p.shape[0] - 1)

    def systematic(self, p: Array, size: int) -> Array:
        """Like `choice`, but each index comes its expected number of times, to within one."""
        xp, double = self.place.xp, self.place.double
        edges = xp.cumulative_sum(double.array(p))
        points = (double.array(double.arange(1, size + 1)) - self.host.random()) / size
        return at_most(xp.searchsorted(edges, points * edges[-1]), p.shape[0] - 1)


class SharedRandom(Random):
    """Noise that repeats after every `period` rows.

    If each row of the input has `period` chains, its result then depends on no other row.
    """

    def __init__(self, place: Place, period: int, *seed: int) -> None:
        super().__init__(place, *seed)
        self.period = period

    def keys(self, n_rows: int) -> np.ndarray:
        return np.resize(super().keys(self.period), n_rows)

    def uniform(self, shape: tuple[int, int]) -> Array:
        return cycle(super().uniform((self.period, shape[1])), shape[0])

    def normal(self, shape: tuple[int, int]) -> Array:
        return cycle(super().normal((self.period, shape[1])), shape[0])
