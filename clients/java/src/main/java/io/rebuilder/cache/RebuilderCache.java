package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.time.Duration;
import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.util.Assert;

/** A stock cache's key names and serialisers, over the protocol. */
final class RebuilderCache extends RedisCache {
    private static final String JAVA_STRING = "\u00ac\u00ed\u0000\u0005t";

    private final Entries entries;
    private final Executor executor;

    RebuilderCache(String name, RedisCacheWriter writer, RedisCacheConfiguration config, Entries entries, Executor executor) {
        super(name, writer, config);
        this.entries = entries;
        this.executor = executor;
    }

    @Override
    @SuppressWarnings("unchecked") // As in every Cache, the caller vouches for the type.
    public <T> @Nullable T get(Object key, Callable<T> loader) {
        Codec<Object> codec = new Codec<>(
                this::serializeCacheValue, bytes -> fromStoreValue(deserializeCacheValue(bytes)), value -> ttl(key, value));
        try {
            return (T) entries.read(bytesOf(key), idle(key), codec, () -> loadCacheValue(key, loader));
        } catch (OverloadedException | CancellationException e) {
            // Spring hands the cause to the caller. Any other exception would let a CacheErrorHandler load past the limit.
            throw new ValueRetrievalException(key, loader, e);
        }
    }

    @Override
    protected @Nullable Object lookup(Object key) {
        byte[] value = entries.peek(bytesOf(key), idle(key));
        return value == null ? null : deserializeCacheValue(value);
    }

    @Override
    public CompletableFuture<ValueWrapper> retrieve(Object key) {
        return Bypass.isOn() ? CompletableFuture.completedFuture(null) : CompletableFuture.supplyAsync(() -> get(key), executor);
    }

    @Override
    public <T> CompletableFuture<T> retrieve(Object key, Supplier<CompletableFuture<T>> loader) {
        if (Bypass.isOn()) {
            return loader.get();
        }
        return CompletableFuture.supplyAsync(() -> {
            try {
                return get(key, () -> loader.get().join());
            } catch (ValueRetrievalException e) {
                throw e.getCause() instanceof CompletionException failed ? failed : new CompletionException(e.getCause());
            }
        }, executor);
    }

    @Override
    public void put(Object key, @Nullable Object value) {
        entries.put(bytesOf(key), serializeCacheValue(toStoreValue(value)), ttl(key, value));
    }

    @Override
    public void evict(Object key) {
        evictIfPresent(key);
    }

    @Override
    public boolean evictIfPresent(Object key) {
        return entries.invalidate(bytesOf(key));
    }

    @Override
    public void clear() {
        invalidate();
    }

    @Override
    public void clear(String keyPattern) {
        entries.clear(pattern(keyPattern));
    }

    @Override
    public boolean invalidate() {
        Assert.state(!createCacheKey("").isEmpty(),
                () -> "cache " + getName() + " has no key prefix, so clearing it would empty Redis; give it one");
        return entries.clear(pattern("*"));
    }

    private byte[] pattern(String keyPattern) {
        String prefix = createCacheKey("").replaceAll("[\\\\*?\\[]", "\\\\$0");
        byte[] pattern = serializeCacheKey(prefix + keyPattern);
        if (new String(pattern, ISO_8859_1).startsWith(JAVA_STRING)) {
            Arrays.fill(pattern, JAVA_STRING.length(), JAVA_STRING.length() + 2, (byte) '?'); // a key of any length
        }
        return pattern;
    }

    private byte[] bytesOf(Object key) {
        return serializeCacheKey(createCacheKey(key));
    }

    private Duration ttl(Object key, @Nullable Object value) {
        return Objects.requireNonNullElse(getCacheConfiguration().getTtlFunction().getTimeToLive(key, value), Duration.ZERO);
    }

    private Duration idle(Object key) {
        return getCacheConfiguration().isTimeToIdleEnabled() ? ttl(key, null) : Duration.ZERO;
    }
}
