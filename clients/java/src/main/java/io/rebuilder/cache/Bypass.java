package io.rebuilder.cache;

import java.util.function.Supplier;

/** While the service's call is answered, its thread neither reads nor fills any cache of this library. */
final class Bypass {
    private static final ThreadLocal<Boolean> ON = new ThreadLocal<>();

    private Bypass() { }

    static boolean isOn() {
        return ON.get() != null;
    }

    static <T> T during(Supplier<T> work) {
        ON.set(true);
        try {
            return work.get();
        } finally {
            ON.remove();
        }
    }
}
