package io.rebuilder.cache;

import com.google.gson.JsonObject;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A filter's list of generations.
 *
 * @param settled false if the list is missing or was a moment ago, so that others may still use a view of the lost one
 */
record FilterList(@Nullable Generation current, List<Generation> all, boolean settled) {
    /** Throws {@link JsonParseException} for a list that is damaged or has a newer format. */
    static FilterList parse(byte @Nullable [] text) {
        if (text == null) {
            return new FilterList(null, List.of(), false);
        }
        JsonObject json = Json.parse(text);
        Json.integer(json.get("version"), "version", 1, 1);
        Generation current = Json.has(json, "current") ? Generation.parse(json.get("current")) : null;
        Generation next = Json.has(json, "next") ? Generation.parse(json.get("next")) : null;
        Stream<Generation> retired = Json.optionalArray(json, "retired").stream().map(Generation::parse);
        List<Generation> all = Stream.concat(Stream.of(current, next).filter(Objects::nonNull), retired).toList();
        return new FilterList(current, all, !Json.has(json, "settling"));
    }
}
