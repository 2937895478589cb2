package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionTemplate;

class JdbcTransactionTest extends TransactionFixture {
    @Override
    PlatformTransactionManager newManager(DataSource source) {
        return new DataSourceTransactionManager(source);
    }

    @Override
    String select(int id) {
        return current().queryForList("SELECT name FROM users WHERE id = ?", String.class, id).stream().findFirst().orElse(null);
    }

    @Test
    void anUncommittedWriteDoesNotOutliveItsSavepoint() {
        inReadCommitted(status -> with(TransactionDefinition.PROPAGATION_NESTED).executeWithoutResult(nested -> {
            readOwnWrite();
            nested.setRollbackOnly();
        }));
        assertThat(REDIS.run("DBSIZE")).isEqualTo(0L);
    }

    @Test
    void aThreadDoesNotWaitForItsSuspendedTransaction() {
        inReadCommitted(status -> {
            readOwnWrite();
            with(TransactionDefinition.PROPAGATION_NOT_SUPPORTED).executeWithoutResult(none ->
                    assertThat(cache.get(7, () -> "committed")).isEqualTo("committed"));
        });
    }

    @Test
    void anInnerManagersCommitDoesNotStoreWhatTheOuterRollsBack() {
        TransactionTemplate inner = new TransactionTemplate(newManager(closing(new Database()).withDefault("READ COMMITTED")));
        inReadCommitted(outer -> {
            inner.executeWithoutResult(status -> cache.get(7, () -> "uncommitted"));
            outer.setRollbackOnly();
        });
        assertThat(REDIS.run("DBSIZE")).isEqualTo(0L);
    }

    @Test
    void aLongTransactionGivesUpItsLease() {
        ReadThrough<String> impatient = strings(client(FACTORY).maxWait(Duration.ofMillis(100)).lockTtl(HOUR));
        inReadCommitted(status -> {
            impatient.get("k", () -> "late");
            assertThat(Threads.start(() -> strings(client(FACTORY)).get("k", () -> "next")))
                    .succeedsWithin(Duration.ofSeconds(30)).isEqualTo("next");
        });
        assertThat(impatient.get("k", NO_LOAD)).isEqualTo("next");
    }

    private TransactionTemplate with(int propagation) {
        TransactionTemplate transaction = new TransactionTemplate(manager("READ COMMITTED"));
        transaction.setPropagationBehavior(propagation);
        return transaction;
    }
}
