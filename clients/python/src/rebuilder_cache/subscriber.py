"""Listens to a `notify` channel, and knows whether it can have missed a message."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from redis.client import PubSub
from redis.cluster import RedisCluster

from .errors import log
from .eviction import EVERYTHING, Eviction, parse_message
from .servers import RedisClient

_RETRY_PAUSE = 0.25


class Subscriber:
    """Is live while Redis has answered a PING that was sent in the last `max_silence` seconds.

    Replies and messages keep their order, so every message from before that PING has been applied.
    """

    def __init__(
        self, redis: RedisClient, channel: str, max_silence: float, evict: Callable[[Eviction], None]
    ) -> None:
        self._redis = redis
        self._channel = channel
        self._max_silence = max_silence
        self._evict = evict
        self._live_until = 0.0
        self._subscribed = threading.Event()
        self._stopped = threading.Event()
        self._starting = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="rebuilder-subscriber", daemon=True)

    def live(self) -> bool:
        """Readers check the time themselves, since the thread may be stuck on a dead connection."""
        return time.monotonic() < self._live_until

    def start(self) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    def wait(self, timeout: float) -> bool:
        return self._subscribed.wait(timeout)

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _run(self) -> None:
        failing = False
        while not self._stopped.is_set():
            try:
                self._subscribe()
            except Exception as error:  # Whatever it is, giving up would leave the cache off for good.
                if self._live_until or not failing:
                    kind = type(error).__name__
                    log.warning("not subscribed to %r (%s); the local cache is off", self._channel, kind)
                failing = True
            self._lose()
            self._stopped.wait(_RETRY_PAUSE)

    def _subscribe(self) -> None:
        if isinstance(self._redis, RedisCluster):
            # Every node gets every message, and a random one gets past a dead master.
            pubsub: PubSub = self._redis.pubsub(node=self._redis.get_random_node())
        else:
            pubsub = self._redis.pubsub()
        with closing(pubsub):
            pubsub.subscribe(self._channel)
            while not self._stopped.is_set():
                self._round(pubsub)

    def _round(self, pubsub: PubSub) -> None:
        """Sends a PING, and reads messages until it has been answered and the next one is due."""
        sent = time.monotonic()
        pubsub.ping()
        while self._read(pubsub, sent + self._max_silence) != "pong":
            if time.monotonic() >= sent + self._max_silence:
                raise TimeoutError
        self._live_until = sent + self._max_silence
        self._subscribed.set()
        due = sent + self._max_silence / 3
        while time.monotonic() < due and not self._stopped.is_set():
            if self._read(pubsub, min(due, time.monotonic() + _RETRY_PAUSE)) == "subscribe":
                return

    def _read(self, pubsub: PubSub, deadline: float) -> str | None:
        # Waiting on the connection itself shows a closed one at once, where PubSub would keep retrying.
        connection = pubsub.connection
        if connection is None or not connection.can_read(timeout=max(0.001, deadline - time.monotonic())):
            return None
        message = pubsub.get_message(timeout=self._max_silence)
        kind = str(message["type"]) if message else None
        if message and kind == "message":
            self._evict(parse_message(message["data"]))
        elif kind == "subscribe":  # This is also the only sign that redis-py has reconnected.
            self._lose()
        return kind

    def _lose(self) -> None:
        self._live_until = 0.0
        self._subscribed.clear()
        self._evict(EVERYTHING)
