package io.rebuilder.cache;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/** Keeps a subscription to a {@code notify} channel, and replaces it when it fails or falls silent. */
final class Subscriber {
    private final List<Consumer<Notice>> caches = new CopyOnWriteArrayList<>();
    private final CountDownLatch closed = new CountDownLatch(1);
    private final Warning lost = new Warning();
    private volatile @Nullable Listener listener;

    private Subscriber() { }

    static Subscriber start(RedisConnectionFactory factory, Executor executor, String channel, Duration heartbeat) {
        Subscriber subscriber = new Subscriber();
        executor.execute(() -> subscriber.run(factory, executor, channel, heartbeat));
        return subscriber;
    }

    void add(Consumer<Notice> cache) {
        caches.add(cache);
    }

    boolean isHeard() {
        Listener current = listener;
        return current != null && closed.getCount() > 0 && current.isHeard();
    }

    void close() {
        closed.countDown();
        Listener current = listener;
        if (current != null) {
            current.close();
        }
    }

    private void run(RedisConnectionFactory factory, Executor executor, String channel, Duration heartbeat) {
        while (closed.getCount() > 0) {
            Listener current = new Listener(factory, executor, channel, heartbeat.multipliedBy(3), this::deliver);
            listener = current;
            executor.execute(current::listen);
            while (stillOpenAfter(heartbeat) && !current.isLost()) {
                current.probe();
            }
            current.close();
            if (closed.getCount() > 0) {
                lost.log("channel " + channel + " is not heard; local caches are not used until it is");
            }
        }
    }

    private void deliver(Notice notice) {
        caches.forEach(cache -> cache.accept(notice));
    }

    private boolean stillOpenAfter(Duration pause) {
        try {
            return !closed.await(pause.toNanos(), TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            closed.countDown();
            return false;
        }
    }
}
