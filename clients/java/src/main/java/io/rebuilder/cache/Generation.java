package io.rebuilder.cache;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.zip.CRC32;
import org.apache.commons.codec.digest.MurmurHash3;

/** One generation of a filter, and where a key's bits are in it. */
record Generation(String id, int shards, int bits, int hashes) {
    private static final int HEADER_BITS = 64;

    static Generation parse(JsonElement element) {
        JsonObject json = Json.object(element, "a generation");
        return new Generation(
                Json.string(json.get("id"), "id"),
                Json.integer(json.get("shards"), "shards", 1, 1 << 20),
                Json.integer(json.get("bits"), "bits", 8, 8 * 8192),
                Json.integer(json.get("hashes"), "hashes", 1, 64));
    }

    long shard(byte[] key) {
        CRC32 crc = new CRC32();
        crc.update(key);
        return crc.getValue() % shards;
    }

    long[] offsets(byte[] key) {
        long[] a = MurmurHash3.hash128x64(key);
        long[] b = MurmurHash3.hash128x64(Bytes.join(key, new byte[] {1}));
        long[] offsets = new long[hashes];
        for (int i = 0; i < hashes; i++) {
            long step = i % 4 == 0 || i % 4 == 3 ? b[0] : b[1];
            offsets[i] = HEADER_BITS + Long.remainderUnsigned(a[i % 2] + i * step, bits);
        }
        return offsets;
    }
}
