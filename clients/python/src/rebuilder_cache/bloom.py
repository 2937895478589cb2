"""Asking a rule's bloom filter, and adding to it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from redis import RedisError

from .errors import FormatError, warn_once
from .generations import Generation, Generations, parse_list
from .servers import Servers

VIEW_TTL = 0.1


@dataclass(frozen=True)
class _View:
    answering: Generation | None
    read: float

    def recent(self) -> bool:
        return time.monotonic() - self.read < VIEW_TTL


class Filter:
    def __init__(self, name: str, rule: str, max_lag: float) -> None:
        self._state = f"rebuilder:{name}:rule:{rule}".encode()
        self._prefix = f"rebuilder:{name}:bloom:{rule}:"
        self._max_lag = max_lag
        self._view: _View | None = None

    def denies(self, servers: Servers, key: bytes) -> bool:
        """Reports whether the answer is `absent`. A filter that fails denies nothing."""
        try:
            return self._ask(servers, key)
        except FormatError as error:
            warn_once(str(error))
        except RedisError as error:
            warn_once(f"{self._prefix}* could not be read ({type(error).__name__}); reads pass over it")
        return False

    def add(self, servers: Servers, keys: Sequence[bytes]) -> None:
        done: set[Generation] = set()
        # The list is read again after each round, since a generation may be announced meanwhile.
        while todo := set((listed := self._read_list(servers)).all) - done:
            for generation in todo:
                for key in keys:
                    servers.script("add", [self._shard(generation, key)], *generation.offsets(key))
            done |= todo
        if not listed.settled:
            time.sleep(2 * VIEW_TTL)  # until every view of the lost list has expired

    def _ask(self, servers: Servers, key: bytes) -> bool:
        view = self._view
        if view is None or not view.recent():
            view = self._read_view(servers)
        if (generation := view.answering) is None:
            return False
        gets = [word for offset in (0, *generation.offsets(key)) for word in ("GET", "u1", str(offset))]
        complete, *bits = cast(list[int], servers.call("BITFIELD_RO", self._shard(generation, key), *gets))
        if not complete or all(bits):
            return False
        return view.recent() or self._read_view(servers).answering == generation

    def _read_view(self, servers: Servers) -> _View:
        began = time.monotonic()
        watermark = cast(bytes | None, servers.call("HGET", self._state, "watermark")) or b""
        current = self._read_list(servers).current
        # A watermark far ahead means that the clocks disagree, and its age cannot be told.
        fresh = watermark.isdigit() and abs(time.time() - int(watermark) / 1000) <= self._max_lag
        view = self._view = _View(current if fresh else None, began)
        return view

    def _read_list(self, servers: Servers) -> Generations:
        name = self._prefix + "list"
        return parse_list(name, servers.get(name.encode()))

    def _shard(self, generation: Generation, key: bytes) -> bytes:
        return f"{self._prefix}{generation.id}:{generation.shard(key)}".encode()
