"""Values to and from the bytes that Redis holds."""

import json
from typing import Generic, Protocol, TypeVar, cast

V = TypeVar("V")


class Codec(Protocol[V]):
    def encode(self, value: V, /) -> bytes: ...

    def decode(self, data: bytes, /) -> V: ...


class JsonCodec(Generic[V]):
    """Suits a rule with `type: json`."""

    def encode(self, value: V) -> bytes:
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()

    def decode(self, data: bytes) -> V:
        return cast(V, json.loads(data))


class TextCodec:
    """UTF-8 text. Suits a rule with `type: string`."""

    def encode(self, value: str) -> bytes:
        return value.encode()

    def decode(self, data: bytes) -> str:
        return data.decode()


class BytesCodec:
    """Leaves bytes as they are."""

    def encode(self, value: bytes) -> bytes:
        return value

    def decode(self, data: bytes) -> bytes:
        return data
