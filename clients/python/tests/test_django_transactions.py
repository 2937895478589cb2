import pytest
from django.db import connection, connections, transaction
from django.db.backends.signals import connection_created
from store.models import Product
from support import lock, never, spawn

from rebuilder_cache.django import transactions


@pytest.fixture
def cache(configure, sql):
    rules = {"product": {"pattern": r":1:product:\d+", "model": "store.Product"}}
    return configure(REBUILDER={"rules": rules})["default"]


def name(cache, alias="default", pk=7):
    return cache.get_or_set(f"product:{pk}", lambda: Product.objects.using(alias).get(pk=pk).name)


def execute(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def rename(alias="default"):
    Product.objects.using(alias).update(name="dirty")


@pytest.mark.parametrize("alias", ["repeatable", "unset"])
def test_an_old_snapshot_stores_neither_a_value_nor_not_found(cache, sql, rdb, alias):
    with transaction.atomic(using=alias):
        Product.objects.using(alias).count()
        sql("REPLACE INTO store_product VALUES (7, 'new'), (8, 'new')")
        assert name(cache, alias) == "old"
        with pytest.raises(Product.DoesNotExist):
            name(cache, alias, 8)
    assert rdb.keys() == []
    assert name(cache, alias) == cache.get("product:7") == "new"


@pytest.mark.parametrize("alias", ["repeatable", "uncommitted", "sqlite"])
def test_a_transaction_on_any_alias_counts(cache, rdb, alias):
    with transaction.atomic(using=alias):
        assert name(cache) == "old"
    assert rdb.keys() == []


def test_read_committed_that_has_only_read_stores_at_once(cache, sql):
    Product.objects.create(id=1, name="committed")
    with transaction.atomic(), transaction.atomic():
        Product.objects.count()
        sql("UPDATE store_product SET name = 'new'")
        assert name(cache) == cache.get("product:7") == "new"


def call_procedure():
    with connection.cursor() as cursor:
        cursor.callproc("rename_all")


@pytest.mark.parametrize(
    "write", [rename, call_procedure, lambda: execute("/* SELECT */ UPDATE store_product SET name = 'dirty'")]
)
def test_an_uncommitted_write_is_never_stored(cache, rdb, write):
    with transaction.atomic():
        write()
        assert name(cache) == "dirty"
        assert rdb.keys() == []
        transaction.set_rollback(True)
    with transaction.atomic():
        assert name(cache) == cache.get("product:7") == "old"


def test_a_rollback_to_a_savepoint(cache, rdb):
    with transaction.atomic(), transaction.atomic():
        Product.objects.all().delete()
        with pytest.raises(Product.DoesNotExist):
            name(cache)
        transaction.set_rollback(True)
    assert rdb.keys() == []


@pytest.mark.parametrize("outer", ["default", "manual"])
def test_a_callable_that_writes_and_rolls_back(cache, rdb, outer):
    def load():
        with transaction.atomic():
            rename()
            transaction.set_rollback(True)
            return "dirty"

    with transaction.atomic(using=outer):
        assert cache.get_or_set("k", load) == "dirty"
    assert rdb.keys() == []


def test_a_transaction_reads_its_own_insert_past_not_found(cache, rdb):
    rdb.set(lock(":1:product:8"), "1n")
    with transaction.atomic():
        Product.objects.create(id=8, name="mine")
        assert name(cache, pk=8) == "mine"


def test_autocommit_off(cache, rdb):
    rename("manual")
    assert (name(cache, "manual"), rdb.keys()) == ("dirty", [])
    transaction.commit(using="manual")
    assert name(cache, "manual") == cache.get("product:7") == "dirty"
    rdb.flushall()
    assert (name(cache, "manual_repeatable"), rdb.keys()) == ("dirty", [])


def test_an_isolation_level_that_was_set_by_sql(cache, rdb):
    execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    with transaction.atomic():
        name(cache)
    assert rdb.keys() == []


@pytest.mark.parametrize("comment", ["", "/* job */ ", "-- job\n", "# job\n"])
def test_a_transaction_that_was_begun_by_sql(cache, rdb, comment):
    execute(comment + "START TRANSACTION")
    rename()
    assert (name(cache), rdb.keys()) == ("dirty", [])
    execute("ROLLBACK")
    assert name(cache) == cache.get("product:7") == "old"


def test_a_transaction_from_before_the_import_is_in_doubt(cache, rdb):
    def in_new_thread():
        with transaction.atomic():
            rename()
            dirty = name(cache)
        connections.close_all()
        return dirty

    connection_created.disconnect(transactions._connected)
    try:
        assert (spawn(in_new_thread).result(), rdb.keys()) == ("dirty", [])
    finally:
        connection_created.connect(transactions._connected)


def test_a_delete_in_a_transaction_is_repeated_after_the_commit(cache, rdb):
    with transaction.atomic():
        rename()
        cache.delete("product:7")
        rdb.set(":1:product:7", "stored by another reader")
    assert rdb.keys() == []


def test_the_local_cache_follows_the_same_rule(local_backend, sql, rdb):
    with transaction.atomic():
        rename()
        assert name(local_backend) == "dirty"
        transaction.set_rollback(True)
    with transaction.atomic(using="repeatable"):
        assert name(local_backend, "repeatable") == "old"
    sql("UPDATE store_product SET name = 'new'")
    with transaction.atomic():
        assert name(local_backend) == "new"
    rdb.flushall()
    assert local_backend.get_or_set("product:7", never) == "new"


def test_a_hit_opens_no_connection(cache):
    cache.set("product:7", "cached")
    assert name(cache) == "cached"
    assert [each.alias for each in connections.all() if each.vendor == "mysql" and each.connection] == []


def test_a_callable_that_rolls_back_to_a_savepoint_and_commits(cache, rdb):
    def load():
        with transaction.atomic(), transaction.atomic():
            rename()
            value = Product.objects.get(pk=7).name
            transaction.set_rollback(True)
        return value

    assert cache.get_or_set("product:7", load) == "dirty"
    assert rdb.keys() == []
