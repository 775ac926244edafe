"""Find an array's library, and move arrays between libraries and devices."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any
NUMPY_TYPES = np.ndarray, np.generic
_NAMESPACES: dict[type, Any] = {}
_HOST_PLACES: dict[np.dtype, "Place"] = {}


def namespace(x: Array) -> Any:
    """Return the array API namespace of `x`."""
    # NumPy 2 follows the standard itself, and the wrappers cost more than a small product does.
    if (kind := type(x)) not in _NAMESPACES:
        is_numpy = isinstance(x, NUMPY_TYPES)
        _NAMESPACES[kind] = np if is_numpy else array_api_compat.array_namespace(x)
    return _NAMESPACES[kind]


def to_numpy(x: Array) -> np.ndarray:
    """Return `x` as a NumPy array on the host."""
    if isinstance(x, np.ndarray):
        return np.asarray(x)
    if array_api_compat.is_torch_array(x):
        return x.detach().cpu().numpy()
    if array_api_compat.is_cupy_array(x):
        return x.get()
    if isinstance(x, np.generic) or not hasattr(x, "to_device"):
        return np.asarray(x)
    return np.from_dlpack(x.to_device(namespace(x).__array_namespace_info__().default_device()))


class DeviceMissing(ValueError):
    """This machine lacks a device, as opposed to having one that fails."""


@dataclass(frozen=True)
class Place:
    """Where floating-point arrays live: a library, a device and a precision."""

    xp: Any = np
    device: Any = "cpu"
    dtype: Any = np.float32

    @classmethod
    def of(cls, x: Array) -> "Place":
        """Return the place of the array `x`."""
        if not isinstance(x, NUMPY_TYPES):
            return cls(namespace(x), array_api_compat.device(x), x.dtype)
        if x.dtype not in _HOST_PLACES:
            _HOST_PLACES[x.dtype] = cls(np, "cpu", x.dtype)
        return _HOST_PLACES[x.dtype]

    @classmethod
    def named(cls, device: str) -> "Place":
        """Return the place of PyTorch tensors on the device with this name."""
        try:
            import torch

            kind, index = (parsed := torch.device(device)).type, parsed.index or 0
        except (ImportError, RuntimeError) as error:
            raise DeviceMissing(
                f"device={device!r} needs PyTorch and that device: {error}"
            ) from error
        if kind not in ("cpu", "cuda"):  # Apple's "mps", for one, has no float64
            raise ValueError(f"device must be 'cpu' or a CUDA device. Got {device!r}.")
        if kind == "cuda" and index >= torch.cuda.device_count():
            raise DeviceMissing(f"device={device!r} needs PyTorch and that device.")
        return cls.of(torch.zeros((), device=device))

    @property
    def single(self) -> "Place":
        return Place(self.xp, self.device, self.xp.float32)

    @property
    def double(self) -> "Place":
        return Place(self.xp, self.device, self.xp.float64)

    @property
    def is_accelerator(self) -> bool:
        return "cuda" in str(self.device).lower()

    def move(self, x: Array) -> Array:
        """Bring `x` here, keeping its type."""
        if self.xp is np:
            return to_numpy(x)
        if array_api_compat.is_torch_array(x):
            x = x.detach()
        if array_api_compat.is_array_api_obj(x) and namespace(x) is self.xp:
            return array_api_compat.to_device(x, self.device)
        # PyTorch takes neither read-only arrays nor negative strides.
        return self.xp.asarray(np.require(to_numpy(x), requirements=["C", "W"]), device=self.device)

    def array(self, x: Array) -> Array:
        """Bring `x` here, as floating-point numbers."""
        if self.xp is np and isinstance(x, NUMPY_TYPES):
            return np.asarray(x, self.dtype)
        return self.xp.astype(self.move(x), self.dtype, copy=False)

    def full(self, shape: int | tuple[int, ...], value: float) -> Array:
        return self.xp.full(shape, value, dtype=self.dtype, device=self.device)

    def arange(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.dtype, device=self.device)


class Constant:
    """A NumPy array that is sent to each device only once."""

    def __init__(self, host: np.ndarray) -> None:
        self.host = host
        self._copies: dict[tuple, Array] = {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Constant, (self.host,)

    def numbers(self, place: Place) -> Array:
        """Return the array in this place, with its precision."""
        key = place.xp, str(place.device), place.dtype
        if key not in self._copies:
            self._copies[key] = place.array(self.host)
        return self._copies[key]

    def indices(self, place: Place) -> Array:
        """Return the array in this place, with its own type."""
        key = place.xp, str(place.device), None
        if key not in self._copies:
            self._copies[key] = place.move(self.host)
        return self._copies[key]

    def take(self, x: Array, axis: int = 1) -> Array:
        """Return the entries of `x` at these indices."""
        if isinstance(x, np.ndarray):
            return x.take(self.host, axis)
        return namespace(x).take(x, self.indices(Place.of(x)), axis=axis)
