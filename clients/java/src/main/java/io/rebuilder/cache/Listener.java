package io.rebuilder.cache;

import java.lang.System.Logger.Level;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.Message;
import org.springframework.data.redis.connection.MessageListener;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.Subscription;
import org.springframework.data.redis.connection.SubscriptionListener;

/**
 * One subscription to a channel.
 *
 * <p>A connection can die with no error, so it also hears a channel of its own, on which the time is published.
 * When such a probe arrives, so has every message that Redis sent to this connection before it.
 */
final class Listener implements MessageListener, SubscriptionListener {
    private final RedisConnectionFactory factory;
    private final Executor executor;
    private final byte[] channel;
    private final byte[] probes;
    private final Duration patience;
    private final Consumer<Notice> notices;
    private final CountDownLatch ended = new CountDownLatch(1);
    private volatile @Nullable RedisConnection connection;
    private volatile boolean subscribed;
    private volatile boolean closed;
    private volatile long heardAt = System.nanoTime();

    Listener(RedisConnectionFactory factory, Executor executor, String channel, Duration patience, Consumer<Notice> notices) {
        this.factory = factory;
        this.executor = executor;
        this.channel = Bytes.of(channel);
        this.patience = patience;
        this.notices = notices;
        probes = Bytes.of(channel + ":probe:" + UUID.randomUUID());
    }

    boolean isHeard() {
        return subscribed && !isLost();
    }

    boolean isLost() {
        return closed || ended.getCount() == 0 || System.nanoTime() - heardAt > patience.toNanos();
    }

    /** Blocks until the subscription ends. Jedis does so in subscribe, while Lettuce returns from it. */
    void listen() {
        try (RedisConnection opened = factory.getConnection()) {
            connection = opened;
            opened.subscribe(this, channel, probes);
            ended.await();
        } catch (InterruptedException | RuntimeException e) {
            Warning.LOG.log(Level.DEBUG, "a subscription failed", e);
        } finally {
            ended.countDown();
        }
    }

    void probe() {
        try (RedisConnection other = factory.getConnection()) {
            other.publish(probes, ByteBuffer.allocate(Long.BYTES).putLong(System.nanoTime()).array());
        } catch (RuntimeException e) {
            Warning.LOG.log(Level.DEBUG, "a probe was not published", e);
        }
    }

    void close() {
        closed = true;
        RedisConnection opened = connection;
        Subscription subscription = opened == null ? null : opened.getSubscription();
        try {
            if (subscription != null && subscribed) {
                subscription.close();
            }
        } catch (RuntimeException e) {
            Warning.LOG.log(Level.DEBUG, "a subscription did not end cleanly", e);
        } finally {
            ended.countDown();
        }
    }

    /** Lettuce calls this again after it has reconnected, which is the only sign that messages may have been missed. */
    @Override
    public void onChannelSubscribed(byte[] name, long count) {
        if (!Arrays.equals(name, channel)) {
            return;
        }
        subscribed = false;
        notices.accept(Notice.EVERYTHING);
        heardAt = System.nanoTime();
        subscribed = true;
        if (closed) {
            executor.execute(this::close); // It blocks, which a thread of Lettuce must not.
        }
    }

    @Override
    public void onMessage(Message message, byte @Nullable [] pattern) {
        if (Arrays.equals(message.getChannel(), channel)) {
            notices.accept(Notice.parse(message.getBody()));
        } else if (message.getBody().length == Long.BYTES) {
            heardAt = ByteBuffer.wrap(message.getBody()).getLong();
        }
    }
}
