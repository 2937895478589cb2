package io.rebuilder.cache;

import io.github.resilience4j.ratelimiter.RateLimiter;
import io.github.resilience4j.ratelimiter.RateLimiterConfig;
import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The limit on the loads that no lease covers. */
final class DirectLoads {
    private final RateLimiter rate;
    private final Semaphore slots;

    DirectLoads(int perSecond, int atOnce) {
        slots = new Semaphore(atOnce);
        rate = RateLimiter.of("direct loads", RateLimiterConfig.custom()
                .limitForPeriod(atOnce)
                .limitRefreshPeriod(Duration.ofSeconds(atOnce).dividedBy(perSecond))
                .timeoutDuration(Duration.ZERO)
                .build());
    }

    /** Loads, or throws {@link OverloadedException} at once. */
    <V> @Nullable V run(Supplier<@Nullable V> loader) {
        if (!tryEnter()) {
            throw new OverloadedException();
        }
        return runEntered(loader);
    }

    /** Takes a place for a load, which {@link #runEntered} must then make. */
    boolean tryEnter() {
        if (Thread.currentThread().isInterrupted()) {
            throw Interrupts.cancel();
        }
        if (!slots.tryAcquire()) {
            return false;
        }
        boolean allowed = rate.acquirePermission();
        if (!allowed) {
            slots.release();
        }
        return allowed;
    }

    <V> @Nullable V runEntered(Supplier<@Nullable V> loader) {
        try {
            return loader.get();
        } finally {
            slots.release();
        }
    }
}
