package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.aop.MethodBeforeAdvice;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.RedisTemplate;

class FilterTest extends RedisFixture {
    private static final String PREFIX = "rebuilder:shop:bloom:product:";
    private static final String STATE = "rebuilder:shop:rule:product";
    private static final CacheOptions OPTIONS = CacheOptions.defaults().withFilter("product", "[a-z0-9]+").withFilterMaxLag(HOUR);

    private final ReadThrough<String> cache = strings(client(FACTORY), OPTIONS);

    @BeforeEach
    void makeAnEmptyFilter() {
        REDIS.run("HSET", STATE, "watermark", System.currentTimeMillis());
        makeCurrent("A");
        REDIS.run("SETBIT", PREFIX + "A:0", 0, 1);
    }

    @ParameterizedTest
    @EnumSource
    void deniesAKeyUntilItIsInvalidated(Driver driver) {
        ReadThrough<String> own = strings(client(connect(driver, REDIS.address())), OPTIONS);
        assertThat(own.get("k", NO_LOAD)).isNull();
        own.invalidate("k");
        assertThat(own.get("k", () -> "v")).isEqualTo("v");
        assertThat(own.get("other", NO_LOAD)).isNull();
    }

    @Test
    void deniesNoKeyThatIsNotTheRules() {
        assertThat(cache.get("SimpleKey []", () -> "all")).isEqualTo("all");
    }

    @Test
    void goesByTheTextOfADefaultTemplatesKeys() {
        RedisTemplate<Object, Object> template = new RedisTemplate<>();
        template.setConnectionFactory(FACTORY);
        template.afterPropertiesSet();
        ReadThrough<Object> java = client(FACTORY).build().readThrough(template, HOUR, OPTIONS);
        assertThat(java.get("k", NO_LOAD::get)).isNull();
        assertThat(java.get("SimpleKey []", () -> "all")).isEqualTo("all");
        java.addToFilter("k");
        assertThat(java.get("k", () -> "v")).isEqualTo("v");
    }

    @Test
    void worksOnAFullRedis() {
        REDIS.run("CONFIG", "SET", "maxmemory", 1);
        assertThat(cache.get("k", NO_LOAD)).isNull();
        cache.addToFilter("k");
        assertThat(cache.get("k", () -> "v")).isEqualTo("v");
    }

    @ParameterizedTest
    @ValueSource(strings = {
        "HDEL " + STATE + " watermark",
        "HSET " + STATE + " watermark 1",
        "HSET " + STATE + " watermark 99999999999999",
        "HSET " + STATE + " watermark soon",
        "DEL " + PREFIX + "list",
        "SET " + PREFIX + "list {\"version\":1}",
        "SET " + PREFIX + "list damaged",
        "DEL " + PREFIX + "A:0",
        "SETBIT " + PREFIX + "A:0 0 0"})
    void deniesNothingWhenItCannotTell(String command) {
        String[] words = command.split(" ");
        REDIS.run(words[0], Stream.of(words).skip(1).toArray());
        assertThat(cache.get("k", () -> "v")).isEqualTo("v");
    }

    @Test
    void aNewerListAnswersUnknownAndFailsAnAdd() {
        REDIS.run("SET", PREFIX + "list", "{\"version\":2,\"current\":" + generation("A") + "}");
        assertThat(cache.get("k", () -> "v")).isEqualTo("v");
        assertThatThrownBy(() -> cache.invalidate("k")).hasMessageContaining("upgrade the client");
        assertThat(REDIS.run("GET", "k")).isNull();
    }

    @Test
    void addsToEveryGenerationAndCreatesNoShard() {
        REDIS.run("SET", PREFIX + "list", "{\"version\":1,\"current\":%s,\"next\":%s,\"retired\":[%s,%s]}"
                .formatted(generation("A"), generation("B"), generation("C"), generation("D")));
        List.of("B:0", "C:0").forEach(shard -> REDIS.run("SETBIT", PREFIX + shard, 0, 1));
        cache.addToFilter("k");
        assertThat(Stream.of("A:0", "B:0", "C:0", "D:0").map(shard -> REDIS.run("BITCOUNT", PREFIX + shard)))
                .containsExactly(8L, 8L, 8L, 0L);
    }

    @Test
    void addsToAGenerationThatIsAnnouncedMeanwhile() {
        REDIS.run("SETBIT", PREFIX + "B:0", 0, 1);
        beforeCommand(2, () -> makeCurrent("B")).addToFilter("k"); // after the list is read
        assertThat(REDIS.run("BITCOUNT", PREFIX + "B:0")).isEqualTo(8L);
    }

    @Test
    void doesNotBelieveAGenerationThatWasReplacedDuringASlowQuestion() {
        ReadThrough<String> slow = beforeCommand(4, () -> { // after the key, the watermark and the list are read
            makeCurrent("B");
            Interrupts.sleep(101); // A view lasts 100 ms.
        });
        assertThat(slow.get("k", () -> "v")).isEqualTo("v");
    }

    @Test
    void needsTheDeploymentsName() {
        assertThatThrownBy(() -> strings(RebuilderClient.builder(FACTORY), OPTIONS)).hasMessageContaining("name()");
    }

    private static ReadThrough<String> beforeCommand(int number, Runnable event) {
        AtomicInteger commands = new AtomicInteger();
        ProxyFactory proxy = new ProxyFactory(FACTORY);
        proxy.addAdvice((MethodBeforeAdvice) (method, arguments, target) -> {
            if (commands.incrementAndGet() == number) {
                event.run();
            }
        });
        return strings(client((RedisConnectionFactory) proxy.getProxy()), OPTIONS);
    }

    private static void makeCurrent(String id) {
        REDIS.run("SET", PREFIX + "list", "{\"version\":1,\"untidy\":true,\"current\":" + generation(id) + "}");
    }

    private static String generation(String id) {
        return "{\"id\":\"" + id + "\",\"shards\":1,\"bits\":9592,\"hashes\":7}";
    }
}
