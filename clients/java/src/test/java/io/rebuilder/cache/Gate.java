package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;

/** A loader that has read its row, and stops there until the test lets it return. */
final class Gate implements Supplier<String> {
    private final CountDownLatch entered = new CountDownLatch(1);
    private final CompletableFuture<String> result = new CompletableFuture<>();
    private final AtomicInteger loads = new AtomicInteger();

    @Override
    public String get() {
        loads.incrementAndGet();
        entered.countDown();
        return Threads.call(result::get);
    }

    /** Starts a read with this loader, and returns once that is in it. */
    CompletableFuture<String> hold(Function<Supplier<String>, String> read) {
        CompletableFuture<String> reading = Threads.start(() -> read.apply(this));
        assertThat(Threads.call(() -> entered.await(30, TimeUnit.SECONDS))).as("the loader was called").isTrue();
        return reading;
    }

    void open(String value) {
        result.complete(value);
    }

    void fail(RuntimeException failure) {
        result.completeExceptionally(failure);
    }

    int loads() {
        return loads.get();
    }
}
