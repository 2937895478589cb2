package io.rebuilder.cache;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/** A line for the log that any read may have cause for, so it is written at most once in ten minutes. */
final class Warning {
    static final Logger LOG = System.getLogger(Warning.class.getPackageName());
    private static final long PAUSE = Duration.ofMinutes(10).toNanos();

    private final AtomicLong due = new AtomicLong(System.nanoTime());

    void log(String text) {
        long now = System.nanoTime();
        long seen = due.get();
        if (now - seen >= 0 && due.compareAndSet(seen, now + PAUSE)) {
            LOG.log(Level.WARNING, text);
        }
    }
}
