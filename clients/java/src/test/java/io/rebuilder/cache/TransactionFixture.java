package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.annotation.EnableTransactionManagement;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** What must hold with every transaction manager. Row 7 of the table users starts with the name "old". */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class TransactionFixture extends RedisFixture {
    private final Database database = new Database();
    private final JdbcTemplate outside = new JdbcTemplate(database.withDefault("REPEATABLE READ"));
    private final Map<String, PlatformTransactionManager> managers = new HashMap<>();
    private final RebuilderCacheManager caches =
            client(FACTORY).build().cacheManager(RedisCacheConfiguration.defaultCacheConfig()).build();
    final Cache cache = caches.getCache("users");

    @EnableCaching(order = Ordered.LOWEST_PRECEDENCE - 1)
    @EnableTransactionManagement
    static class CacheFirst { }

    @EnableCaching
    @EnableTransactionManagement(order = Ordered.LOWEST_PRECEDENCE - 1)
    static class TransactionFirst { }

    static class Users {
        @Transactional
        @Cacheable(cacheNames = "users", key = "7", sync = true)
        String find(Supplier<String> row) {
            return row.get();
        }
    }

    abstract PlatformTransactionManager newManager(DataSource source);

    /** The name in a row, or null, as the current transaction sees it. */
    abstract String select(int id);

    @BeforeEach
    void makeTable() {
        outside.execute("CREATE TABLE IF NOT EXISTS users (id INT PRIMARY KEY, name TEXT)");
        outside.execute("REPLACE INTO users VALUES (7, 'old')");
    }

    @AfterAll
    void dropDatabase() {
        database.close();
    }

    @ParameterizedTest
    @CsvSource({"REPEATABLE READ,DEFAULT", "READ COMMITTED,REPEATABLE_READ"})
    void anOldSnapshotIsNotStored(String byDefault, Isolation declared) {
        in(byDefault, declared, status -> {
            select(7);
            commitElsewhere("UPDATE users SET name = 'new'");
            assertThat(cache.get(7, () -> select(7))).isEqualTo("old");
            assertThat(cache.get(8, () -> select(8))).isNull();
            cache.put(9, "old");
        });
        assertThat(REDIS.run("DBSIZE")).isEqualTo(0L);
    }

    @Test
    void putIfAbsentHasOneWinnerInAnyTransaction() {
        in("REPEATABLE READ", Isolation.DEFAULT, status -> {
            assertThat(cache.putIfAbsent(10, "first")).isNull();
            assertThat(cache.putIfAbsent(10, "second").get()).isEqualTo("first");
        });
    }

    @ParameterizedTest
    @CsvSource({"READ COMMITTED,DEFAULT", "REPEATABLE READ,READ_COMMITTED"})
    void readCommittedIsStoredAtTheCommit(String byDefault, Isolation declared) {
        in(byDefault, declared, status -> {
            select(8);
            commitElsewhere("UPDATE users SET name = 'new'");
            cache.get(8, () -> select(8));
            cache.put(9, "put");
            cache.get(7, () -> select(7));
            assertThat(cache.get(7, () -> select(7))).isEqualTo("new");
            assertThat(cache.get(7)).isNull();
        });
        assertThat(cache.get(7, NO_LOAD::get)).isEqualTo("new");
        assertThat(cache.get(8, NO_LOAD::get)).isNull();
        assertThat(cache.get(9, NO_LOAD::get)).isEqualTo("put");
    }

    @Test
    void readUncommittedIsNotStored() {
        in("READ UNCOMMITTED", Isolation.DEFAULT, status -> cache.get(7, () -> select(7)));
        assertThat(REDIS.run("DBSIZE")).isEqualTo(0L);
    }

    @Test
    void aChangeBeforeTheCommitRevokesTheLease() {
        inReadCommitted(status -> {
            cache.get(7, () -> select(7));
            REDIS.run("UNLINK", Locks.of(Bytes.of("users::7")));
        });
        assertThat(cache.get(7)).isNull();
    }

    @Test
    void anUncommittedWriteDoesNotOutliveARollback() {
        inReadCommitted(status -> {
            readOwnWrite();
            status.setRollbackOnly();
        });
        assertThat(REDIS.run("DBSIZE")).isEqualTo(0L);
    }

    @Test
    void aTransactionNeitherWaitsNorBelievesNotFound() {
        REDIS.setLock("users::7", "1a:other");
        REDIS.setLock("users::8", "1n");
        inReadCommitted(status -> {
            assertThat(cache.get(7, () -> select(7))).isEqualTo("old");
            assertThat(cache.get(8, () -> "inserted")).isEqualTo("inserted");
        });
        assertThat(cache.get(7)).isNull();
    }

    @Test
    void anEvictIsRepeatedAfterTheCommit() {
        in("REPEATABLE READ", Isolation.DEFAULT, status -> {
            cache.evict(7);
            Threads.start(() -> cache.get(7, () -> "old")).join();
            assertThat(cache.get(7, NO_LOAD::get)).isEqualTo("old");
        });
        assertThat(cache.get(7)).isNull();
    }

    @ParameterizedTest
    @CsvSource({"true,REPEATABLE READ,true", "false,REPEATABLE READ,false", "false,READ COMMITTED,true"})
    void bothAnnotationsOnOneMethod(boolean cacheFirst, String level, boolean stored) {
        AnnotationConfigApplicationContext context = closing(new AnnotationConfigApplicationContext());
        context.registerBean(CacheManager.class, () -> caches);
        context.registerBean(PlatformTransactionManager.class, () -> manager(level));
        context.register(cacheFirst ? CacheFirst.class : TransactionFirst.class, Users.class);
        context.refresh();
        assertThat(context.getBean(Users.class).find(() -> select(7))).isEqualTo("old");
        assertThat(cache.get(7) != null).isEqualTo(stored);
    }

    @ParameterizedTest
    @CsvSource({"REPEATABLE READ,false,again", "READ COMMITTED,true,again", "READ COMMITTED,false,old"})
    void aLocalCacheFollowsTheSameRule(String level, boolean rollBack, String afterwards) {
        LocalCache<String> local = closing(client(FACTORY).build()).localCache("evictions", "user", 10, HOUR);
        await().until(local::isSubscribed);
        in(level, Isolation.DEFAULT, status -> {
            local.get("users::7", () -> select(7));
            if (rollBack) {
                status.setRollbackOnly();
            }
        });
        assertThat(local.get("users::7", () -> "again")).isEqualTo(afterwards);
    }

    @Test
    void theLoaderRefusesAnOpenTransaction() {
        LoaderEndpoint endpoint = new LoaderEndpoint("secret").rule("user", RedisSerializer.string(), key -> select(7));
        in("REPEATABLE READ", Isolation.DEFAULT, status ->
                assertThat(LoaderTest.post(endpoint, LoaderTest.call(7)).status()).isEqualTo(500));
    }

    void readOwnWrite() {
        current().update("UPDATE users SET name = 'uncommitted'");
        assertThat(cache.get(7, () -> select(7))).isEqualTo("uncommitted");
    }

    void commitElsewhere(String sql) {
        Threads.start(() -> outside.update(sql)).join();
    }

    /** Plain JDBC in the current transaction. */
    JdbcTemplate current() {
        return new JdbcTemplate(bound(DataSource.class));
    }

    static <T> T bound(Class<T> key) {
        return TransactionSynchronizationManager.getResourceMap().keySet().stream()
                .filter(key::isInstance).map(key::cast).findFirst().orElseThrow();
    }

    void inReadCommitted(Consumer<TransactionStatus> work) {
        in("READ COMMITTED", Isolation.DEFAULT, work);
    }

    PlatformTransactionManager manager(String byDefault) {
        return managers.computeIfAbsent(byDefault, level -> newManager(database.withDefault(level)));
    }

    private void in(String byDefault, Isolation declared, Consumer<TransactionStatus> work) {
        TransactionTemplate transaction = new TransactionTemplate(manager(byDefault));
        transaction.setIsolationLevel(declared.value());
        transaction.executeWithoutResult(work);
    }
}
