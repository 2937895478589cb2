package io.rebuilder.cache;

import java.util.concurrent.CancellationException;
import org.springframework.core.NestedExceptionUtils;

/** An interrupt ends a read with a {@link CancellationException}, and stays set on its thread. */
final class Interrupts {
    private Interrupts() { }

    static CancellationException cancel() {
        Thread.currentThread().interrupt();
        return new CancellationException("interrupted while using the cache");
    }

    static void sleep(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw cancel();
        }
    }

    /** Runs a cleanup with the interrupt put aside, since Lettuce gives up at once on an interrupted thread. */
    static void despite(Runnable cleanup) {
        boolean interrupted = Thread.interrupted();
        try {
            cleanup.run();
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    static boolean caused(Throwable failure) {
        return Thread.currentThread().isInterrupted()
                || NestedExceptionUtils.getMostSpecificCause(failure) instanceof InterruptedException;
    }
}
