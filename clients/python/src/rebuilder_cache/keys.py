"""The name of a key's lock."""

import itertools

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

Key = str | bytes


def key_bytes(key: Key) -> bytes:
    if not isinstance(key, str | bytes):
        raise TypeError(f"a key must be str or bytes, not {type(key).__name__}")
    return key.encode() if isinstance(key, str) else key


def lock_name(key: bytes) -> bytes:
    return b"mutex:key:{%d}:%b" % (_TAGS[key_slot(key)], key)


def _tags() -> dict[int, int]:
    """For each slot, the smallest number whose digits fall in it."""
    tags: dict[int, int] = {}
    numbers = itertools.count()
    while len(tags) < REDIS_CLUSTER_HASH_SLOTS:
        number = next(numbers)
        tags.setdefault(key_slot(b"%d" % number), number)
    return tags


# Made on import: the threads of a first stampede would each make their own.
_TAGS = _tags()
