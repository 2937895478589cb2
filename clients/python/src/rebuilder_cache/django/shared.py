"""What the backend objects of a process share. Django makes one of those for each thread."""

from collections.abc import Sequence

from ..cache import Cache
from ..client import Client
from ..codec import BytesCodec
from ..local import LocalCache
from .rules import Rule, make_rule
from .stock import Settings, StockClient

_CACHE_SETTINGS = ("jitter", "not_found_ttl", "bloom_max_lag")


class Shared:
    def __init__(self, servers: list[str], options: Settings, settings: Settings) -> None:
        self.stock = StockClient(servers, options)
        of_cache = {name: settings[name] for name in _CACHE_SETTINGS if name in settings}
        of_client = {name: value for name, value in settings.items() if name not in (*of_cache, "rules")}
        client = Client(self.stock.master, **of_client)

        def cache(bloom: str | None) -> Cache[bytes]:
            return Cache(client, BytesCodec(), bloom=bloom, **of_cache)

        self.unruled = Cache(client, BytesCodec(), **{**of_cache, "not_found_ttl": 0})
        self._rules = [make_rule(name, rule, cache) for name, rule in settings.get("rules", {}).items()]
        self._locals: dict[tuple[object, ...], LocalCache[bytes]] = {}

    def rule_of(self, key: str) -> Rule | None:
        return next((rule for rule in self._rules if rule.pattern.fullmatch(key)), None)

    def local(self, settings: Settings) -> LocalCache[bytes]:
        identity = tuple(sorted(settings.items()))
        return self._locals.get(identity) or self._locals.setdefault(
            identity, LocalCache(self.stock.master, **settings)
        )

    def clear_locals(self) -> None:
        for local in list(self._locals.values()):
            local.clear()

    def invalidate(self, keys: Sequence[str]) -> int:
        by_cache: dict[Cache[bytes], list[str]] = {}
        for key in keys:
            rule = self.rule_of(key)
            by_cache.setdefault(rule.cache if rule else self.unruled, []).append(key)
        try:
            return sum(cache.invalidate(*own) for cache, own in by_cache.items())
        finally:
            # After Redis, or a read in between would bring the old value back.
            for local in list(self._locals.values()):
                local.evict(*keys)


_known: list[tuple[object, Shared]] = []


def shared_for(servers: list[str], options: Settings, settings: Settings) -> Shared:
    """Needs no lock, which a fork could leave held: threads that race all take the first in the list."""
    identity = (servers, dict(options), dict(settings))
    if all(known != identity for known, _ in _known):
        _known.append((identity, Shared(servers, options, settings)))
    return next(shared for known, shared in _known if known == identity)
