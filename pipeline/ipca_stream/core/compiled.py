"""How hot loops are compiled, and how BLAS is kept repeatable."""

import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching
from numba.extending import register_jitable
from threadpoolctl import OpenBLASController, ThreadpoolController

F = TypeVar("F", bound=Callable[..., Any])


# Compiled code allocates nothing, so it can do without reference counts (`_nrt`), which would
# cost more than the arithmetic of a small row.
_EXACT = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": False}
_SUMMING = _EXACT | {"fastmath": {"reassoc", "contract", "nsz"}}
# A routine that stayed a function would exist in several builds, each with its own order of sums,
# and a process that compiled them would link another one than a process that loaded them.
_INLINED = {"forceinline": True}
# Kernels take in routines and constants from these packages.
_COMPILED_FROM = ("core", "market", "model", "ticks")


@cache
def _source_digest() -> int:
    root = Path(__file__).parents[1]
    sources = (path for package in _COMPILED_FROM for path in (root / package).rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))


class _NamedFolder(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """numba would pass over a NUMBA_CACHE_DIR that is read-only, as a container's image is."""

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)


class _Folders(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_NamedFolder, *caching.CacheImpl._locator_classes)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Folders

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba watches a kernel's own file only, so an upgrade would leave stale routines in it.
        checks = "checked" if numba.config.BOUNDSCHECK else "fast"
        name = f"{self._impl.filename_base}.{_source_digest():x}.{checks}"
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, stamp)

    def load_overload(self, signature: object, context: object) -> object:
        # numba would first load its whole compiler and scipy, which is half of our start-up.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # read-only or full: it is compiled again at the next start
            self._save_overload(signature, compiled)


def kernel(function: F) -> F:
    """Compiled code that Python calls. It is cached on disk, and releases the GIL."""
    compiled = numba.njit(nogil=True, **_EXACT)(function)
    with suppress(RuntimeError):  # no folder is writable: compile at every start
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def steady_kernel(function: F) -> F:
    """A kernel that is only ever given one set of types: C-ordered arrays, in the same records.

    numba takes longer to work out the types of large records than to filter a small bar, so this
    does that for the first call only. With bounds checks on, it checks that they never change.
    """
    dispatcher: Any = kernel(function)
    if numba.config.DISABLE_JIT:
        return function
    entry: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry:
            return entry(*arguments)
        result = dispatcher(*arguments)
        (overload,) = dispatcher.overloads.values()
        entry = None if numba.config.BOUNDSCHECK else overload.entry_point
        return result

    vars(call)["dispatcher"] = dispatcher
    return cast(F, call)


def routine(function: F) -> F:
    """Compiled as a part of the kernels that call it; plain Python anywhere else."""
    return cast(F, register_jitable(**_EXACT, **_INLINED)(function))


def summing_routine(function: F) -> F:
    """A routine whose sums may use SIMD lanes. Their order depends on their length alone."""
    return cast(F, register_jitable(**_SUMMING, **_INLINED)(function))


def frozen(values: object, dtype: type) -> Any:
    """One array type whatever comes in, so that a kernel is compiled once."""
    view: Any = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    """threadpoolctl heeds only the first thread that sets OpenBLAS, until it is told to forget."""
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


class _OneBlasThread:
    """BLAS sums in another order on more threads, and is slower on matrices this small."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                counts = ((library, library.get_num_threads()) for library in _blas_libraries())
                self._before = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._before:
                    _set_threads(library, 1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._before:
                    _set_threads(library, count)


one_blas_thread = _OneBlasThread()
