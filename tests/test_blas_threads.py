from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401
from threadpoolctl import threadpool_limits

from ipca_stream.core.compiled import _blas_libraries, one_blas_thread


def counts():
    return {library.get_num_threads() for library in _blas_libraries()}


def limited():
    with one_blas_thread:
        return counts()


def test_blas_keeps_to_one_thread_whichever_of_ours_asks():
    """Or a replay in a thread would round differently from one outside it."""
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert [limited(), pool.submit(limited).result(), counts()] == [{1}, {1}, {2}]
