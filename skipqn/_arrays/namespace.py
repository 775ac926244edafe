"""Find an array's library, and move arrays between libraries and devices."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any


def namespace(x: Array) -> Any:
    """Return the array API namespace of `x`."""
    # NumPy 2 follows the standard itself, and the wrappers cost more than a small product does.
    return np if isinstance(x, np.ndarray | np.generic) else array_api_compat.array_namespace(x)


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


@dataclass(frozen=True)
class Place:
    """Where floating-point arrays live: a library, a device and a precision."""

    xp: Any = np
    device: Any = "cpu"
    dtype: Any = np.float32

    @classmethod
    def of(cls, x: Array) -> "Place":
        """Return the place of the array `x`."""
        if isinstance(x, np.ndarray):
            return cls(np, "cpu", x.dtype)
        return cls(namespace(x), array_api_compat.device(x), x.dtype)

    @classmethod
    def named(cls, device: str) -> "Place":
        """Return the place of PyTorch tensors on the device with this name."""
        try:
            import torch

            return cls.of(torch.zeros((), device=device))
        except (ImportError, RuntimeError, AssertionError) as error:
            raise ValueError(f"device={device!r} needs PyTorch and that device: {error}") from error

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
        if array_api_compat.is_array_api_obj(x) and namespace(x) is self.xp:
            return array_api_compat.to_device(x, self.device)
        # PyTorch takes neither read-only arrays nor negative strides.
        return self.xp.asarray(np.require(to_numpy(x), requirements=["C", "W"]), device=self.device)

    def array(self, x: Array) -> Array:
        """Bring `x` here, as floating-point numbers."""
        return self.xp.astype(self.move(x), self.dtype, copy=False)

    def full(self, shape: int | tuple[int, ...], value: float) -> Array:
        return self.xp.full(shape, value, dtype=self.dtype, device=self.device)

    def arange(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.dtype, device=self.device)
