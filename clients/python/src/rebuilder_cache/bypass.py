"""Keeps the loader endpoint's functions away from the caches.

The service holds a key's lease during the call, so a read through a cache would get the old value, or wait.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_active = ContextVar("rebuilder_bypass", default=False)


def bypassed() -> bool:
    return _active.get()


@contextmanager
def bypass() -> Iterator[None]:
    before = _active.set(True)
    try:
        yield
    finally:
        _active.reset(before)
