"""The limit on loads that no lease covers."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import Overloaded


class DirectLimit:
    """A token bucket whose burst is the number of loads that may run at once."""

    def __init__(self, rate: float, concurrency: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate = rate
        self._concurrency = concurrency
        self._clock = clock
        self._mutex = threading.Lock()
        self._running = 0
        self._allowance = float(concurrency)
        self._counted = clock()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Raises Overloaded rather than wait."""
        self._admit()
        try:
            yield
        finally:
            with self._mutex:
                self._running -= 1

    def _admit(self) -> None:
        with self._mutex:
            now = self._clock()
            self._allowance = min(self._concurrency, self._allowance + (now - self._counted) * self._rate)
            self._counted = now
            if self._running >= self._concurrency or self._allowance < 1:
                raise Overloaded("Redis cannot coordinate this load, and direct loads are at their limit")
            self._allowance -= 1
            self._running += 1
