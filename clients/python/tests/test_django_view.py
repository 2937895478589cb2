import base64
import pickle

import pytest
from django.db import connections, transaction
from django.test import Client, override_settings
from django.urls import path
from store.models import Product
from support import lock

from rebuilder_cache.django import Loader

BODY = {"version": 1, "rule": "product", "keys": [{"key": ":1:product:7", "columns": {"id": "7"}}]}


@pytest.fixture
def caches(configure, sql):
    return configure()


def post(load, body=BODY, token="token"):
    loader = Loader("token")
    loader.register("product", load)
    urls = type("Urls", (), {"urlpatterns": [path("load", loader.as_view())]})
    with override_settings(ROOT_URLCONF=urls):
        client = Client(enforce_csrf_checks=True)
        return client.post("/load", body, "application/json", headers={"Authorization": f"Bearer {token}"})


def loaded(load):
    return base64.b64decode(post(load).json()["values"][":1:product:7"])


def test_values_are_serialised_as_the_cache_does(caches, rdb):
    rdb.set(":1:product:7", loaded(lambda key: Product.objects.get(pk=key.columns["id"])))
    assert caches["stock"].get("product:7").name == "old"
    assert loaded(lambda key: 7) == b"7"


def test_refusals(caches):
    assert post(str, token="wrong").status_code == 401
    assert post(str, b" " * (3 << 20)).status_code == 413


def test_the_view_is_outside_atomic_requests(caches):
    assert not pickle.loads(loaded(lambda key: any(each.in_atomic_block for each in connections.all())))


def test_a_snapshot_that_was_left_open_is_dropped(caches, sql):
    products = Product.objects.using("manual_repeatable")
    products.count()
    sql("UPDATE store_product SET name = 'new'")
    assert pickle.loads(loaded(lambda key: products.get().name)) == "new"


def test_a_transaction_around_the_view_is_a_failure(caches, caplog):
    with transaction.atomic(using="repeatable"):
        assert post(str).status_code == 500
    assert "OpenTransaction" in caplog.text


def test_the_function_bypasses_the_cache(caches, local_backend, rdb):
    cache = caches["default"]
    local_backend.get_or_set("product:7", lambda: "old")
    rdb.set(lock(":1:product:7"), "1w:service")

    def load(key):
        cache.set("product:7", "unleased")
        cache.set_many({"product:7": "unleased"})
        missed = [cache.get("product:7"), cache.get_many(["product:7"]), "product:7" in cache]
        found = [each.get_or_set("product:7", lambda: "new") for each in (cache, local_backend)]
        return [*missed, *found, cache.get_or_set("plain", "new")]

    assert pickle.loads(loaded(load)) == [None, {}, False, "new", "new", "new"]
    assert cache.get_many(["product:7", "plain"]) == {"product:7": "old"}


def test_does_not_exist_means_no_row(caches):
    assert post(lambda key: Product.objects.get(pk=8)).json() == {"values": {":1:product:7": None}}
