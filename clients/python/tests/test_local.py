import multiprocessing

import pytest
import redis
from support import PATIENCE, Gate, connect, eventually, never

from rebuilder_cache import LocalCache
from rebuilder_cache.eviction import EVERYTHING, Glob, parse_message


@pytest.fixture
def new_local(server):
    made = []

    def new(client=None, **options):
        made.append(LocalCache(client or connect(server.port), "evictions", **options))
        assert made[-1].wait_until_subscribed(PATIENCE)
        return made[-1]

    yield new
    for local in made:
        local.close()


def caches(local, key="probe"):
    return local.get(key, object) is local.get(key, object)


def deliver(local, rdb, message):
    """Messages keep their order, so the first has been applied once a second has."""
    marker = local.get("marker", object)
    rdb.publish("evictions", message)
    rdb.publish("evictions", '{"keys": ["marker"]}')
    eventually(lambda: local.get("marker", object) is not marker)


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("list:7:*", ["list:7:", "list:7:a\nb"], ["list:70:a", "xlist:7:"]),
        ("a*b*b", ["abb", "a1b2b3b"], ["ab", "abbc"]),
        ("ab*ba", ["abba"], ["aba"]),
        ("a?[b].", ["a?[b]."], ["axb.", "a?[b].x"]),
        (r"a\*\\*", ["a*\\", "a*\\x"], ["ax\\", "a*"]),
    ],
)
def test_globs(pattern, matching, other):
    assert [key for key in matching + other if Glob(pattern).matches(key)] == matching


@pytest.mark.parametrize(
    "message",
    [
        b'{"rule": "r", "all": true}',
        b'{"version": 2, "keys": []}',
        b'{"version": true, "keys": []}',
        b'{"rule": "r"}',
        b'{"keys": "k"}',
        b'{"keys": [7]}',
        rb'{"patterns": ["a\\"]}',
        b"[]",
        b"\xff",
    ],
)
def test_messages_that_empty_the_cache(message):
    assert parse_message(message) is EVERYTHING


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_message_drops_its_keys_and_no_others(new_local, server, rdb, protocol):
    local = new_local(connect(server.port, protocol=protocol))
    keys = ["user:7", "list:7:a", "list:8:a"]
    for key in keys:
        local.get(key, lambda: None)
    deliver(local, rdb, '{"version": 1, "rule": "r", "keys": ["user:7"], "patterns": ["list:7:*"], "x": 1}')
    assert [local.get(key, lambda: "new") for key in keys] == ["new", "new", None]


@pytest.mark.parametrize("message", ['{"keys": ["k"]}', '{"patterns": ["k*"]}', '{"all": true}'])
def test_a_load_that_a_message_overtook_is_discarded(new_local, rdb, message):
    local = new_local()
    slow = Gate("old").hold(lambda load: local.get("k", load))
    deliver(local, rdb, message)
    assert slow.finish() == "old"
    assert local.get("k", lambda: "new") == "new"


def test_the_least_recently_used_entry_makes_room(new_local):
    local = new_local(max_size=2)
    for key in "abac":
        local.get(key, lambda: "old")
    assert [local.get("a", never), local.get("b", lambda: "new")] == ["old", "new"]


@pytest.mark.parametrize("hidden", [False, True])
def test_a_reconnection_empties_the_cache(new_local, server, rdb, hidden):
    client = connect(server.port, retry=redis.retry.Retry(redis.backoff.NoBackoff(), 5))
    pubsub = client.pubsub()
    client.pubsub = lambda: pubsub
    local = new_local(client)
    local.get("k", lambda: "old")
    if hidden:
        ping = pubsub.ping
        pubsub.ping = lambda: (setattr(pubsub, "ping", ping), pubsub.connection.disconnect(), ping())
    else:
        rdb.client_kill_filter(_type="pubsub")
    eventually(lambda: local.get("k", lambda: "new") == "new")
    eventually(lambda: caches(local))
    assert local.get("k", lambda: "new") == "new"


def test_nothing_is_cached_while_redis_is_down(new_local, server):
    local = new_local(max_silence=3600)
    assert caches(local)
    server.stop()
    eventually(lambda: not caches(local))
    slow = Gate("old").hold(lambda load: local.get("k", load))
    server.start()
    eventually(lambda: caches(local))
    slow.finish()
    assert local.get("k", lambda: "new") == "new"


def test_a_silent_connection_turns_the_cache_off(new_local, server):
    local = new_local(max_silence=0.5)
    eventually(lambda: caches(local))
    with server.silent():
        eventually(lambda: not caches(local))
    eventually(lambda: caches(local))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_empty_and_subscribes_itself(new_local, rdb):
    local = new_local()
    local.get("k", lambda: "parent")

    def in_child():
        assert local.wait_until_subscribed(PATIENCE)
        assert local.get("k", lambda: "child") == "child"
        assert rdb.pubsub_numsub("evictions") == [(b"evictions", 2)]

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert (child.exitcode, local.get("k", never)) == (0, "parent")
