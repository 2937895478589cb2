"""A read that did not find its key: it takes the lease and loads, or waits for whoever has."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from redis import RedisError

from .client import State
from .errors import NotFound, Overloaded, warn_once
from .lease import NOT_FOUND, TOKEN_PREFIXES, Lease

# After this many holders that left no value, as on a full Redis, a read tries a direct load
# rather than starve behind others that are quicker to the lock.
_MAX_HOLDERS = 3


class Uncoordinated(Exception):
    """Redis cannot coordinate the load."""


class RememberedNotFound(NotFound):
    """Redis says that there is no row, and the read's own load was not called."""


@dataclass(frozen=True)
class _Taken:
    token: bytes


@dataclass(frozen=True)
class Miss:
    state: State
    key: bytes
    load: Callable[[], bytes]
    may_store: Callable[[], bool]
    ttl_ms: int
    not_found_ttl_ms: int

    def settle(self, max_wait: float) -> bytes:
        deadline = time.monotonic() + max_wait
        holders: set[bytes] = set()
        while isinstance(result := self._try(), _Taken):
            if (shared := self._wait(result.token, deadline)) is not None:
                return shared
            if time.monotonic() >= deadline:
                raise Uncoordinated
            holders.add(result.token)
            if len(holders) >= _MAX_HOLDERS:
                with suppress(Overloaded), self.state.direct.slot():
                    return self.load()
        return result

    def _try(self) -> bytes | _Taken:
        with self.state.leases.open(self.key) as lease:
            try:
                holder = lease.acquire()
                data = self.state.servers.get(self.key)  # The last holder may have only just stored.
            except RedisError as error:
                warn_once(f"Redis gave no lease ({type(error).__name__}); such reads load directly")
                raise Uncoordinated from error
            if data is not None:
                return data
            if holder == lease.token:
                return self._load_under(lease)
        if holder == NOT_FOUND:
            raise RememberedNotFound
        if not holder.startswith(TOKEN_PREFIXES):
            warn_once("a lock has a format that this client does not know; upgrade the client")
            raise Uncoordinated
        return _Taken(holder)

    def _load_under(self, lease: Lease) -> bytes:
        """What may not be stored is not shared with other reads either."""
        try:
            data = self.load()
        except Exception as error:
            if self.may_store():
                lease.outcome = error
                if isinstance(error, NotFound):
                    lease.store_not_found(self.not_found_ttl_ms)
            raise
        if self.may_store():
            lease.outcome = data
            lease.store(data, self.ttl_ms)
        return data

    def _wait(self, token: bytes, deadline: float) -> bytes | None:
        """Joins a load in this process, or pauses for one elsewhere.

        A load is joined by the token that Redis showed to this read, never by key. Its lease then
        still stood, so no invalidation lies between the start of that load and the start of this read.
        """
        lease = self.state.leases.running(token)
        if lease is not None and lease.thread == threading.get_ident() and not lease.ended.is_set():
            return self.load()  # The holder is further up this very stack.
        if lease is not None and lease.ended.wait(deadline - time.monotonic()):
            if isinstance(lease.outcome, NotFound):
                raise RememberedNotFound
            if isinstance(lease.outcome, Exception):
                raise lease.outcome
            if lease.outcome is not None:
                return lease.outcome
        time.sleep(random.uniform(0.04, 0.06))
        return None
