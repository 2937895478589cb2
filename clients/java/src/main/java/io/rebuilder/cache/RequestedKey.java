package io.rebuilder.cache;

import java.util.Map;
import org.springframework.util.Assert;

/**
 * A key whose value the service asks for.
 *
 * @param key the template's text, before {@code key_encoding}
 * @param columns the columns that the key was made from. A binary one is in lower-case hex
 */
public record RequestedKey(String key, Map<String, String> columns) {
    /** Copies the columns. */
    public RequestedKey {
        columns = Map.copyOf(columns);
    }

    /** Returns a column that the key must have. */
    public String column(String name) {
        String value = columns.get(name);
        Assert.notNull(value, () -> "the key has no column \"" + name + "\"; it has " + columns.keySet());
        return value;
    }
}
