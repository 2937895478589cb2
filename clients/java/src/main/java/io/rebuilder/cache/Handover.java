package io.rebuilder.cache;

import org.jspecify.annotations.Nullable;

/** What a read gets from waiting for the holder of a lock. */
sealed interface Handover {
    /** The holder's value, or null if it found no row. */
    record Loaded(byte @Nullable [] value) implements Handover { }

    /** What the holder's loader threw. */
    record Failed(RuntimeException cause) implements Handover { }

    /** No result. */
    enum None implements Handover {
        /** The holder has gone, so look again. */
        RETRY,
        /** The holder is this very thread, further up its stack or in a transaction that it has suspended. */
        OWN_THREAD
    }
}
