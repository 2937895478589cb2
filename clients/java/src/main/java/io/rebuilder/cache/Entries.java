package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.core.types.Expiration;

/** The protocol for the keys of one cache, which are bytes here. */
final class Entries {
    private final Redis redis;
    private final Leases leases;
    private final DirectLoads direct;
    private final @Nullable Filter filter;
    private final CacheOptions options;
    private final Warning notStored = new Warning();

    Entries(Redis redis, Leases leases, DirectLoads direct, @Nullable Filter filter, CacheOptions options) {
        this.redis = redis;
        this.leases = leases;
        this.direct = direct;
        this.filter = filter;
        this.options = options;
    }

    /** Returns what a key holds. A positive {@code idle} becomes its TTL. */
    byte @Nullable [] peek(byte[] key, Duration idle) {
        if (Bypass.isOn()) {
            return null;
        }
        long ttl = options.draw(idle);
        return ttl == 0 ? redis.get(key) : redis.call(key, c -> c.stringCommands().getEx(key, Expiration.milliseconds(ttl)));
    }

    /** Returns a key's value, loading it if need be, or null if there is no such row. */
    <V> @Nullable V read(byte[] key, Duration idle, Codec<V> codec, Supplier<@Nullable V> loader) {
        if (Bypass.isOn()) {
            return loader.get();
        }
        byte[] hit;
        try {
            hit = peek(key, idle);
        } catch (RedisFailure e) {
            if (e.isWrongType()) {
                throw new IllegalStateException("a key of this cache does not hold a string; check the rule's type", e);
            }
            return direct.run(loader);
        }
        if (hit != null) {
            return codec.decode().apply(hit);
        }
        Miss<V> miss = new Miss<>(leases, direct, options, key, codec, loader);
        return switch (storing()) {
            case NOW -> filter != null && filter.denies(key) ? null : miss.loadOrWait();
            case AT_COMMIT -> miss.loadInTransaction();
            case NEVER -> loader.get();
        };
    }

    /** Stores a value that no lease covers. Where it may not be stored, the key's old value still has to go. */
    void put(byte[] key, byte[] value, Duration ttl) {
        if (Bypass.isOn()) {
            return;
        }
        Storing storing = storing();
        if (storing != Storing.NOW) {
            invalidate(key);
        }
        storing.settle(() -> set(key, value, options.draw(ttl)), () -> { });
    }

    /** Follows "Reading your own write", and tells whether the key had a value. */
    boolean invalidate(byte[] key) {
        return nowAndAfterTransaction(() -> {
            redis.unlink(Locks.of(key)); // first, or a load could land between the two
            boolean had = redis.unlink(key);
            addToFilter(key);
            return had;
        });
    }

    /** Removes the keys that match a pattern. A load whose lock the first scan misses has stored before the second. */
    boolean clear(byte[] pattern) {
        return nowAndAfterTransaction(() -> {
            redis.unlinkMatching(Locks.matching(pattern));
            return redis.unlinkMatching(pattern);
        });
    }

    void addToFilter(byte[] key) {
        if (filter != null) {
            filter.add(key);
        }
    }

    /** Revokes an application's load, which may be older than the value. A worker's rebuild is left to land. */
    private void set(byte[] key, byte[] value, long ttl) {
        byte[] lock = Locks.of(key);
        byte[] holder = redis.get(lock);
        if (holder != null && !new String(holder, UTF_8).startsWith(Locks.WORKER)) {
            Script.RELEASE.run(redis, lock, holder);
        }
        redis.call(key, c -> ttl == 0 ? c.stringCommands().set(key, value) : c.stringCommands().pSetEx(key, ttl, value));
    }

    private Storing storing() {
        Storing storing = Transactions.storing();
        if (storing == Storing.NEVER) {
            notStored.log("a value was not cached, since its transaction is not READ COMMITTED, is inside another,"
                    + " or its EntityManager already held entities; call the cache before the transaction begins");
        }
        return storing;
    }

    /** Until the commit, other readers still load the old row. The second time is registered first, in case Redis fails. */
    private static boolean nowAndAfterTransaction(BooleanSupplier removal) {
        Transactions.afterwards(committed -> removal.getAsBoolean());
        return removal.getAsBoolean();
    }
}
