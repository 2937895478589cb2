package io.rebuilder.cache;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The body of a call to the loader. */
record LoaderRequest(String rule, List<RequestedKey> keys) {
    private static final int MAX_KEYS = 100;

    /** Throws a {@link JsonParseException} that says what is wrong. */
    static LoaderRequest parse(byte[] body) {
        JsonObject json = Json.parse(body);
        Json.integer(json.get("version"), "version", 1, 1);
        List<JsonElement> keys = Json.array(json.get("keys"), "keys");
        if (keys.size() > MAX_KEYS) {
            throw new JsonParseException("a call may have at most " + MAX_KEYS + " keys");
        }
        return new LoaderRequest(Json.string(json.get("rule"), "rule"), keys.stream().map(LoaderRequest::key).toList());
    }

    private static RequestedKey key(JsonElement element) {
        JsonObject json = Json.object(element, "each of keys");
        Map<String, String> columns = new HashMap<>();
        if (Json.has(json, "columns")) {
            Json.object(json.get("columns"), "columns").asMap()
                    .forEach((name, value) -> columns.put(name, Json.string(value, "each of columns")));
        }
        return new RequestedKey(Json.string(json.get("key"), "key"), columns);
    }
}
