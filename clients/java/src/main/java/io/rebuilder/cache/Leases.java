package io.rebuilder.cache;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/**
 * The leases of this process, and its waits for those of others.
 *
 * <p>A load is joined by the token that Redis showed after the read began, never by key. That lease then still stood,
 * so no invalidation lies between the start of the load and the start of the read.
 */
final class Leases {
    private final Redis redis;
    private final Background background;
    private final Duration lockTtl;
    private final Duration maxWait;
    private final ConcurrentMap<String, Lease> byToken = new ConcurrentHashMap<>();
    private final ConcurrentMap<Held, CompletableFuture<Handover>> polls = new ConcurrentHashMap<>();
    private final Warning newerLock = new Warning();

    /** Another process's lease. One token may hold many keys. */
    private record Held(ByteBuffer key, String token) { }

    /** What a lock held, and what its key held just afterwards. */
    record Attempt(Lease lease, String holder, byte @Nullable [] value) {
        boolean won() {
            return value == null && holder.equals(lease.token());
        }
    }

    Leases(Redis redis, Background background, Duration lockTtl, Duration maxWait) {
        this.redis = redis;
        this.background = background;
        this.lockTtl = lockTtl;
        this.maxWait = maxWait;
    }

    /** When a read that starts now stops waiting, by {@link System#nanoTime}. */
    long deadline() {
        return System.nanoTime() + maxWait.toNanos();
    }

    /** Asks for a key's lease, which the caller must end if it won. Returns null if the lock cannot be used. */
    @Nullable Attempt attempt(byte[] key) {
        Lease lease = new Lease(redis, background, lockTtl, key);
        byToken.put(lease.token(), lease);
        lease.handover().thenRun(() -> byToken.remove(lease.token()));
        Attempt attempt = look(lease, key);
        if (attempt == null || !attempt.won()) {
            lease.release(Handover.None.RETRY);
        }
        return attempt;
    }

    private @Nullable Attempt look(Lease lease, byte[] key) {
        try {
            String holder = lease.acquire();
            byte[] value = redis.get(key); // The last holder may have only just stored.
            if (value != null || Locks.isKnown(holder)) {
                return new Attempt(lease, holder, value);
            }
            newerLock.log("a lock has a format that this client does not know, so nothing is stored; upgrade the client");
            return null;
        } catch (RedisFailure e) {
            return null;
        }
    }

    /** Gives up a lease whose value waits for a commit, well before the reads behind it would stop waiting. */
    void limit(Lease lease) {
        Future<?> expiry = background.after(maxWait.dividedBy(2), () -> lease.release(Handover.None.RETRY));
        lease.handover().thenRun(() -> expiry.cancel(false));
    }

    /** Waits for a lock's holder. For one in another process, one thread polls Redis on behalf of all. */
    Handover await(byte[] key, String holder, long deadline) {
        Lease here = byToken.get(holder);
        if (here != null) {
            return here.isOfThisThread() ? Handover.None.OWN_THREAD : join(here.handover(), deadline);
        }
        Held held = new Held(ByteBuffer.wrap(key), holder);
        CompletableFuture<Handover> poll = new CompletableFuture<>();
        CompletableFuture<Handover> running = polls.putIfAbsent(held, poll);
        if (running != null) {
            return join(running, deadline);
        }
        try {
            poll(key, holder, deadline);
            return Handover.None.RETRY;
        } finally {
            polls.remove(held);
            poll.complete(Handover.None.RETRY);
        }
    }

    private void poll(byte[] key, String holder, long deadline) {
        do {
            Interrupts.sleep(ThreadLocalRandom.current().nextLong(40, 61));
        } while (System.nanoTime() - deadline < 0 && isLoading(key, holder));
    }

    private boolean isLoading(byte[] key, String holder) {
        try {
            return Arrays.equals(redis.get(Locks.of(key)), Bytes.of(holder)) && redis.get(key) == null;
        } catch (RedisFailure e) {
            return false;
        }
    }

    private static Handover join(CompletableFuture<Handover> handover, long deadline) {
        try {
            return handover.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            throw Interrupts.cancel();
        } catch (TimeoutException | ExecutionException e) {
            return Handover.None.RETRY;
        }
    }
}
