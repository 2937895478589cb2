package io.rebuilder.cache;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.util.Assert;

/** A stock cache's key names and serialisers, over the protocol. */
final class RebuilderCache extends RedisCache {
    private final Entries entries;
    private final Executor executor;
    private final Duration maxWait;

    RebuilderCache(String name, RedisCacheWriter writer, RedisCacheConfiguration config, Entries entries,
            Executor executor, Duration maxWait) {
        super(name, writer, config);
        this.entries = entries;
        this.executor = executor;
        this.maxWait = maxWait;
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
        CompletableFuture<T> result = new CompletableFuture<>();
        return result.completeAsync(() -> {
            try {
                return get(key, () -> await(loader.get(), result));
            } catch (ValueRetrievalException e) {
                throw new CompletionException(e.getCause() instanceof ExecutionException failed ? failed.getCause() : e.getCause());
            }
        }, executor);
    }

    /** A load that its caller has given up on may still land for a while. It must not keep its lease and its thread for ever. */
    private <T> T await(Future<T> load, Future<T> result) throws InterruptedException, ExecutionException {
        while (true) {
            try {
                return load.get(maxWait.toNanos(), TimeUnit.NANOSECONDS);
            } catch (TimeoutException e) {
                if (result.isDone()) {
                    throw new InterruptedException("the caller has given up"); // The reads that joined then try for themselves.
                }
            }
        }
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
        return Bytes.ofAnyLength(serializeCacheKey(prefix + keyPattern));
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
