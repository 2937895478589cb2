"""A bloom filter's list, and where a key's bits are in each generation."""

import json
import zlib
from dataclasses import dataclass

import mmh3

from .errors import FormatError

_HEADER_BITS = 64
_MAX_HASHES = 64


@dataclass(frozen=True)
class Generation:
    id: str
    shards: int
    bits: int
    hashes: int

    def shard(self, key: bytes) -> int:
        return zlib.crc32(key) % self.shards

    def offsets(self, key: bytes) -> list[int]:
        a = mmh3.hash64(key, signed=False)
        b = mmh3.hash64(key + b"\x01", signed=False)
        sums = (a[i % 2] + i * b[0 if i % 4 in (0, 3) else 1] for i in range(self.hashes))
        return [_HEADER_BITS + total % 2**64 % self.bits for total in sums]


@dataclass(frozen=True)
class Generations:
    current: Generation | None = None
    all: tuple[Generation, ...] = ()
    settled: bool = False


def parse_list(name: str, data: bytes | None) -> Generations:
    if data is None:
        return Generations()
    try:
        members = json.loads(data)
        if members["version"] != 1:
            raise FormatError(f"{name} has a format that this client does not know; upgrade the client")
        live = {place: _generation(members[place]) for place in ("current", "next") if members.get(place)}
        retired = map(_generation, members.get("retired") or ())
        return Generations(live.get("current"), (*live.values(), *retired), not members.get("settling"))
    except (ValueError, TypeError, KeyError) as error:
        raise FormatError(f"{name} is damaged; UNLINK it, and the service will build a new filter") from error


def _generation(members: dict[str, object]) -> Generation:
    match members:
        case {"id": str(name), "shards": int(shards), "bits": int(bits), "hashes": int(hashes)} if (
            min(shards, bits, hashes) > 0 and hashes <= _MAX_HASHES
        ):
            return Generation(name, shards, bits, hashes)
    raise ValueError("not a generation")
