"""A cache inside the process, which a rule's `notify` keeps right."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from cachetools import TTLCache

from .bypass import bypassed
from .cache import Store, asker
from .errors import require_positive
from .eviction import EVERYTHING, Eviction
from .process import PerProcess
from .servers import RedisClient, check_client
from .subscriber import Subscriber

V = TypeVar("V")


@dataclass(eq=False)
class _Load:
    key: str
    overtaken: bool = False


class _Entries(Generic[V]):
    """The values, and the loads under way, which an eviction must reach too."""

    def __init__(self, max_size: int, ttl: float) -> None:
        self._mutex = threading.Lock()
        self._values: TTLCache[str, tuple[V]] = TTLCache(max_size, ttl)  # in a tuple, as V may be None
        self._loads: set[_Load] = set()

    def find(self, key: str) -> tuple[V] | None:
        with self._mutex:
            try:
                return self._values[key]
            except KeyError:
                return None

    @contextmanager
    def loading(self, key: str) -> Iterator[_Load]:
        load = _Load(key)
        with self._mutex:
            self._loads.add(load)
        try:
            yield load
        finally:
            with self._mutex:
                self._loads.remove(load)

    def keep(self, load: _Load, value: V) -> None:
        with self._mutex:
            if not load.overtaken:
                self._values[load.key] = (value,)

    def evict(self, eviction: Eviction) -> None:
        with self._mutex:
            for load in self._loads:
                load.overtaken = load.overtaken or eviction.covers(load.key)
            unlisted = eviction.everything or eviction.patterns
            for key in list(filter(eviction.covers, self._values)) if unlisted else eviction.keys:
                with suppress(KeyError):
                    del self._values[key]


class LocalCache(Generic[V]):
    """Holds up to `max_size` objects, which its readers share. Times are in seconds.

    Each process subscribes on first use, so it may be made before a fork.
    """

    def __init__(
        self,
        redis: RedisClient,
        channel: str,
        *,
        max_size: int = 10_000,
        ttl: float = 300,
        max_silence: float = 3,
    ) -> None:
        check_client(redis)
        require_positive(max_size=max_size, ttl=ttl, max_silence=max_silence)
        if not channel:
            raise ValueError("the channel is empty; use the rule's notify from rebuilder.yaml")

        def start() -> tuple[_Entries[V], Subscriber]:
            entries = _Entries[V](max_size, ttl)
            return entries, Subscriber(redis, channel, max_silence, entries.evict)

        self._state = PerProcess(start)

    def get(self, key: str, load: Callable[[], V], *, store: Store = True) -> V:
        """`key` is the template's text, and `store` is as in Cache.get. An error of `load` is not cached."""
        if not isinstance(key, str):
            raise TypeError(f"messages name keys as text, so a key must be str, not {type(key).__name__}")
        entries, subscriber = self._state.get()
        if bypassed():
            return load()
        if not subscriber.live():
            subscriber.start()
            return load()
        if found := entries.find(key):
            return found[0]
        may_store = asker(store)
        with entries.loading(key) as pending:
            # Asked again now that an eviction would reach this load: the subscription may have just ended.
            wanted = subscriber.live() and may_store()
            value = load()
            if wanted and may_store():
                entries.keep(pending, value)
        return value

    def evict(self, *keys: str) -> None:
        """Drops keys in this process, without waiting for the message."""
        self._state.get()[0].evict(Eviction(frozenset(keys)))

    def clear(self) -> None:
        """Drops every key in this process."""
        self._state.get()[0].evict(EVERYTHING)

    def wait_until_subscribed(self, timeout: float) -> bool:
        subscriber = self._state.get()[1]
        subscriber.start()
        return subscriber.wait(timeout)

    def close(self) -> None:
        """Ends the subscription. Later reads call their load every time."""
        self._state.get()[1].stop()
