package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.CachingConfigurer;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.interceptor.LoggingCacheErrorHandler;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import reactor.core.Disposable;
import reactor.core.publisher.Mono;

class CacheManagerTest extends RedisFixture {
    private static final RedisCacheConfiguration CONFIG = RedisCacheConfiguration.defaultCacheConfig().entryTtl(HOUR);

    private final RebuilderCacheManager manager = client(FACTORY).build().cacheManager(CONFIG).build();
    private final Cache cache = manager.getCache("users");
    private final Gate gate = new Gate();

    @EnableCaching
    static class Caching implements CachingConfigurer {
        @Override
        public CacheErrorHandler errorHandler() {
            return new LoggingCacheErrorHandler();
        }
    }

    static class Users {
        @Cacheable(cacheNames = "users", key = "#id", sync = true)
        Optional<String> find(long id, Callable<String> row) throws Exception {
            return Optional.ofNullable(row.call());
        }

        @Cacheable(cacheNames = "users", key = "#id", sync = true)
        CompletableFuture<String> findLater(long id, Supplier<String> row) {
            return Threads.start(row);
        }

        @Cacheable(cacheNames = "users", key = "#id", sync = true)
        Mono<String> findReactively(long id, Mono<String> row) {
            return row;
        }

        @Cacheable(cacheNames = "users", key = "#id")
        CompletableFuture<String> findLaterWithoutSync(long id, Supplier<String> row) {
            return Threads.start(row);
        }
    }

    @Test
    void sharesEntriesWithTheStockManager() {
        Cache stock = RedisCacheManager.builder(FACTORY).cacheDefaults(CONFIG).build().getCache("users");
        stock.putIfAbsent(1, "stock");
        stock.putIfAbsent(2, null);
        assertThat(cache.get(1, NO_LOAD::get)).isEqualTo("stock");
        assertThat(cache.get(2, NO_LOAD::get)).isNull();
        assertThat(cache.putIfAbsent(1, "other").get()).isEqualTo("stock");

        cache.get(3, () -> "ours");
        cache.put(4, null);
        assertThat(stock.get(3, String.class)).isEqualTo("ours");
        assertThat(stock.get(4).get()).isNull();
    }

    @Test
    void keepsEachCachesConfiguration() {
        RedisCacheConfiguration own = CONFIG.prefixCacheNameWith("app:").disableCachingNullValues().enableTimeToIdle()
                .serializeValuesWith(SerializationPair.fromSerializer(RedisSerializer.string()));
        RebuilderCacheManager configured = client(FACTORY).build().cacheManager(CONFIG).cache("tags", own).build();
        Cache tags = configured.getCache("tags");
        tags.get(1, () -> "text");
        assertThat(REDIS.run("GET", "app:tags::1")).isEqualTo("text");
        assertThat(configured.serializer("tags").serialize("text")).asString().isEqualTo("text");

        REDIS.run("PERSIST", "app:tags::1");
        tags.get(1, NO_LOAD::get);
        assertThat((long) REDIS.run("TTL", "app:tags::1")).isPositive();

        assertThat(tags.<String>get(2, () -> null)).isNull();
        assertThat(tags.get(2, () -> "inserted")).isEqualTo("inserted");
        assertThatThrownBy(() -> tags.put(3, null)).isInstanceOf(IllegalArgumentException.class);
    }

    static Stream<Consumer<Cache>> writes() {
        return Stream.of(c -> c.evict(7), c -> c.evictIfPresent(7), Cache::clear, Cache::invalidate, c -> c.put(7, "new"));
    }

    @ParameterizedTest
    @MethodSource("writes")
    void aWriteRevokesALoadUnderWay(Consumer<Cache> write) {
        CompletableFuture<String> slow = gate.hold(loader -> cache.get(7, loader::get));
        write.accept(cache);
        gate.open("old");
        slow.join();
        assertThat(cache.get(7, () -> "new")).isEqualTo("new");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void clearSparesOtherCaches(boolean javaKeys) {
        RedisCacheConfiguration config = javaKeys
                ? CONFIG.serializeKeysWith(SerializationPair.fromSerializer(javaStrings())) : CONFIG;
        CacheManager caches = client(FACTORY).build().cacheManager(config).build();
        caches.getCache("user*").put("some key", "v");
        caches.getCache("users").put("some key", "v");
        assertThat(caches.getCache("user*").invalidate()).isTrue();
        assertThat(caches.getCache("user*").get("some key")).isNull();
        assertThat(caches.getCache("users").get("some key")).isNotNull();
    }

    @Test
    void refusesToClearACacheWithNoPrefix() {
        Cache bare = client(FACTORY).build().cacheManager(CONFIG.disableKeyPrefix()).build().getCache("bare");
        assertThatThrownBy(bare::clear).hasMessageContaining("no key prefix");
    }

    @Test
    void anAnnotatedMethodKeepsItsOptionalsAndExceptions() throws Exception {
        Users users = users(manager);
        IOException failure = new IOException("no database");
        assertThatThrownBy(() -> users.find(7, () -> {
            throw failure;
        })).isSameAs(failure);
        assertThat(users.find(7, () -> (String) REDIS.lock("users::7"))).get().asString().startsWith("1a:");
        assertThat(users.find(7, NO_LOAD::get)).isPresent();
        assertThat(users.find(8, () -> null)).isEmpty();
        assertThat(users.find(8, NO_LOAD::get)).isEmpty();
    }

    @Test
    void anAsyncMethodGetsTheLease() {
        Users users = users(manager);
        CompletableFuture<String> slow = gate.hold(loader -> users.findLater(7, loader).join());
        cache.evict(7);
        gate.open("old");
        assertThat(slow.join()).isEqualTo("old");
        assertThat(users.findLater(7, () -> "new").join()).isEqualTo("new");
        assertThat(users.findLaterWithoutSync(7, NO_LOAD).join()).isEqualTo("new");
        assertThat(users.findLaterWithoutSync(8, () -> "put").join()).isEqualTo("put");
        assertThat(users.findLater(8, NO_LOAD).join()).isEqualTo("put");
        assertThatThrownBy(users.findLater(9, () -> "" + Integer.parseInt("x"))::join).hasCauseInstanceOf(NumberFormatException.class);
        assertThat(REDIS.lock("users::9")).isNull();
    }

    @Test
    void aMonoThatWasCancelledGivesUpItsLease() {
        Users users = users(client(FACTORY).maxWait(Duration.ofMillis(100)).lockTtl(HOUR).build().cacheManager(CONFIG).build());
        Disposable reading = users.findReactively(7, Mono.never()).subscribe();
        await().until(() -> REDIS.lock("users::7") != null);
        reading.dispose();
        await().until(() -> REDIS.lock("users::7") == null);
        assertThat(users.findReactively(7, Mono.just("v")).block()).isEqualTo("v");
        assertThat(users.findLater(7, NO_LOAD).join()).isEqualTo("v");
    }

    @Test
    void anErrorHandlerDoesNotLiftTheLimit() {
        REDIS.setLock("users::7", "2a:future");
        Users users = users(client(FACTORY).directLoads(1, 1).build().cacheManager(CONFIG).build());
        CompletableFuture<String> first = gate.hold(loader -> Threads.call(() -> users.find(7, loader::get).orElseThrow()));
        assertThatThrownBy(() -> users.find(7, NO_LOAD::get)).isInstanceOf(OverloadedException.class);
        gate.open("v");
        first.join();
    }

    private Users users(CacheManager caches) {
        AnnotationConfigApplicationContext context = closing(new AnnotationConfigApplicationContext());
        context.registerBean(CacheManager.class, () -> caches);
        context.register(Caching.class, Users.class);
        context.refresh();
        return context.getBean(Users.class);
    }

    @SuppressWarnings("unchecked")
    private static RedisSerializer<String> javaStrings() {
        return (RedisSerializer<String>) (RedisSerializer<?>) RedisSerializer.java();
    }
}
