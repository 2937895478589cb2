from contextlib import ExitStack

import pytest
import redis
from support import Gate, after_command, connect, eventually, lock, never

from rebuilder_cache import Overloaded, Unavailable
from rebuilder_cache.breaker import Breaker
from rebuilder_cache.limit import DirectLimit


def test_a_breaker_lets_one_call_try_in_each_cooldown():
    now = [0]
    breaker = Breaker("Redis", failures=2, cooldown=10, clock=lambda: now[0])
    breaker.failed(OSError())
    breaker.answered()
    breaker.failed(OSError())
    assert breaker.allows()
    breaker.failed(OSError())
    assert not breaker.allows()
    now[0] = 10
    assert [breaker.allows(), breaker.allows()] == [True, False]
    breaker.answered()
    assert breaker.allows()


def test_direct_loads_keep_to_their_rate():
    now = [0]
    limit = DirectLimit(rate=1, concurrency=2, clock=lambda: now[0])
    for now[0], allowed in [(0, 2), (1, 1), (100, 2)]:
        for _ in range(allowed):
            with limit.slot():
                pass
        with pytest.raises(Overloaded), ExitStack() as stack:
            stack.enter_context(limit.slot())


def test_while_redis_is_down_reads_load_directly_within_the_limit(new_cache, server, rdb):
    cache = new_cache(client={"direct_concurrency": 1, "direct_rate": 1e9, "breaker_cooldown": 0.05})
    server.stop()
    assert [cache.get("k", lambda: "v") for _ in range(10)] == ["v"] * 10
    gate = Gate("v").hold(lambda load: cache.get("k", load))
    with pytest.raises(Overloaded):
        cache.get("k", never)
    with pytest.raises(Unavailable):
        cache.invalidate("k")
    gate.finish()
    server.start()
    eventually(lambda: cache.get("k", lambda: "v") and rdb.get("k"))


def test_an_open_breaker_sends_nothing(new_cache, server, rdb):
    rdb.set("k", "cached")
    cache = new_cache(
        connect(server.port, socket_timeout=0.1), {"breaker_failures": 1, "breaker_cooldown": 1e6}
    )
    with server.silent():
        assert cache.get("k", lambda: "direct") == "direct"
    assert cache.get("k", lambda: "direct") == "direct"


def test_a_full_redis_gets_no_value_and_opens_no_breaker(new_cache, rdb):
    cache = new_cache(client={"breaker_failures": 1, "breaker_cooldown": 1e6})
    rdb.config_set("maxmemory", 1)
    assert cache.get("k", lambda: "v") == "v"
    assert rdb.keys() == []
    rdb.config_set("maxmemory", 0)
    cache.get("k", lambda: "v")
    assert rdb.get("k") == b"v"


def test_a_lock_whose_reply_was_lost_is_freed_later(new_cache, server, rdb):
    client, held = connect(server.port), []

    def lose_first_script(command):
        if command[0] == "EVAL" and not held:
            held.append(rdb.get(lock("k")))
            raise redis.TimeoutError

    after_command(client, lose_first_script)
    assert new_cache(client, {"lease_ttl": 3600}).get("k", lambda: "v") == "v"
    assert held[0].startswith(b"1a:")
    eventually(lambda: rdb.keys() == [])


def test_sentinel(new_cache, server, start_server, rdb):
    sentinel = start_server("--sentinel", config=f"sentinel monitor main 127.0.0.1 {server.port} 1")
    master = redis.Sentinel([("127.0.0.1", sentinel.port)]).master_for("main")
    assert new_cache(master).get("k", lambda: "v") == "v"
    assert rdb.get("k") == b"v"
