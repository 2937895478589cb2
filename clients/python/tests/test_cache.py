import multiprocessing

import pytest
import redis
from support import PATIENCE, Gate, after_command, calls, connect, eventually, lock, never, raising, spawn

from rebuilder_cache import Cache, Client, JsonCodec, NotFound, Overloaded


def test_a_miss_stores_a_plain_value_and_frees_the_lock(rdb):
    cache = Cache(Client(rdb), JsonCodec())
    assert cache.get(b"\xac\xed", lambda: {"name": "é"}) == {"name": "é"}
    assert cache.get(b"\xac\xed", never) == {"name": "é"}
    assert rdb.keys() == [b"\xac\xed"]
    assert rdb.get(b"\xac\xed") == '{"name":"é"}'.encode()


def test_an_empty_value_is_a_hit(new_cache):
    new_cache().get("k", lambda: "")
    assert new_cache().get("k", never) == ""


def test_ttls_are_drawn_within_the_jitter(new_cache, rdb):
    cache = new_cache(ttl=100_000)
    for n in range(50):
        cache.get(f"k{n}", lambda: "v")
    ttls = sorted(rdb.ttl(f"k{n}") for n in range(50))
    assert 89_000 < ttls[0] < 94_000 < 96_000 < ttls[-1] <= 100_000
    cache.get("forever", lambda: "v", ttl=None)
    assert rdb.ttl("forever") == -1


def test_not_found_is_remembered_until_invalidated(new_cache, rdb):
    cache = new_cache()
    for load in (raising(NotFound()), never):
        with pytest.raises(NotFound):
            cache.get("k", load)
    assert (rdb.get(lock("k")), rdb.get("k")) == (b"1n", None)
    assert 0 < rdb.ttl(lock("k")) <= 11
    assert cache.invalidate("k") == 0
    assert cache.get("k", lambda: "new") == "new"


def test_a_revoked_load_neither_lands_nor_is_joined(new_cache, rdb):
    cache = new_cache()
    slow = Gate("old").hold(lambda load: cache.get("k", load))
    new_cache().invalidate("k")
    assert cache.get("k", lambda: "new") == "new"
    assert slow.finish() == "old"
    assert rdb.get("k") == b"new"


def test_invalidate_removes_the_lock_before_the_key(new_cache, server, rdb):
    client, sent = connect(server.port), []
    after_command(client, sent.append)
    rdb.set("k", "v")
    assert new_cache(client).invalidate("k", "other") == 1
    assert sent == [("UNLINK", lock("k"), lock("other")), ("UNLINK", b"k", b"other")]


def test_200_threads_in_two_clients_make_one_load(new_cache, server, rdb):
    caches = [new_cache(connect(server.port, max_connections=20), {"max_wait": PATIENCE}) for _ in range(2)]
    gate = Gate("v").hold(lambda load: caches[0].get("k", load))
    reads = [spawn(lambda n=n: caches[n % 2].get("k", gate)) for n in range(199)]
    eventually(lambda: calls(rdb, "eval") >= 400)
    assert [gate.finish(), *(read.result(PATIENCE) for read in reads)] == ["v"] * 200
    assert len(gate.calls) == 1


def test_a_value_stored_just_before_acquire_is_used(new_cache, server, rdb):
    client = connect(server.port)
    after_command(client, lambda command: rdb.set("k", "theirs"))
    assert new_cache(client).get("k", never) == "theirs"
    assert rdb.keys() == [b"k"]


@pytest.mark.parametrize("error", [ValueError(), KeyboardInterrupt()])
def test_a_failed_or_interrupted_load_frees_the_lock(new_cache, rdb, error):
    with pytest.raises(type(error)):
        new_cache().get("k", raising(error))
    assert rdb.keys() == []


def join(cache, gate, load, monkeypatch, **options):
    """Starts a read that has found the gate's lease in its own process."""
    leases, found = cache._client.state.get().leases, []
    running = leases.running
    monkeypatch.setattr(leases, "running", lambda token: found.append(running(token)) or found[-1])
    gate.hold(lambda held: cache.get("k", held, **options))
    read = spawn(lambda: cache.get("k", load))
    eventually(lambda: found)
    return read


def test_reads_in_one_process_share_an_error(new_cache, monkeypatch):
    gate = Gate(ValueError())
    read = join(new_cache(), gate, never, monkeypatch)
    gate.opened.set()
    assert read.exception(PATIENCE) is gate.outcome


def test_a_load_that_may_not_be_stored_is_not_shared(new_cache, rdb, monkeypatch):
    gate = Gate("dirty")
    read = join(new_cache(), gate, lambda: "clean", monkeypatch, store=lambda: not gate.calls)
    assert (gate.finish(), read.result(PATIENCE), rdb.get("k")) == ("dirty", "clean", b"clean")


def test_store_false_leaves_nothing_in_redis(new_cache, rdb):
    assert new_cache().get("k", lambda: str(rdb.keys()), store=False) == "[]"
    with pytest.raises(NotFound):
        new_cache().get("k", raising(NotFound()), store=False)
    assert rdb.keys() == []


def test_waiting_is_bounded_and_ends_in_a_direct_load(new_cache, rdb):
    rdb.set(lock("k"), "1w:someone")
    cache = new_cache(client={"max_wait": 0.1, "direct_rate": 0.001, "direct_concurrency": 1})
    assert cache.get("k", lambda: "v") == "v"
    with pytest.raises(Overloaded):
        cache.get("k", never)
    assert rdb.keys() == [lock("k")]


def test_a_read_does_not_starve_behind_holders_that_leave_no_value(new_cache, server, rdb):
    client, sent = connect(server.port), []
    after_command(client, lambda command: (sent.append(command[0]), rdb.set(lock("k"), f"1a:{len(sent)}")))
    assert new_cache(client).get("k", lambda: "v") == "v"
    assert sent.count("EVAL") == 3


def test_a_lock_of_a_newer_format_means_a_load_without_storing(new_cache, rdb, caplog):
    rdb.set(lock("secret"), "2a:future")
    assert new_cache().get("secret", lambda: "v") == "v"
    assert (rdb.get("secret"), rdb.get(lock("secret"))) == (None, b"2a:future")
    assert "upgrade" in caplog.text
    assert "secret" not in caplog.text


def renewed_load(rdb):
    rdb.pexpire(lock("k"), 10**9)
    eventually(lambda: 0 < rdb.pttl(lock("k")) <= 1500)
    return "v"


def test_the_watchdog_renews_a_lease(new_cache, rdb):
    new_cache(client={"lease_ttl": 1.5}).get("k", lambda: renewed_load(rdb))
    assert rdb.get("k") == b"v"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_a_watchdog_of_its_own(new_cache, rdb):
    cache = new_cache(client={"lease_ttl": 1.5})
    parent = Gate("v").hold(lambda load: cache.get("other", load))
    child = multiprocessing.get_context("fork").Process(
        target=cache.get, args=("k", lambda: renewed_load(rdb))
    )
    child.start()
    child.join()
    assert (child.exitcode, rdb.get("k"), parent.finish()) == (0, b"v", "v")


def test_a_key_of_another_type_is_an_error(new_cache, rdb):
    rdb.sadd("k", 1)
    with pytest.raises(TypeError, match="rule's type"):
        new_cache().get("k", never)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Client(redis.Redis(decode_responses=True)), "decode_responses"),
        (lambda: Client(redis.Sentinel([]).slave_for("main")), "replicas"),
        (lambda: Client(redis.asyncio.Redis()), "blocking"),
        (lambda: Client(redis.Redis(), direct_rate=0), "direct_rate"),
        (lambda: Cache(Client(redis.Redis()), JsonCodec(), ttl=0), "ttl"),
        (lambda: Cache(Client(redis.Redis()), JsonCodec(), jitter=1), "jitter"),
        (lambda: Cache(Client(redis.Redis()), JsonCodec(), bloom="product"), "deployment's name"),
        (lambda: Cache(Client(redis.Redis()), JsonCodec()).get(7, never), "str or bytes"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()


def test_a_load_that_reads_its_own_key_does_not_wait_for_itself(new_cache):
    cache = new_cache(client={"max_wait": 3600})
    assert spawn(lambda: cache.get("k", lambda: cache.get("k", lambda: "v"))).result(PATIENCE) == "v"
