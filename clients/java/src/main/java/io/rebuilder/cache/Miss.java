package io.rebuilder.cache;

import java.util.HashSet;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A read whose first look found no value. */
final class Miss<V> {
    // If this many holders in turn leave no value, as when Redis is full, a read tries a direct load rather than starve.
    private static final int MAX_HOLDERS = 3;

    private final Leases leases;
    private final DirectLoads direct;
    private final CacheOptions options;
    private final byte[] key;
    private final Codec<V> codec;
    private final Supplier<@Nullable V> loader;

    Miss(Leases leases, DirectLoads direct, CacheOptions options, byte[] key, Codec<V> codec, Supplier<@Nullable V> loader) {
        this.leases = leases;
        this.direct = direct;
        this.options = options;
        this.key = key;
        this.codec = codec;
        this.loader = loader;
    }

    /** Loads under the lease, or takes the result of whoever holds it. */
    @Nullable V loadOrWait() {
        long deadline = leases.deadline();
        Set<String> holders = new HashSet<>();
        while (true) {
            Leases.Attempt attempt = leases.attempt(key);
            if (attempt == null) {
                return direct.run(loader);
            }
            if (attempt.won()) {
                return load(attempt.lease(), Storing.NOW);
            }
            if (attempt.value() != null || attempt.holder().equals(Locks.NOT_FOUND)) {
                return decode(attempt.value());
            }
            if (System.nanoTime() - deadline >= 0) {
                return direct.run(loader);
            }
            holders.add(attempt.holder());
            if (holders.size() > MAX_HOLDERS && direct.tryEnter()) {
                return direct.runEntered(loader);
            }
            Handover handover = leases.await(key, attempt.holder(), deadline);
            if (handover != Handover.None.RETRY) {
                return take(handover);
            }
        }
    }

    /**
     * Loads in a READ COMMITTED transaction. It never waits, since the holder may need its row locks or its connection.
     * Nor does it believe "not found", since it may have inserted the row itself.
     */
    @Nullable V loadInTransaction() {
        Leases.Attempt attempt = leases.attempt(key);
        if (attempt == null) {
            return direct.run(loader);
        }
        if (attempt.won()) {
            return load(attempt.lease(), Storing.AT_COMMIT);
        }
        return attempt.value() == null ? loader.get() : decode(attempt.value());
    }

    private @Nullable V load(Lease lease, Storing storing) {
        try {
            V value = lease.watch(loader);
            byte[] bytes = value == null ? null : codec.encode().apply(value);
            long ttl = options.draw(value == null ? options.notFoundTtl() : codec.ttl().apply(value));
            if (storing == Storing.AT_COMMIT) {
                leases.limit(lease);
            }
            storing.settle(() -> lease.store(bytes, ttl), () -> lease.release(Handover.None.RETRY));
            return value;
        } catch (RuntimeException e) {
            // An interrupt, or a failure in a transaction, says nothing of how another read would fare.
            boolean shared = storing == Storing.NOW && !Interrupts.caused(e);
            lease.release(shared ? new Handover.Failed(e) : Handover.None.RETRY);
            throw e;
        } catch (Throwable e) { // Kotlin and Lombok throw checked exceptions from a Supplier too.
            lease.release(Handover.None.RETRY);
            throw e;
        }
    }

    private @Nullable V take(Handover handover) {
        if (handover instanceof Handover.Failed failed) {
            throw failed.cause();
        }
        return handover instanceof Handover.Loaded loaded ? decode(loaded.value()) : loader.get();
    }

    private @Nullable V decode(byte @Nullable [] value) {
        return value == null ? null : codec.decode().apply(value);
    }
}
