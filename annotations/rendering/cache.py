"""Remember recent renderings, bounded by size because one text can be a thousand times another."""

import threading
from collections import OrderedDict
from collections.abc import Callable

ENTRY_OVERHEAD = 200


class SizedCache:
    """Least-recently-used results of `compute`, holding at most `capacity` characters."""

    def __init__(self, compute: Callable[[str], str], capacity: int) -> None:
        self._compute = compute
        self._capacity = capacity
        self._entries: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0

    def get(self, key: str) -> str:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        value = self._compute(key)
        with self._lock:
            if key not in self._entries and _cost(key, value) <= self._capacity:
                self._entries[key] = value
                self.size += _cost(key, value)
                while self.size > self._capacity:
                    self.size -= _cost(*self._entries.popitem(last=False))
        return value


def _cost(key: str, value: str) -> int:
    return len(key) + len(value) + ENTRY_OVERHEAD
