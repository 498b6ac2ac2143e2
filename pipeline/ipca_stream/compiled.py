"""How hot loops are compiled, and how BLAS is kept repeatable."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from threadpoolctl import ThreadpoolController

F = TypeVar("F", bound=Callable[..., Any])


def _compiler(**options: object) -> Callable[[F], F]:
    def compile_(function: F) -> F:
        # Kernels allocate nothing, so they can do without reference counts (`_nrt`), which
        # would cost more than the arithmetic of a small row.
        compiled = numba.njit(
            nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options
        )(function)
        with suppress(RuntimeError):  # no folder is writable: compile at every start
            compiled.enable_caching()
        return cast(F, compiled)

    return compile_


def kernel(function: F) -> F:
    """Compiles a loop whose arithmetic happens exactly as written."""
    return _compiler(fastmath=False)(function)


def summing_kernel(function: F) -> F:
    """Compiles a loop whose sums may use SIMD lanes. Their order depends on length alone."""
    return _compiler(fastmath={"reassoc", "contract", "nsz"})(function)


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
