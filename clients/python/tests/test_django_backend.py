import asyncio
import json

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured
from store.models import Product
from support import PATIENCE, Gate, calls, eventually, lock, make_filter, never, spawn

from rebuilder_cache import Overloaded

RULE = {"pattern": r":1:product:\d+", "model": "store.Product"}


class JsonSerializer:
    dumps = staticmethod(json.dumps)
    loads = staticmethod(json.loads)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"KEY_PREFIX": "shop", "VERSION": 3},
        {"KEY_FUNCTION": lambda key, prefix, version: f"{key}/{version}"},
        {"OPTIONS": {"serializer": JsonSerializer}},
    ],
)
def test_entries_are_those_of_the_stock_backend(configure, rdb, params):
    caches = configure(**params)
    for value in [None, 7, True, "é", {"a": [1.5]}]:
        caches["stock"].set("k", value)
        theirs = {key: rdb.get(key) for key in rdb.keys()}  # noqa: SIM118
        assert caches["default"].get_or_set("k", never) == value
        assert caches["default"].delete("k") is True
        assert caches["default"].get_or_set("k", lambda value=value: value) == value
        assert {key: rdb.get(key) for key in rdb.keys()} == theirs  # noqa: SIM118


def test_timeouts_and_versions(configure, rdb):
    cache = configure(TIMEOUT=100_000)["default"]
    assert cache.get_or_set("zero", lambda: "v", 0) == "v"
    cache.get_or_set("none", lambda: "v", None, version=2)
    cache.get_or_set("default", lambda: "v")
    assert (rdb.ttl(":1:zero"), rdb.ttl(":2:none")) == (-2, -1)
    assert 89_000 < rdb.ttl(":1:default") <= 100_000


def test_only_a_callable_gets_the_lease(configure, rdb):
    cache = configure()["default"]
    assert cache.get_or_set("plain", "v") == cache.get("plain") == "v"
    assert calls(rdb, "eval") == 0
    assert cache.get_or_set("k", lambda: rdb.get(lock(":1:k"))).startswith(b"1a:")


@pytest.mark.parametrize("delete", [lambda c: c.delete("k"), lambda c: c.delete_many(iter(["j", "k"]))])
def test_a_delete_revokes_a_slow_reader(configure, rdb, delete):
    caches = configure()
    slow = Gate("old").hold(lambda load: caches["default"].get_or_set("k", load))
    assert not delete(caches["default"])
    assert slow.finish() == "old"
    assert rdb.keys() == []


def test_200_threads_make_one_load(configure, rdb):
    caches, gate = configure(REBUILDER={"max_wait": PATIENCE}), Gate("v")
    reads = [spawn(lambda: caches["default"].get_or_set("k", gate)) for _ in range(200)]
    eventually(lambda: calls(rdb, "eval") >= 200)
    gate.opened.set()
    assert [read.result(PATIENCE) for read in reads] == ["v"] * 200
    assert len(gate.calls) == 1


def test_threads_and_aliases_share_the_limit(configure, server):
    caches = configure(REBUILDER={"direct_concurrency": 1, "direct_rate": 1e9})
    server.stop()
    gate = Gate("v").hold(lambda load: caches["default"].get_or_set("k", load))
    with pytest.raises(Overloaded):
        caches["local"].get_or_set("k", never)
    assert gate.finish() == "v"
    caches["local"]._local.close()


def test_the_protocol_uses_only_the_first_server(configure, server, start_server):
    behind = start_server()
    behind.redis.set(":1:k", 1)
    cache = configure(LOCATION=[server.url, behind.url])["default"]
    assert cache.get_or_set("k", lambda: 2) == cache.get_or_set("k", never) == 2
    assert cache.get("k") == 1


def test_only_the_keys_of_a_rule_ask_its_filter(configure, rdb):
    make_filter(rdb)
    settings = {"name": "shop", "bloom_max_lag": 600, "rules": {"product": {**RULE, "bloom": True}}}
    cache = configure(REBUILDER=settings)["default"]
    with pytest.raises(Product.DoesNotExist):
        cache.get_or_set("product:8", never)
    assert cache.get_or_set("product:8:reviews", lambda: "v") == "v"
    cache.delete("product:8")
    assert cache.get_or_set("product:8", lambda: "v") == "v"


def test_no_row_is_said_as_the_callable_says_it(configure, rdb, sql):
    cache = configure(REBUILDER={"rules": {"product": RULE, "name": {"pattern": ":1:name:.*"}}})["default"]
    for load in (lambda: Product.objects.get(pk=8), never):
        with pytest.raises(Product.DoesNotExist):
            cache.get_or_set("product:8", load)
    assert cache.get_or_set("name:8", lambda: None) is cache.get_or_set("name:8", never) is None
    assert rdb.get(lock(":1:name:8")) == b"1n"
    rdb.set(lock(":1:unruled"), "1n")
    assert cache.get_or_set("unruled", lambda: "its own answer") == "its own answer"


def test_a_lazy_queryset_is_read_under_the_lease(configure, sql, rdb):
    from django.db import connection

    holders = []

    def note(execute, *arguments):
        holders.append(rdb.get(lock(":1:all")))
        return execute(*arguments)

    cache = configure()["default"]
    connection.ensure_connection()
    with connection.execute_wrapper(note):
        products = cache.get_or_set("all", Product.objects.all)
        sql("UPDATE store_product SET name = 'new'")
        assert [product.name for product in products] == ["old"]
    assert [holder[:3] for holder in holders] == [b"1a:"]


def test_aget_or_set_takes_the_lease(configure, rdb, sql):
    caches = configure()
    holder = asyncio.run(caches["default"].aget_or_set("k", lambda: rdb.get(lock(":1:k"))))
    assert holder.startswith(b"1a:")
    product = async_to_sync(caches["default"].aget_or_set)("p", lambda: Product.objects.get(pk=7))
    assert product.name == caches["stock"].get("p").name == "old"


@pytest.mark.parametrize("alias", ["default", "stock"])
def test_aget_or_set_does_not_await(configure, rdb, alias):
    async def read():
        never_done = asyncio.get_running_loop().create_future()
        await configure()[alias].aget_or_set("k", lambda: never_done)

    with pytest.raises(TypeError, match="pickle"):
        asyncio.run(read())
    assert rdb.keys() == []


@pytest.mark.parametrize("model", ["store.Prodcut", "Product"])
def test_a_mistyped_model_shows_at_the_first_miss(configure, model):
    cache = configure(REBUILDER={"rules": {"product": {**RULE, "model": model}}})["default"]
    with pytest.raises(ImproperlyConfigured, match=model):
        cache.get_or_set("product:7", never)


def test_the_local_cache_stands_before_redis(local_backend, rdb):
    from django.core.cache import cache

    local_backend.get_or_set("k", lambda: ["old"]).append("changed by a reader")
    rdb.flushall()
    assert local_backend.get_or_set("k", never) == ["old"]
    rdb.publish("evictions", '{"rule": "r", "keys": [":1:k"]}')
    eventually(lambda: local_backend.get_or_set("k", lambda: "new") == "new")
    cache.delete("k")
    assert local_backend.get_or_set("k", lambda: "newer") == "newer"


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"REBUILDER": {"max_wiat": 1}}, "max_wiat"),
        ({"REBUILDER": {"rules": {"product": {}}}}, "pattern"),
        ({"REBUILDER": {"rules": {"product": {**RULE, "blom": True}}}}, "blom"),
        ({"REBUILDER": {"rules": {"product": {**RULE, "bloom": True}}}}, "deployment's name"),
        ({"OPTIONS": {"decode_responses": True}}, "decode_responses"),
    ],
)
def test_bad_settings_name_their_cause(configure, params, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        configure(**params)["default"]


@pytest.mark.parametrize(
    "write", [lambda c: c.set("k", "new"), lambda c: c.add("k", "new"), lambda c: c.set_many({"k": "new"})]
)
def test_a_slow_reader_does_not_overwrite_a_later_write(configure, write):
    caches = configure()
    slow = Gate("old").hold(lambda load: caches["default"].get_or_set("k", load))
    write(caches["default"])
    assert slow.finish() == "old"
    assert caches["default"].get("k") == "new"


def test_a_write_leaves_a_workers_lock(configure, rdb):
    rdb.set(lock(":1:k"), "1w:token")
    configure()["default"].set("k", "new")
    assert rdb.get(lock(":1:k")) == b"1w:token"


def test_clear_empties_the_cache_in_the_process(local_backend):
    local_backend.get_or_set("k", lambda: "old")
    local_backend.clear()
    assert local_backend.get_or_set("k", lambda: "new") == "new"
