"""Leases, and the watchdog that looks after those of a process."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from redis import RedisError

from .errors import Unavailable, warn_once
from .keys import lock_name
from .servers import Argument, Servers

NOT_FOUND = b"1n"
WORKER = b"1w:"
TOKEN_PREFIXES = (b"1a:", WORKER)


class Lease:
    """One token: the try for a key's lock, and the outcome of the load that is made under it."""

    def __init__(self, servers: Servers, key: bytes, ttl: float) -> None:
        self.token = b"1a:" + secrets.token_hex(16).encode()
        self.thread = threading.get_ident()
        self.ended = threading.Event()
        self.outcome: bytes | Exception | None = None  # None leaves the reads that joined to try again
        self._servers = servers
        self._key = key
        self._lock = lock_name(key)
        self._ttl = ttl
        self._renewed = time.monotonic()
        self._held = False  # the lock may hold the token
        self._reachable = True

    def acquire(self) -> bytes:
        """Returns what the lock holds."""
        self._held = True  # even if the reply is lost
        holder = cast(bytes, self._run("acquire", [self._lock], milliseconds(self._ttl)))
        self._held = holder == self.token
        return holder

    def store(self, data: bytes, ttl_ms: int) -> None:
        self._settle("store", data, ttl_ms)

    def store_not_found(self, ttl_ms: int) -> None:
        self._settle("notfound", ttl_ms)

    def end(self) -> None:
        """Frees the lock, but leaves a server that has just been silent to the watchdog."""
        try:
            if self._held and self._reachable:
                self._release()
        finally:
            self.ended.set()

    def tend(self) -> None:
        """Renews the lease while its load runs, and afterwards repeats a release that failed."""
        if self.ended.is_set():
            self._release()
        elif self._held and time.monotonic() - self._renewed >= self._ttl / 3:
            with suppress(RedisError):
                self._run("renew", [self._lock], milliseconds(self._ttl))
                self._renewed = time.monotonic()

    def finished(self) -> bool:
        return self.ended.is_set() and (not self._held or time.monotonic() - self._renewed > self._ttl)

    def _settle(self, script: str, *args: Argument) -> None:
        try:
            self._run(script, [self._lock, self._key], *args)
            self._held = False
        except RedisError as error:
            warn_once(f"Redis did not store a load ({type(error).__name__}); reads return what they load")

    def _release(self) -> None:
        with suppress(RedisError):
            self._run("release", [self._lock])
            self._held = False

    def _run(self, script: str, keys: list[bytes], *args: Argument) -> object:
        try:
            reply = self._servers.script(script, keys, self.token, *args)
        except Unavailable:
            self._reachable = False
            raise
        self._reachable = True
        return reply


class Leases:
    """A process's leases by token. The watchdog's thread runs only while there are some."""

    def __init__(self, servers: Servers, ttl: float) -> None:
        self._servers = servers
        self._ttl = ttl
        self._mutex = threading.Lock()
        self._by_token: dict[bytes, Lease] = {}
        self._watching = False

    @contextmanager
    def open(self, key: bytes) -> Iterator[Lease]:
        lease = Lease(self._servers, key, self._ttl)
        try:
            self._add(lease)
            yield lease
        finally:
            lease.end()
            self._drop_if_finished(lease)

    def running(self, token: bytes) -> Lease | None:
        with self._mutex:
            return self._by_token.get(token)

    def _add(self, lease: Lease) -> None:
        with self._mutex:
            self._by_token[lease.token] = lease
            if not self._watching:
                threading.Thread(target=self._watch, name="rebuilder-watchdog", daemon=True).start()
                self._watching = True

    def _drop_if_finished(self, lease: Lease) -> None:
        if lease.finished():
            with self._mutex:
                self._by_token.pop(lease.token, None)

    def _watch(self) -> None:
        while True:
            time.sleep(min(0.5, self._ttl / 10))
            with self._mutex:
                leases = list(self._by_token.values())
                if not leases:
                    self._watching = False
                    return
            for lease in leases:
                try:
                    lease.tend()
                except Exception as error:  # The other leases still need this thread.
                    warn_once(f"the watchdog could not look after a lease ({type(error).__name__})")
                self._drop_if_finished(lease)


def milliseconds(seconds: float) -> int:
    """Never 0, which the scripts take for "no TTL"."""
    return max(1, round(seconds * 1000))
