"""Django's RedisCache, with the lease in `get_or_set`."""

from collections.abc import Callable, Iterable
from typing import Any

from asgiref.sync import sync_to_async
from django.core.cache.backends import redis
from django.core.cache.backends.base import DEFAULT_TIMEOUT
from django.core.exceptions import ImproperlyConfigured

from ..cache import Cache, Store
from ..errors import NotFound
from ..miss import RememberedNotFound
from .shared import shared_for
from .stock import Settings
from .transactions import Storable, after_commits, watch_connections


class RedisCache(redis.RedisCache):
    """Takes the stock backend's settings, and also REBUILDER and LOCAL."""

    _servers: list[str]

    def __init__(self, server: str | list[str], params: Settings) -> None:
        super().__init__(server, dict(params))
        try:
            self._shared = shared_for(self._servers, params.get("OPTIONS", {}), params.get("REBUILDER", {}))
            self._local = self._shared.local(params["LOCAL"]) if "LOCAL" in params else None
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f"CACHES: {error}") from error
        self.codec = self._cache = self._shared.stock
        watch_connections()

    def get_or_set(
        self,
        key: object,
        default: object,
        timeout: float | None = DEFAULT_TIMEOUT,
        version: int | None = None,
    ) -> Any:
        if not callable(default):  # It was computed before any lease could be taken.
            return super().get_or_set(key, default, timeout, version)
        name = self.make_and_validate_key(key, version=version)
        ttl = self.get_backend_timeout(timeout)
        if (rule := self._shared.rule_of(name)) is None:
            try:
                return self._read(self._shared.unruled, name, default, ttl)
            except RememberedNotFound:
                # No rule says how this callable reports a missing row, so it must do so itself.
                return default()
        try:
            return self._read(rule.cache, name, lambda: rule.load(default), ttl)
        except NotFound:
            return rule.no_row()

    async def aget_or_set(
        self,
        key: object,
        default: object,
        timeout: float | None = DEFAULT_TIMEOUT,
        version: int | None = None,
    ) -> Any:
        """The callable runs in the ORM's thread, and must block: an awaitable could need that very thread."""
        return await sync_to_async(self.get_or_set)(key, default, timeout, version)

    def delete(self, key: object, version: int | None = None) -> bool:
        return self._invalidate([key], version) > 0

    def delete_many(self, keys: Iterable[object], version: int | None = None) -> None:
        self._invalidate(keys, version)

    def clear(self) -> bool:  # type: ignore[override]  # The stubs leave out what the stock backend returns.
        try:
            return self._shared.stock.clear()
        finally:
            self._shared.clear_locals()

    def _invalidate(self, keys: Iterable[object], version: int | None) -> int:
        names = [self.make_and_validate_key(key, version=version) for key in keys]
        # Until the commit, another reader can store the old row again.
        after_commits(lambda: self._shared.invalidate(names))
        return self._shared.invalidate(names)

    def _read(self, cache: Cache[bytes], key: str, load: Callable[[], object], ttl: float | None) -> object:
        store: Store = False if ttl == 0 else Storable()

        def through_redis() -> bytes:
            # Serialising is part of the load, since that is when a lazy QuerySet is read.
            return cache.get(key, lambda: self.codec.encode(load()), ttl=ttl or None, store=store)

        data = self._local.get(key, through_redis, store=store) if self._local else through_redis()
        return self.codec.decode(data)
