"""Cache values that are computed from the store, until its observations, guidance or forecasts change."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

ValueT = TypeVar("ValueT")


@dataclass
class _Entry:
    lock: Any = field(default_factory=Lock)
    is_computed: bool = False
    value: Any = None


class DataCache:
    """A thread-safe cache of at most `max_size` values of one data version. The oldest value is evicted first."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._entries: dict[Hashable, _Entry] = {}
        self._version: Any = None
        self._lock = Lock()

    def get_value(self, version: Any, key: Hashable, compute_value: Callable[[], ValueT]) -> ValueT:
        """Return the value of `key`, from `compute_value` unless it is cached. Another `version` empties the cache.

        Threads that ask for one key at once wait for the first of them to compute it.
        """
        with self._lock:
            if version != self._version:
                self._version = version
                self._entries.clear()
            entry = self._entries.setdefault(key, _Entry())
            if len(self._entries) > self._max_size:
                del self._entries[next(iter(self._entries))]
        with entry.lock:
            if not entry.is_computed:
                entry.value = compute_value()
                entry.is_computed = True
            return entry.value
