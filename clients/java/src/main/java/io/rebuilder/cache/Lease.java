package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One token: the lock that it asks for, and the load made under it. It ends with a store or a release. */
final class Lease {
    private static final Duration RETRY_PAUSE = Duration.ofMillis(500);

    private final Redis redis;
    private final Background background;
    private final Duration ttl;
    private final byte[] key;
    private final byte[] lock;
    private final String token = Locks.newToken();
    private final Thread owner = Thread.currentThread();
    private final CompletableFuture<Handover> handover = new CompletableFuture<>();
    private volatile Hold hold = Hold.NO;

    private enum Hold { NO, YES, IN_DOUBT }

    Lease(Redis redis, Background background, Duration ttl, byte[] key) {
        this.redis = redis;
        this.background = background;
        this.ttl = ttl;
        this.key = key;
        lock = Locks.of(key);
    }

    String token() {
        return token;
    }

    boolean isOfThisThread() {
        return owner == Thread.currentThread();
    }

    CompletableFuture<Handover> handover() {
        return handover;
    }

    /** Takes the lock if it is free, and returns what it holds. */
    String acquire() {
        try {
            String holder = new String(Script.ACQUIRE.<byte[]>run(redis, lock, Bytes.of(token), millis()), UTF_8);
            hold = holder.equals(token) ? Hold.YES : Hold.NO;
            return holder;
        } catch (RedisFailure e) {
            hold = e.isInDoubt() ? Hold.IN_DOUBT : Hold.NO;
            throw e;
        }
    }

    /** Renews the lock for as long as a load takes. */
    <V> @Nullable V watch(Supplier<@Nullable V> loader) {
        Future<?> watchdog = background.every(ttl.dividedBy(3), () -> ran(Script.RENEW, lock, Bytes.of(token), millis()));
        try {
            return loader.get();
        } finally {
            watchdog.cancel(false);
        }
    }

    /** Stores a value, or "not found" for null, if the lease still stands. A failure only costs a later read a load. */
    void store(byte @Nullable [] value, long ttlMillis) {
        Interrupts.despite(() -> {
            boolean ran = value == null
                    ? ran(Script.NOTFOUND, lock, key, Bytes.of(token), Bytes.of(ttlMillis))
                    : ran(Script.STORE, lock, key, Bytes.of(token), value, Bytes.of(ttlMillis));
            if (ran) {
                hold = Hold.NO;
            }
        });
        release(new Handover.Loaded(value));
    }

    /** Frees the lock if it may be ours, and wakes the reads that joined. */
    void release(Handover result) {
        Interrupts.despite(() -> {
            if (hold == Hold.IN_DOUBT || hold == Hold.YES && !ran(Script.RELEASE, lock, Bytes.of(token))) {
                releaseLater(System.nanoTime() + ttl.toNanos());
            }
        });
        hold = Hold.NO;
        handover.complete(result);
    }

    /** Keeps trying, since every reader of the key would otherwise wait for the lock to expire. */
    private void releaseLater(long expiry) {
        background.after(RETRY_PAUSE, () -> {
            if (!ran(Script.RELEASE, lock, Bytes.of(token)) && System.nanoTime() - expiry < 0) {
                releaseLater(expiry);
            }
        });
    }

    private boolean ran(Script script, byte[]... keysAndArguments) {
        try {
            script.run(redis, keysAndArguments);
            return true;
        } catch (RedisFailure e) {
            return false;
        }
    }

    private byte[] millis() {
        return Bytes.of(ttl.toMillis());
    }
}
