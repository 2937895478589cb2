"""The loader endpoint, through which the service asks the application for values."""

import base64
import hmac
import json
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import BinaryIO, TypeVar, cast

from .bypass import bypass
from .codec import Codec
from .errors import NotFound, log

V = TypeVar("V")

MAX_KEYS = 100
MAX_BODY = 1 << 20


@dataclass(frozen=True)
class RequestedKey:
    key: str  # the template's text
    columns: Mapping[str, str]  # binary ones in lower-case hex


@dataclass(frozen=True)
class Reply:
    status: HTTPStatus
    body: bytes

    @property
    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Content-Length": str(len(self.body))}
        if self.status == HTTPStatus.METHOD_NOT_ALLOWED:
            headers["Allow"] = "POST"
        if self.status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        return headers


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        self.reply = Reply(status, json.dumps({"error": reason}).encode())


class LoaderEndpoint:
    """A WSGI application. Another framework calls `handle`."""

    def __init__(self, token: str) -> None:
        if not isinstance(token, str) or not token.strip():
            raise ValueError("the loader's token is empty; use the one in rebuilder.yaml")
        self._token = token.encode()
        self._rules: dict[str, Callable[[Sequence[RequestedKey]], dict[str, str | None]]] = {}

    def register(self, rule: str, load: Callable[[RequestedKey], V | None], codec: Codec[V]) -> None:
        """`load` is called for each key. If there is no row, it returns None or raises NotFound."""
        self.register_batch(rule, one_by_one(load), codec)

    def register_batch(
        self, rule: str, load: Callable[[Sequence[RequestedKey]], Mapping[str, V | None]], codec: Codec[V]
    ) -> None:
        """`load` returns objects by key, and None for no row. The service deletes a key that is left out."""
        if rule in self._rules:
            raise ValueError(f"rule {rule!r} has a loader already")

        def text(value: V | None) -> str | None:
            return None if value is None else base64.b64encode(codec.encode(value)).decode()

        def answer(keys: Sequence[RequestedKey]) -> dict[str, str | None]:
            values = load(keys)
            return {each.key: text(values[each.key]) for each in keys if each.key in values}

        self._rules[rule] = answer

    def handle(self, method: str, authorization: str, length: str, read: Callable[[int], bytes]) -> Reply:
        """Takes the Authorization and Content-Length headers, empty if missing, and the body's `read`."""
        try:
            self._admit(method, authorization)
            rule, keys = _parse(_read_body(length, read))
            return Reply(HTTPStatus.OK, json.dumps({"values": self._load(rule, keys)}).encode())
        except _Refusal as refusal:
            return refusal.reply

    def __call__(
        self, environ: Mapping[str, object], start_response: Callable[[str, list[tuple[str, str]]], object]
    ) -> Iterable[bytes]:
        # Reading with no length would block, unless the server says that it ends the stream.
        length = environ.get("CONTENT_LENGTH") or ("" if environ.get("wsgi.input_terminated") else "0")
        reply = self.handle(
            str(environ["REQUEST_METHOD"]),
            str(environ.get("HTTP_AUTHORIZATION", "")),
            str(length),
            cast(BinaryIO, environ["wsgi.input"]).read,
        )
        start_response(f"{reply.status.value} {reply.status.phrase}", list(reply.headers.items()))
        return [reply.body]

    def _admit(self, method: str, authorization: str) -> None:
        if method != "POST":
            raise _Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "only POST is allowed")
        scheme, _, token = authorization.partition(" ")
        # WSGI gives a header's bytes as Latin-1.
        sent = token.encode("latin-1", "backslashreplace")
        if not hmac.compare_digest(sent, self._token) or scheme.lower() != "bearer":
            raise _Refusal(HTTPStatus.UNAUTHORIZED, "the bearer token is missing or wrong")

    def _load(self, rule: str, keys: Sequence[RequestedKey]) -> dict[str, str | None]:
        if rule not in self._rules:
            raise _Refusal(HTTPStatus.NOT_FOUND, "no loader is registered for that rule")
        try:
            with bypass():
                return self._rules[rule](keys)
        except Exception as error:
            # Not the error's message, which may quote a key or a row.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("the loader of rule %r raised %s\n%s", rule, type(error).__name__, frames)
            raise _Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "the loader failed") from None


def one_by_one(
    load: Callable[[RequestedKey], V | None], *no_row: type[Exception]
) -> Callable[[Sequence[RequestedKey]], Mapping[str, V | None]]:
    missing: tuple[type[Exception], ...] = (NotFound, *no_row)

    def row(key: RequestedKey) -> V | None:
        try:
            return load(key)
        except missing:
            return None

    return lambda keys: {each.key: row(each) for each in keys}


def _read_body(length: str, read: Callable[[int], bytes]) -> bytes:
    too_large = _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the body is over 1 MiB")
    if length and not (length.isdecimal() and len(length) < 20):
        raise _Refusal(HTTPStatus.BAD_REQUEST, "Content-Length is not a length")
    if length and int(length) > MAX_BODY:
        raise too_large
    wanted = int(length) if length else MAX_BODY + 1
    body = bytearray()
    while len(body) < wanted and (chunk := read(wanted - len(body))):
        body += chunk
    if len(body) > MAX_BODY:
        raise too_large
    return bytes(body)


def _parse(body: bytes) -> tuple[str, list[RequestedKey]]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        raise _Refusal(HTTPStatus.BAD_REQUEST, "the body is not JSON") from None
    match request:
        case {"version": int(1) as version, "rule": str(rule), "keys": list(keys)} if version is not True:
            if len(keys) > MAX_KEYS:
                raise _Refusal(HTTPStatus.BAD_REQUEST, f"a call may have at most {MAX_KEYS} keys")
            return rule, [_parse_key(each) for each in keys]
    raise _Refusal(HTTPStatus.BAD_REQUEST, 'the body needs "version": 1, a "rule" and a list of "keys"')


def _parse_key(member: object) -> RequestedKey:
    match member:
        case {"key": str(key), "columns": dict(columns)} if all(isinstance(c, str) for c in columns.values()):
            return RequestedKey(key, columns)
    raise _Refusal(HTTPStatus.BAD_REQUEST, 'each of "keys" needs a "key", and "columns" that are strings')
