"""State that a forked child must not inherit."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Gives each process a value of its own, since a child gets its parent's locks but not its threads.

    It takes no lock itself, so `make` may run twice and must start nothing.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._values:
            self._values.setdefault(pid, self._make())
        return self._values[pid]
