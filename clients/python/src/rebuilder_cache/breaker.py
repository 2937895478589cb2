"""The breaker before one Redis server."""

import threading
import time
from collections.abc import Callable

from .errors import log


class Breaker:
    """Opens after some failures in a row, and then lets one call try in each cooldown."""

    def __init__(
        self, server: str, failures: int, cooldown: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._server = server
        self._limit = failures
        self._cooldown = cooldown
        self._clock = clock
        self._mutex = threading.Lock()
        self._failures = 0
        self._next_try = 0.0

    def allows(self) -> bool:
        with self._mutex:
            if self._failures < self._limit:
                return True
            if self._clock() < self._next_try:
                return False
            self._next_try = self._clock() + self._cooldown
            return True

    def answered(self) -> None:
        with self._mutex:
            was_open = self._failures >= self._limit
            self._failures = 0
        if was_open:
            log.info("%s is back", self._server)

    def failed(self, cause: Exception) -> None:
        with self._mutex:
            self._failures += 1
            self._next_try = self._clock() + self._cooldown
            opened = self._failures == self._limit
        if opened:
            kind = type(cause).__name__
            log.warning("%s does not answer (%s); reads load directly, within the limit", self._server, kind)
