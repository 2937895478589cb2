package io.rebuilder.cache;

import java.time.Duration;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.util.Assert;

/** Reads the string values of a {@code RedisTemplate} under the lease. {@link RebuilderClient#readThrough} makes one. */
public final class ReadThrough<V> {
    private final Entries entries;
    private final RedisSerializer<String> keys;
    private final RedisSerializer<V> values;
    private final Codec<V> codec;

    ReadThrough(Entries entries, RedisTemplate<? super String, V> template, Duration ttl) {
        Assert.isTrue(!ttl.isNegative(), "the TTL is negative; use zero to keep values for ever");
        this.entries = entries;
        keys = typed(template.getKeySerializer());
        values = typed(template.getValueSerializer());
        codec = new Codec<>(values::serialize, values::deserialize, value -> ttl);
    }

    /**
     * Returns a key's value, calling the loader if it has to. Null, from either, means that there is no such row.
     *
     * @throws OverloadedException if Redis cannot serve the read, and direct loads are at their limit
     */
    public @Nullable V get(String key, Supplier<@Nullable V> loader) {
        return entries.read(keys.serialize(key), Duration.ZERO, codec, loader);
    }

    /** Call it after a write to the key's row. A read that starts later, in any process, sees that write. */
    public void invalidate(String key) {
        entries.invalidate(keys.serialize(key));
    }

    /** Call it before an insert, so that the filter does not deny the row between the commit and the invalidation. */
    public void addToFilter(String key) {
        entries.addToFilter(keys.serialize(key));
    }

    /** The serialiser of the values, for a {@link LoaderEndpoint}. */
    public RedisSerializer<V> serializer() {
        return values;
    }

    @SuppressWarnings("unchecked") // A template drops the types of its serialisers.
    private static <T> RedisSerializer<T> typed(@Nullable RedisSerializer<?> serializer) {
        Assert.notNull(serializer, "the template lacks a serialiser; set one, or call its afterPropertiesSet()");
        return (RedisSerializer<T>) serializer;
    }
}
