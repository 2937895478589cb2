"""What the library raises, and how it reports what it does not raise."""

import functools
import logging
import math

import redis

log = logging.getLogger("rebuilder_cache")


class NotFound(Exception):
    """There is no such row. A load raises it, and so does the read."""


class Overloaded(Exception):
    """The read needed a direct load, and those are at their limit."""


class Unavailable(redis.ConnectionError):
    """Redis does not answer, or its breaker is open."""


class FormatError(Exception):
    """A filter's list is damaged, or has a newer format."""


@functools.cache
def warn_once(message: str) -> None:
    """Logs a condition that every read would otherwise repeat."""
    log.warning(message)


def require_positive(**options: float) -> None:
    for name, value in options.items():
        if not (isinstance(value, int | float) and 0 < value < math.inf):
            raise ValueError(f"{name} is {value!r}; it must be a number above 0")
