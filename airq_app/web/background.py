"""Compute slow results in a background thread, so that no page waits for them."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any

CACHE_SIZE = 8


class BackgroundCache:
    """Runs one computation at a time, and keeps the futures of the CACHE_SIZE most recently requested keys."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "background")
        self._futures: dict[Hashable, Future] = {}  # least recently requested first
        self._lock = Lock()

    def request_result(self, key: Hashable, compute: Callable[[], Any]) -> Future:
        """Return the future of `key`, submitting `compute` if there is none. A failure is returned only once."""
        with self._lock:
            future = self._futures.pop(key, None) or self._executor.submit(compute)
            if not (future.done() and future.exception()):
                self._futures[key] = future
            if len(self._futures) > CACHE_SIZE:
                self._futures.pop(next(iter(self._futures))).cancel()
            return future
