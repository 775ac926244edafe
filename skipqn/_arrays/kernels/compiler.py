"""How kernels are compiled on their first call, and kept on disk for later processes."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

_OPTIONS = {
    "error_model": "numpy",
    # Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}


def kernel(function: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(Exception):  # there may be no folder to write to
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: Any) -> Any:
    """Compile a function that only kernels call. It becomes part of them."""
    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, **no_wrappers, **_OPTIONS)


@cache
def _fingerprint() -> str:
    """Return a hash of all that a kernel is made from."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class _FileNames(CompileResultCacheImpl):
    """numba watches only a kernel's own file, and would miss a change to what the kernel calls."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{_fingerprint()}", abiflags)


class _Cache(FunctionCache):
    """numba's cache, except that a full disk or a damaged file costs only a compilation."""

    _impl_class = _FileNames

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            found = super().load_overload(signature, context)
            # Two processes that save at once can leave the index pointing to the other's file.
            if found is None or found.signature.args == tuple(signature):
                return found
        with suppress(Exception):
            self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)
