package io.rebuilder.cache;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.util.Assert;

/**
 * What the caches of a process share: the breakers on Redis, the limit on direct loads, and the subscriptions.
 * Make one for each Redis. It is safe for concurrent use, and so is everything that it makes.
 */
public final class RebuilderClient implements AutoCloseable {
    private final RedisConnectionFactory factory;
    private final @Nullable String name;
    private final Background background = new Background();
    private final Redis redis;
    private final Leases leases;
    private final DirectLoads direct;
    private final Duration heartbeat;
    private final Duration maxWait;
    private final ConcurrentMap<String, Subscriber> subscribers = new ConcurrentHashMap<>();

    private RebuilderClient(Builder settings) {
        factory = settings.factory;
        name = settings.name;
        heartbeat = settings.heartbeat;
        maxWait = settings.maxWait;
        redis = new Redis(factory, new Breakers(settings.breakerFailures, settings.breakerCooldown), background);
        leases = new Leases(redis, background, settings.lockTtl, settings.maxWait);
        direct = new DirectLoads(settings.directRate, settings.directConcurrency);
    }

    /** Starts a client on the application's own connections, which must send reads to masters. */
    public static Builder builder(RedisConnectionFactory factory) {
        return new Builder(factory);
    }

    /** Starts a cache manager, whose caches have {@code defaults} unless they are given their own configuration. */
    public RebuilderCacheManager.Builder cacheManager(RedisCacheConfiguration defaults) {
        return new RebuilderCacheManager.Builder(this, defaults);
    }

    /** Reads the keys of a template, with its serialisers. A {@code ttl} of zero keeps values for ever. */
    public <V> ReadThrough<V> readThrough(RedisTemplate<? super String, V> template, Duration ttl, CacheOptions options) {
        return new ReadThrough<>(entries(options), template, ttl);
    }

    /** Makes a cache inside this process, which a rule's {@code notify} channel keeps right. */
    public <V> LocalCache<V> localCache(String channel, String rule, long maxEntries, Duration ttl) {
        Assert.hasText(channel, "the channel is empty; give the rule's notify, as in rebuilder.yaml");
        LocalEntries<V> entries = new LocalEntries<>(rule, maxEntries, ttl);
        Subscriber subscriber =
                subscribers.computeIfAbsent(channel, c -> Subscriber.start(factory, background, c, heartbeat));
        subscriber.add(entries::apply);
        return new LocalCache<>(entries, subscriber);
    }

    /** Ends the subscriptions. It leaves the connection factory open. */
    @Override
    public void close() {
        subscribers.values().forEach(Subscriber::close);
    }

    Entries entries(CacheOptions options) {
        CacheOptions.FilterRule rule = options.filter();
        if (rule == null) {
            return new Entries(redis, leases, direct, null, options);
        }
        Assert.state(name != null, "a filter needs the deployment's name; give the client name(), as in rebuilder.yaml");
        return new Entries(redis, leases, direct, new Filter(redis, name, rule, options.filterMaxLag()), options);
    }

    RedisConnectionFactory factory() {
        return factory;
    }

    Executor executor() {
        return background;
    }

    Duration maxWait() {
        return maxWait;
    }

    /** The settings of a client. */
    public static final class Builder {
        private final RedisConnectionFactory factory;
        private @Nullable String name;
        private int breakerFailures = 5;
        private Duration breakerCooldown = Duration.ofSeconds(1);
        private int directRate = 100;
        private int directConcurrency = 10;
        private Duration maxWait = Duration.ofSeconds(10);
        private Duration heartbeat = Duration.ofSeconds(1);
        private Duration lockTtl = Duration.ofSeconds(30);

        private Builder(RedisConnectionFactory factory) {
            this.factory = Objects.requireNonNull(factory, "the connection factory is null");
        }

        /** The deployment's name, as in rebuilder.yaml. Filters need it. */
        public Builder name(String deployment) {
            Assert.hasText(deployment, "the name is empty; give the deployment's, as in rebuilder.yaml");
            name = deployment;
            return this;
        }

        /** A breaker opens after this many failures in a row (5), and lets one call try after the cooldown (1 s). */
        public Builder breaker(int failures, Duration cooldown) {
            Assert.isTrue(failures > 0, "the breaker's failures must be at least 1");
            breakerFailures = failures;
            breakerCooldown = positive(cooldown, "the breaker's cooldown");
            return this;
        }

        /** Limits the loads that Redis cannot coordinate: so many a second (100), and so many at once (10). */
        public Builder directLoads(int perSecond, int atOnce) {
            Assert.isTrue(perSecond > 0 && atOnce > 0, "both limits on direct loads must be at least 1");
            directRate = perSecond;
            directConcurrency = atOnce;
            return this;
        }

        /** How long a read waits for another's load before it tries a direct one (10 s). */
        public Builder maxWait(Duration wait) {
            maxWait = positive(wait, "maxWait");
            return this;
        }

        /** How often a subscription is tested (1 s). Local caches are not used after three beats of silence. */
        public Builder heartbeat(Duration interval) {
            heartbeat = positive(interval, "the heartbeat");
            return this;
        }

        Builder lockTtl(Duration ttl) {
            lockTtl = ttl;
            return this;
        }

        /** Makes the client. It does not contact Redis. */
        public RebuilderClient build() {
            return new RebuilderClient(this);
        }

        private static Duration positive(Duration duration, String what) {
            Assert.isTrue(duration.toMillis() > 0, () -> what + " must be at least 1 ms");
            return duration;
        }
    }
}
