"""How hot loops are compiled, and how BLAS is kept repeatable."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

F = TypeVar("F", bound=Callable[..., Any])


# Compiled code allocates nothing, so it can do without reference counts (`_nrt`), which would
# cost more than the arithmetic of a small row.
_EXACT = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": False}
_SUMMING = _EXACT | {"fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: F) -> F:
    """Compiled code that Python calls. It is cached on disk, and releases the GIL."""
    compiled = numba.njit(nogil=True, **_EXACT)(function)
    with suppress(RuntimeError):  # no folder is writable: compile at every start
        compiled.enable_caching()
    return cast(F, compiled)


def routine(function: F) -> F:
    """Compiled as a part of the kernels that call it; plain Python anywhere else."""
    return cast(F, register_jitable(**_EXACT)(function))


def summing_routine(function: F) -> F:
    """A routine whose sums may use SIMD lanes. Their order depends on their length alone."""
    return cast(F, register_jitable(**_SUMMING)(function))


class _OneBlasThread:
    """BLAS sums in another order on more threads, and is slower on matrices this small."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._libraries: list[Any] | None = None
        self._before: list[list[int]] = []

    def __enter__(self) -> None:
        if self._libraries is None:
            self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock.acquire()
        self._before.append([library.get_num_threads() for library in self._libraries])
        for library in self._libraries:
            library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        for library, threads in zip(self._libraries or (), self._before.pop(), strict=True):
            library.set_num_threads(threads)
        self._lock.release()


one_blas_thread = _OneBlasThread()
