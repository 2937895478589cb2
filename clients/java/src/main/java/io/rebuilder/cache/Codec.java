package io.rebuilder.cache;

import java.time.Duration;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** How a cache's values are written to Redis and read back, and how long each lives. */
record Codec<V>(Function<V, byte[]> encode, Function<byte[], @Nullable V> decode, Function<V, Duration> ttl) { }
