package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.dao.DataAccessException;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;

class OutageTest extends RedisFixture {
    private final RedisServer server = closing(new RedisServer());

    @ParameterizedTest
    @EnumSource
    void readsGoOnAndThenAreCachedAgain(Driver driver) {
        ReadThrough<String> cache =
                strings(client(connect(driver, server.address())).breaker(2, Duration.ofMillis(20)).directLoads(100_000, 100));
        cache.get("k", () -> "cached");
        server.kill();
        for (int i = 0; i < 5; i++) {
            assertThat(cache.get("k", () -> "direct")).isEqualTo("direct");
        }
        server.start();
        await().until(() -> cache.get("k", () -> "back").equals(server.run("GET", "k")));
    }

    @Test
    void anOpenBreakerSendsNothing() {
        ReadThrough<String> cache = strings(client(connect(Driver.JEDIS, server.address())).breaker(2, HOUR));
        server.kill();
        cache.get("k", () -> "first");
        cache.get("k", () -> "second");
        server.start();
        server.run("SET", "k", "cached");
        assertThat(cache.get("k", () -> "direct")).isEqualTo("direct");
        assertThatThrownBy(() -> cache.invalidate("k")).isInstanceOf(DataAccessException.class).hasMessageContaining("breaker");
    }

    @Test
    void directLoadsAreLimitedAtOnce() {
        ReadThrough<String> cache = strings(client(connect(Driver.LETTUCE, server.address())).directLoads(1_000_000, 1));
        server.kill();
        Gate gate = new Gate();
        CompletableFuture<String> first = gate.hold(loader -> cache.get("a", loader));
        assertThatThrownBy(() -> cache.get("b", NO_LOAD)).isInstanceOf(OverloadedException.class);
        gate.open("v");
        first.join();
        assertThat(cache.get("b", () -> "v")).isEqualTo("v");
    }

    @Test
    void directLoadsAreLimitedInRate() {
        DirectLoads direct = new DirectLoads(1, 3600); // 3,600 in each hour
        for (int i = 0; i < 3600; i++) {
            direct.run(() -> "v");
        }
        assertThatThrownBy(() -> direct.run(NO_LOAD)).isInstanceOf(OverloadedException.class);
    }

    @Test
    void aLockThatCouldNotBeFreedIsFreedLater() {
        ReadThrough<String> cache = strings(client(connect(Driver.LETTUCE, server.address())).lockTtl(HOUR));
        cache.get("k", () -> (String) server.run("ACL", "SETUSER", "default", "-eval"));
        assertThat(server.lock("k")).isNotNull();
        server.run("ACL", "SETUSER", "default", "+eval");
        await().until(() -> server.lock("k") == null);
        assertThat(server.run("GET", "k")).isNull();
    }

    @ParameterizedTest
    @EnumSource
    void worksThroughSentinel(Driver driver) throws IOException {
        Path config = Files.createTempFile("sentinel", ".conf");
        closing(() -> Files.delete(config));
        Files.writeString(config, "sentinel monitor main " + RedisServer.HOST + " " + server.port() + " 1\n");
        RedisServer sentinel = closing(new RedisServer(config.toString(), "--sentinel"));
        RedisSentinelConfiguration address =
                new RedisSentinelConfiguration().master("main").sentinel(RedisServer.HOST, sentinel.port());
        strings(client(connect(driver, address))).get("k", () -> "v");
        assertThat(server.run("GET", "k")).isEqualTo("v");
    }
}
