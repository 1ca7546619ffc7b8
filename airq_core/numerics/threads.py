"""Limit native thread pools. The matrices here are small, so extra threads gain nothing and spin while they wait."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread inside the block or the decorated function.

    TensorFlow's thread counts can be set only at import, which `models/keras_backend.py` does.
    """
    with _get_thread_pool_controller().limit(limits=1):
        yield


@cache
def _get_thread_pool_controller() -> ThreadpoolController:
    """Return the cached controller of the native thread pools, which include those of NumPy's and SciPy's BLAS."""
    import scipy.linalg  # noqa: F401  # SciPy bundles a second BLAS, and the controller finds only loaded libraries

    return ThreadpoolController()
