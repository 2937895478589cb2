import io
import json

import pytest
from support import lock, never, raising

from rebuilder_cache import LoaderEndpoint, NotFound, TextCodec


def request(*ids, **members):
    keys = [{"key": f"user:{n}", "columns": {"id": str(n)}, "later": 1} for n in ids]
    return json.dumps({"version": 1, "rule": "user", "keys": keys, "later": 1, **members}).encode()


def call(endpoint, body, **environ):
    stream, started = io.BytesIO(body), []
    environ = {
        "REQUEST_METHOD": "POST",
        "HTTP_AUTHORIZATION": "Bearer token",
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": stream,
        **environ,
    }
    reply = b"".join(endpoint(environ, lambda status, headers: started.append(status)))
    return int(started[0][:3]), json.loads(reply), stream.tell()


def serving(load):
    endpoint = LoaderEndpoint("token")
    endpoint.register("user", load, TextCodec())
    return endpoint


def test_one_key_at_a_time():
    def load(key):
        if key.columns["id"] == "3":
            raise NotFound
        return {"1": "Ann", "4": ""}.get(key.columns["id"])

    values = {"user:1": "QW5u", "user:2": None, "user:3": None, "user:4": ""}
    assert call(serving(load), request(1, 2, 3, 4))[:2] == (200, {"values": values})


def test_a_batch_may_leave_keys_out():
    endpoint = LoaderEndpoint("token")
    endpoint.register_batch("user", lambda keys: {"user:1": "Ann", "user:2": None, "x": "y"}, TextCodec())
    assert call(endpoint, request(*range(100)))[1] == {"values": {"user:1": "QW5u", "user:2": None}}


@pytest.mark.parametrize(
    ("status", "body", "environ"),
    [
        (405, request(1), {"REQUEST_METHOD": "GET"}),
        (401, request(1), {"HTTP_AUTHORIZATION": ""}),
        (401, request(1), {"HTTP_AUTHORIZATION": "Bearer tokén"}),
        (401, request(1), {"HTTP_AUTHORIZATION": "Basic token"}),
        (400, request(1), {"CONTENT_LENGTH": "-1"}),
        (400, b"{", {}),
        (400, b"[" * 100_000, {}),
        (400, b"[]", {}),
        (400, request(1, version=2), {}),
        (400, request(1, version=True), {}),
        (400, request(*range(101)), {}),
        (400, request(keys=[{"key": "k", "columns": {"id": 1}}]), {}),
        (404, request(1, rule="other"), {}),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_refusals(status, body, environ):
    assert call(serving(never), body, **environ)[0] == status


def test_a_large_body_is_refused_without_reading_it_all():
    endpoint, body = serving(lambda key: "v"), request(1)
    assert call(endpoint, body.ljust(1 << 20))[0] == 200
    assert call(endpoint, body.ljust((1 << 20) + 1))[::2] == (413, 0)
    chunked = {"CONTENT_LENGTH": "", "wsgi.input_terminated": True}
    assert call(endpoint, body.ljust(1 << 22), **chunked)[::2] == (413, (1 << 20) + 1)


def test_a_failure_gives_no_detail_to_the_caller_or_the_log(caplog):
    status, reply, _ = call(serving(raising(KeyError("private"))), request(1))
    assert (status, reply) == (500, {"error": "the loader failed"})
    assert "KeyError" in caplog.text
    assert "private" not in caplog.text


def test_an_empty_token_is_refused():
    with pytest.raises(ValueError, match="token is empty"):
        LoaderEndpoint("")


def test_the_function_reads_past_the_cache(new_cache, rdb):
    rdb.mset({"user:1": "old", lock("user:1"): "1w:service"})
    cache = new_cache()
    endpoint = serving(lambda key: cache.get(key.key, lambda: "Ann"))
    assert call(endpoint, request(1))[1] == {"values": {"user:1": "QW5u"}}
    assert cache.get("user:1", never) == "old"
