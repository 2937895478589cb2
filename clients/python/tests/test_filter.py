import json
import time

import pytest
from support import LIST, STATE, after_command, connect, make_filter, make_generation, never

from rebuilder_cache import FormatError, NotFound, bloom


@pytest.fixture
def client(server):
    return connect(server.port)


@pytest.fixture
def cache(new_cache, client, rdb):
    make_filter(rdb, "present")
    return new_cache(client, bloom="product", bloom_max_lag=600)


def test_the_filter_stops_a_key_until_it_is_invalidated(cache):
    assert cache.get("present", lambda: "v") == "v"
    with pytest.raises(NotFound):
        cache.get("new", never)
    cache.invalidate("new")
    assert cache.get("new", lambda: "v") == "v"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rdb: rdb.hdel(STATE, "watermark"),
        lambda rdb: rdb.hincrby(STATE, "watermark", -3_600_000),
        lambda rdb: rdb.hincrby(STATE, "watermark", 3_600_000),
        lambda rdb: rdb.delete(LIST),
        lambda rdb: rdb.set(LIST, '{"version": 1}'),
        lambda rdb: rdb.delete("rebuilder:shop:bloom:product:A:0"),
    ],
)
def test_a_filter_that_cannot_say_denies_nothing(cache, rdb, spoil):
    spoil(rdb)
    assert cache.get("new", lambda: "v") == "v"


@pytest.mark.parametrize(
    ("members", "cause"),
    [({"version": 2}, "upgrade"), ({"next": {"id": "B", "shards": 0, "bits": 1, "hashes": 1}}, "damaged")],
)
def test_a_list_that_cannot_be_read_denies_nothing_and_fails_an_add(cache, rdb, members, cause):
    make_filter(rdb, **members)
    assert cache.get("new", lambda: "v") == "v"
    with pytest.raises(FormatError, match=cause):
        cache.invalidate("new")
    assert rdb.get("new") is None


def test_a_late_reply_from_a_replaced_generation_is_not_believed(cache, client, rdb):
    def replace(command):
        if command[0] == "BITFIELD_RO":
            rdb.set(LIST, json.dumps({"version": 1, "current": make_generation(rdb, "B", "new")}))
            time.sleep(bloom.VIEW_TTL)

    after_command(client, replace)
    assert cache.get("new", lambda: "v") == "v"


def test_an_add_reaches_a_generation_that_is_announced_meanwhile(cache, client, rdb):
    later = {"next": make_generation(rdb, "B"), "retired": [make_generation(rdb, "C")]}
    after_command(client, lambda command: command[0] == "EVAL" and make_filter(rdb, **later))
    cache.add_to_filter("new")
    make_generation(rdb, "wanted", "new")
    shards = [rdb.get(f"rebuilder:shop:bloom:product:{name}:0") for name in ("B", "C", "wanted")]
    assert shards[0] == shards[1] == shards[2]


def test_an_add_waits_out_the_views_of_a_lost_list(cache, rdb, monkeypatch):
    pauses = []
    monkeypatch.setattr(bloom, "time", type("Time", (), {"sleep": pauses.append}))
    cache.add_to_filter("new")
    assert pauses == []
    make_filter(rdb, settling="x")
    cache.add_to_filter("new")
    rdb.delete(LIST)
    cache.add_to_filter("new")
    assert pauses == [0.2, 0.2]
