package io.rebuilder.cache;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.Supplier;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/** One Redis for all tests, emptied before each, and the closing of what a test opens. */
abstract class RedisFixture {
    static final Duration HOUR = Duration.ofHours(1);
    static final Supplier<String> NO_LOAD = () -> {
        throw new AssertionError("the loader was called");
    };
    static final RedisServer REDIS;
    static final RedisConnectionFactory FACTORY;

    static {
        Awaitility.setDefaultPollInterval(Duration.ofMillis(10));
        Awaitility.setDefaultTimeout(Duration.ofSeconds(30));
        REDIS = new RedisServer();
        Runtime.getRuntime().addShutdownHook(new Thread(REDIS::close));
        FACTORY = Driver.LETTUCE.connect(REDIS.address());
    }

    private final List<AutoCloseable> opened = new ArrayList<>();

    @BeforeEach
    void emptyRedis() {
        REDIS.reset();
    }

    @AfterEach
    void closeAll() throws Exception {
        Collections.reverse(opened);
        for (AutoCloseable each : opened) {
            each.close();
        }
        opened.clear(); // Some classes have one instance for all their tests.
    }

    <T extends AutoCloseable> T closing(T resource) {
        opened.add(resource);
        return resource;
    }

    RedisConnectionFactory connect(Driver driver, RedisConfiguration address) {
        RedisConnectionFactory factory = driver.connect(address);
        opened.add(((DisposableBean) factory)::destroy);
        return factory;
    }

    /** A client that waits longer than a test may take. */
    static RebuilderClient.Builder client(RedisConnectionFactory factory) {
        return RebuilderClient.builder(factory).name("shop").maxWait(HOUR).heartbeat(HOUR);
    }

    static ReadThrough<String> strings(RebuilderClient.Builder client, CacheOptions options) {
        return client.build().readThrough(new StringRedisTemplate(FACTORY), HOUR, options);
    }

    static ReadThrough<String> strings(RebuilderClient.Builder client) {
        return strings(client, CacheOptions.defaults());
    }
}
