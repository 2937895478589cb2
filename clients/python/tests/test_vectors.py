import json

import pytest
from support import ROOT

from rebuilder_cache.generations import Generation
from rebuilder_cache.keys import key_bytes, key_slot, lock_name

VECTORS = json.loads((ROOT / "clients/vectors.json").read_text(encoding="utf-8"))


def key_of(vector):
    return bytes.fromhex(vector["key_hex"]) if "key_hex" in vector else key_bytes(vector["key"])


@pytest.mark.parametrize("vector", VECTORS["locks"] + VECTORS["java_keys"])
def test_lock(vector):
    lock = bytes.fromhex(vector["lock_hex"]) if "lock_hex" in vector else vector["lock"].encode()
    assert lock_name(key_of(vector)) == lock
    assert key_slot(key_of(vector)) == key_slot(lock) == vector["slot"]


@pytest.mark.parametrize("vector", VECTORS["filter"] + VECTORS["java_keys"])
def test_filter_bits(vector):
    generation = Generation("A", vector["shards"], vector["bits"], vector["hashes"])
    assert generation.shard(key_of(vector)) == vector["shard"]
    assert generation.offsets(key_of(vector)) == vector["offsets"]
