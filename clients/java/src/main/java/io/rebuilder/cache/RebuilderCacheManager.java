package io.rebuilder.cache;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.Cache;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.data.redis.util.ByteUtils;
import org.springframework.util.Assert;

/**
 * A {@link RedisCacheManager} with which {@code @Cacheable(sync = true)} takes the lease. Its keys and values are those
 * of the stock manager. {@link RebuilderClient#cacheManager} makes one.
 */
public final class RebuilderCacheManager extends RedisCacheManager {
    private final RebuilderClient client;
    private final CacheOptions defaultOptions;
    private final Map<String, CacheOptions> options;

    private RebuilderCacheManager(Builder settings) {
        super(RedisCacheWriter.nonLockingRedisCacheWriter(settings.client.factory()), settings.defaults,
                Map.copyOf(settings.configurations));
        client = settings.client;
        defaultOptions = settings.defaultOptions;
        options = Map.copyOf(settings.options);
    }

    /** The serialiser of a cache's values, for a {@link LoaderEndpoint}. */
    public RedisSerializer<Object> serializer(String cacheName) {
        SerializationPair<Object> pair =
                getInitialCacheConfiguration().getOrDefault(cacheName, getDefaultCacheConfiguration()).getValueSerializationPair();
        return new RedisSerializer<>() {
            @Override
            public byte[] serialize(@Nullable Object value) {
                return ByteUtils.getBytes(pair.write(value));
            }

            @Override
            public @Nullable Object deserialize(byte @Nullable [] bytes) {
                return bytes == null ? null : pair.read(ByteBuffer.wrap(bytes));
            }
        };
    }

    @Override
    protected RedisCache createRedisCache(String name, @Nullable RedisCacheConfiguration given) {
        RedisCacheConfiguration configuration = given == null ? getDefaultCacheConfiguration() : given;
        CacheOptions own = options.getOrDefault(name, defaultOptions);
        Entries entries = client.entries(configuration.getAllowCacheNullValues() ? own : own.withNotFoundTtl(Duration.ZERO));
        return new RebuilderCache(name, getCacheWriter(), configuration, entries, client.executor(), client.maxWait());
    }

    /** These caches always follow transactions. Spring's decorator would hide a rollback to a savepoint from them. */
    @Override
    protected Cache decorateCache(Cache cache) {
        return cache;
    }

    /** The settings of a cache manager. */
    public static final class Builder {
        private final RebuilderClient client;
        private final RedisCacheConfiguration defaults;
        private final Map<String, RedisCacheConfiguration> configurations = new HashMap<>();
        private final Map<String, CacheOptions> options = new HashMap<>();
        private CacheOptions defaultOptions = CacheOptions.defaults();

        Builder(RebuilderClient client, RedisCacheConfiguration defaults) {
            this.client = client;
            this.defaults = defaults;
        }

        /** The options of the caches that have none of their own. */
        public Builder defaultOptions(CacheOptions shared) {
            Assert.isNull(shared.filter(), "a filter belongs to one rule; give it to that rule's cache, with cache()");
            defaultOptions = shared;
            return this;
        }

        /** Gives a cache its own serialisers, prefix and TTL. */
        public Builder cache(String name, RedisCacheConfiguration configuration) {
            configurations.put(name, configuration);
            return this;
        }

        /** Gives a cache its own options, such as a filter. */
        public Builder cache(String name, CacheOptions own) {
            configurations.putIfAbsent(name, defaults);
            options.put(name, own);
            return this;
        }

        /** Makes the manager. */
        public RebuilderCacheManager build() {
            RebuilderCacheManager manager = new RebuilderCacheManager(this);
            manager.initializeCaches();
            return manager;
        }
    }
}
