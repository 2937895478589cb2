package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.data.redis.connection.ClusterSlotHashUtil;
import org.springframework.data.redis.serializer.RedisSerializer;

class VectorsTest {
    static List<JsonObject> vectors(String name) throws IOException {
        JsonObject all = Json.parse(Files.readAllBytes(Path.of("../vectors.json")));
        List<JsonObject> vectors = all.getAsJsonArray(name).asList().stream().map(JsonElement::getAsJsonObject).toList();
        assertThat(vectors).isNotEmpty();
        return vectors;
    }

    @Test
    void locks() throws IOException {
        for (JsonObject vector : vectors("locks")) {
            checkLock(vector, Bytes.of(vector.get("key").getAsString()), Bytes.of(vector.get("lock").getAsString()));
        }
    }

    @Test
    void filter() throws IOException {
        for (JsonObject vector : vectors("filter")) {
            checkBits(vector, Bytes.of(vector.get("key").getAsString()));
        }
    }

    @Test
    void javaKeys() throws IOException {
        for (JsonObject vector : vectors("java_keys")) {
            byte[] key = RedisSerializer.java().serialize(vector.get("text").getAsString());
            assertThat(HexFormat.of().formatHex(key)).isEqualTo(vector.get("key_hex").getAsString());
            checkLock(vector, key, HexFormat.of().parseHex(vector.get("lock_hex").getAsString()));
            checkBits(vector, key);
        }
    }

    private static void checkLock(JsonObject vector, byte[] key, byte[] lock) {
        assertThat(ClusterSlotHashUtil.calculateSlot(key)).as("%s", vector).isEqualTo(vector.get("slot").getAsInt());
        assertThat(Locks.of(key)).as("%s", vector).isEqualTo(lock);
    }

    private static void checkBits(JsonObject vector, byte[] key) {
        vector.addProperty("id", "any");
        Generation generation = Generation.parse(vector);
        assertThat(generation.shard(key)).as("%s", vector).isEqualTo(vector.get("shard").getAsLong());
        assertThat(generation.offsets(key)).as("%s", vector).isEqualTo(new Gson().fromJson(vector.get("offsets"), long[].class));
    }
}
