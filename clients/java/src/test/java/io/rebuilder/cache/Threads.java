package io.rebuilder.cache;

import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Runs work beside a test. */
final class Threads {
    private Threads() { }

    static <T> CompletableFuture<T> start(Supplier<T> work) {
        return CompletableFuture.supplyAsync(work, task -> new Thread(task).start());
    }

    static <T> List<CompletableFuture<T>> start(int count, Supplier<T> work) {
        return Stream.generate(() -> start(work)).limit(count).toList();
    }

    static <T> T call(Callable<T> work) {
        try {
            return work.call();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }
}
