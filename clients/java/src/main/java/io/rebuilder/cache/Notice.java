package io.rebuilder.cache;

import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonPrimitive;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A message on a {@code notify} channel.
 *
 * @param rule the rule that it is about, or null for every rule
 */
record Notice(@Nullable String rule, boolean all, List<String> keys, List<Glob> patterns) {
    static final Notice EVERYTHING = new Notice(null, true, List.of(), List.of());

    /** A message that cannot be read may have been about anything. */
    static Notice parse(byte[] message) {
        try {
            JsonObject json = Json.parse(message);
            if (json.has("version")) {
                Json.integer(json.get("version"), "version", 1, 1);
            }
            List<String> keys = strings(json, "keys");
            List<Glob> patterns = strings(json, "patterns").stream().map(Glob::parse).toList();
            boolean all = Json.has(json, "all") && !json.get("all").equals(new JsonPrimitive(false));
            boolean namesKeys = Json.has(json, "keys") || Json.has(json, "patterns");
            return new Notice(Json.string(json.get("rule"), "rule"), all || !namesKeys, keys, patterns);
        } catch (JsonParseException e) {
            return EVERYTHING;
        }
    }

    private static List<String> strings(JsonObject json, String name) {
        return Json.optionalArray(json, name).stream().map(element -> Json.string(element, name)).toList();
    }
}
