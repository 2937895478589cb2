package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.serializer.RedisSerializer;

class LeaseTest extends RedisFixture {
    private final ReadThrough<String> cache = strings(client(FACTORY));
    private final Gate gate = new Gate();

    @ParameterizedTest
    @EnumSource
    void storesValuesAndNotFound(Driver driver) {
        ReadThrough<String> own = strings(client(connect(driver, REDIS.address())));
        assertThat(own.get("k", () -> "v")).isEqualTo("v");
        assertThat(own.get("k", NO_LOAD)).isEqualTo("v");
        assertThat(REDIS.lock("k")).isNull();

        assertThat(own.get("none", () -> null)).isNull();
        assertThat(own.get("none", NO_LOAD)).isNull();
        assertThat(REDIS.lock("none")).isEqualTo("1n");
        assertThat(REDIS.run("GET", "none")).isNull();
        assertThat((long) REDIS.run("PTTL", Locks.of(Bytes.of("none")))).isBetween(1L, 11_000L);
        own.invalidate("none");
        assertThat(own.get("none", () -> "inserted")).isEqualTo("inserted");
    }

    @Test
    void drawsTtlsUpToTheCaches() {
        List<Long> minutes = IntStream.range(0, 50).mapToObj(i -> {
            cache.get("k" + i, () -> "v");
            return (long) REDIS.run("TTL", "k" + i) / 60;
        }).toList();
        assertThat(minutes).allMatch(m -> m >= 53 && m <= 60).anyMatch(m -> m < 56).anyMatch(m -> m > 57);
    }

    @Test
    void servesJavaSerialisedKeys() {
        RedisTemplate<String, List<Integer>> template = new RedisTemplate<>();
        template.setConnectionFactory(FACTORY);
        template.afterPropertiesSet();
        ReadThrough<List<Integer>> lists = client(FACTORY).build().readThrough(template, Duration.ZERO, CacheOptions.defaults());
        lists.get("users::7", () -> {
            assertThat(REDIS.run("GET", Locks.of(RedisSerializer.java().serialize("users::7")))).asString().startsWith("1a:");
            return List.of(7);
        });
        assertThat(template.opsForValue().get("users::7")).containsExactly(7);
        assertThat(template.getExpire("users::7")).isEqualTo(-1);
    }

    @Test
    void aRevokedLoadNeitherLandsNorIsJoined() {
        CompletableFuture<String> slow = gate.hold(loader -> cache.get("k", loader));
        strings(client(FACTORY)).invalidate("k");
        assertThat(cache.get("k", () -> "new")).isEqualTo("new");
        gate.open("old");
        assertThat(slow.join()).isEqualTo("old");
        assertThat(REDIS.run("GET", "k")).isEqualTo("new");
    }

    @Test
    void aStampedeMakesOneLoad() {
        List<CompletableFuture<String>> reads = Threads.start(200, () -> cache.get("k", gate));
        await().until(() -> REDIS.calls("get") >= 400); // Each has looked, asked for the lock, and looked again.
        gate.open("v");
        assertThat(reads).allMatch(read -> read.join().equals("v"));
        assertThat(gate.loads()).isOne();
        assertThat(REDIS.calls("eval")).isEqualTo(201);
    }

    @Test
    void oneThreadPollsForAnotherProcess() {
        REDIS.setLock("k", "1w:worker");
        Set<Thread> readers = ConcurrentHashMap.newKeySet();
        List<CompletableFuture<String>> reads = Threads.start(200, () -> {
            readers.add(Thread.currentThread());
            return cache.get("k", NO_LOAD);
        });
        await().until(() -> readers.stream().filter(reader -> isIn(reader, "join")).count() == 199);
        long gets = REDIS.calls("get");
        await().until(() -> REDIS.calls("get") >= gets + 6);
        assertThat(REDIS.calls("eval")).isEqualTo(200);
        REDIS.run("SET", "k", "rebuilt");
        assertThat(reads).allMatch(read -> read.join().equals("rebuilt"));
    }

    @Test
    void waitingIsBounded() {
        REDIS.setLock("k", "1a:dead");
        assertThat(strings(client(FACTORY).maxWait(Duration.ofMillis(100))).get("k", () -> "v")).isEqualTo("v");
        assertThat(REDIS.run("GET", "k")).isNull();
        assertThat(REDIS.lock("k")).isEqualTo("1a:dead");
    }

    @Test
    void aReadDoesNotStarveBehindHoldersThatStoreNothing() {
        REDIS.setLock("k", "1a:0");
        CompletableFuture<String> read = Threads.start(() -> cache.get("k", () -> "direct"));
        for (int holder = 1; holder <= 3; holder++) {
            int seen = holder;
            await().until(() -> REDIS.calls("eval") == seen);
            REDIS.setLock("k", "1a:" + holder);
        }
        assertThat(read.join()).isEqualTo("direct");
    }

    @Test
    void aLoaderMayReadItsOwnKey() {
        assertThat(cache.get("k", () -> cache.get("k", () -> "inner"))).isEqualTo("inner");
    }

    @Test
    void theWatchdogRenewsTheLock() {
        ReadThrough<String> watched = strings(client(FACTORY).lockTtl(Duration.ofSeconds(1)));
        CompletableFuture<String> read = gate.hold(loader -> watched.get("k", loader));
        byte[] lock = Locks.of(Bytes.of("k"));
        REDIS.run("PERSIST", lock);
        await().until(() -> (long) REDIS.run("PTTL", lock) > 0);
        gate.open("v");
        assertThat(read.join()).isEqualTo("v");
    }

    @Test
    void aFailureFreesTheLockAndIsShared() {
        CompletableFuture<String> first = gate.hold(loader -> cache.get("k", loader));
        CompletableFuture<String> second = joinLoad(NO_LOAD);
        gate.fail(new ArithmeticException("no database"));
        assertThatThrownBy(first::join).hasRootCauseMessage("no database");
        assertThatThrownBy(second::join).hasRootCauseMessage("no database");
        assertThat(REDIS.lock("k")).isNull();
    }

    @Test
    void anInterruptFreesTheLockAndIsNotShared() {
        AtomicReference<CompletableFuture<String>> second = new AtomicReference<>();
        assertThatThrownBy(() -> cache.get("k", () -> {
            second.set(joinLoad(() -> "v"));
            throw Interrupts.cancel();
        })).isInstanceOf(CancellationException.class);
        assertThat(Thread.interrupted()).isTrue();
        assertThat(second.get().join()).isEqualTo("v");
        assertThat(REDIS.run("GET", "k")).isEqualTo("v");
    }

    @Test
    void anErrorFreesTheLock() {
        assertThatThrownBy(() -> cache.get("k", NO_LOAD)).isInstanceOf(AssertionError.class);
        assertThat(REDIS.lock("k")).isNull();
    }

    @ParameterizedTest
    @EnumSource
    void aFullRedisStoresNothingAndOpensNoBreaker(Driver driver) {
        ReadThrough<String> own = strings(client(connect(driver, REDIS.address())).breaker(1, HOUR));
        REDIS.run("SET", "cached", "hit");
        REDIS.run("CONFIG", "SET", "maxmemory", 1);
        assertThat(own.get("k", () -> "v")).isEqualTo("v");
        assertThat(REDIS.run("GET", "k")).isNull();
        assertThat(REDIS.lock("k")).isNull();
        assertThat(own.get("cached", NO_LOAD)).isEqualTo("hit");
    }

    @Test
    void aNewerLockLoadsWithoutStoring() {
        REDIS.setLock("k", "2a:future");
        assertThat(cache.get("k", () -> "v")).isEqualTo("v");
        assertThat(REDIS.run("GET", "k")).isNull();
        assertThat(REDIS.lock("k")).isEqualTo("2a:future");
    }

    @Test
    void aKeyOfAnotherTypeIsAnError() {
        REDIS.run("HSET", "k", "field", "value");
        assertThatThrownBy(() -> cache.get("k", NO_LOAD)).hasMessageContaining("check the rule's type");
    }

    /** Starts a read, and returns once it waits for the load that is under way. */
    private CompletableFuture<String> joinLoad(Supplier<String> loader) {
        CompletableFuture<Thread> reader = new CompletableFuture<>();
        CompletableFuture<String> read = Threads.start(() -> {
            reader.complete(Thread.currentThread());
            return cache.get("k", loader);
        });
        await().until(() -> isIn(reader.join(), "join"));
        return read;
    }

    private static boolean isIn(Thread thread, String method) {
        return Stream.of(thread.getStackTrace())
                .anyMatch(frame -> frame.getClassName().equals(Leases.class.getName()) && frame.getMethodName().equals(method));
    }
}
