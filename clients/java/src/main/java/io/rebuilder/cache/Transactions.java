package io.rebuilder.cache;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.hibernate.Session;
import org.springframework.jdbc.datasource.ConnectionHolder;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;

/** What Spring knows of this thread's transaction. */
final class Transactions {
    private static final boolean JDBC = isPresent("org.springframework.jdbc.datasource.ConnectionHolder");
    private static final boolean JPA = isPresent("org.springframework.orm.jpa.EntityManagerHolder")
            && isPresent("jakarta.persistence.EntityManager");
    private static final boolean HIBERNATE = isPresent("org.hibernate.Session");

    private Transactions() { }

    /** Ask before the load. Whatever cannot be told gives {@link Storing#NEVER}. */
    static Storing storing() {
        try {
            return JPA && Jpa.mayHoldEntities() ? Storing.NEVER : byConnections();
        } catch (SQLException | RuntimeException e) {
            return Storing.NEVER;
        }
    }

    /**
     * Once the transaction ends, tells {@code action} whether all that it has done so far was committed.
     * Returns false if there is no transaction to wait for.
     */
    static boolean afterwards(Consumer<Boolean> action) {
        if (!canWait()) {
            return false;
        }
        TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
            private boolean partlyUndone;

            @Override
            public void savepointRollback(Object savepoint) {
                partlyUndone = true;
            }

            @Override
            public void afterCompletion(int status) {
                action.accept(status == STATUS_COMMITTED && !partlyUndone);
            }
        });
        return true;
    }

    private static Storing byConnections() throws SQLException {
        List<Connection> open = JDBC ? Jdbc.inTransaction() : List.of();
        if (open.isEmpty()) {
            return TransactionSynchronizationManager.isActualTransactionActive() ? Storing.NEVER : Storing.NOW;
        }
        if (open.size() > 1) {
            return Storing.NEVER; // Only the innermost can be waited for, and another may yet roll back what the load reads.
        }
        // Spring knows only a level that was declared. The connection knows the pool's and the server's too.
        boolean readCommitted = open.get(0).getTransactionIsolation() == Connection.TRANSACTION_READ_COMMITTED;
        return readCommitted && canWait() ? Storing.AT_COMMIT : Storing.NEVER;
    }

    private static boolean canWait() {
        return TransactionSynchronizationManager.isActualTransactionActive()
                && TransactionSynchronizationManager.isSynchronizationActive();
    }

    private static <T> List<T> bound(Class<T> type) {
        return TransactionSynchronizationManager.getResourceMap().values().stream()
                .filter(type::isInstance).map(type::cast).toList();
    }

    private static boolean isPresent(String name) {
        return ClassUtils.isPresent(name, Transactions.class.getClassLoader());
    }

    /** Loaded only if the application has spring-jdbc. */
    private static final class Jdbc {
        static List<Connection> inTransaction() throws SQLException {
            List<Connection> open = new ArrayList<>();
            for (ConnectionHolder holder : bound(ConnectionHolder.class)) {
                if (holder.getConnectionHandle() != null && !holder.getConnection().getAutoCommit()) {
                    open.add(holder.getConnection());
                }
            }
            return open;
        }
    }

    /** An EntityManager returns an entity as it first read it, at any isolation level and outside a transaction. */
    private static final class Jpa {
        static boolean mayHoldEntities() {
            return bound(EntityManagerHolder.class).stream().anyMatch(holder ->
                    !HIBERNATE || holder.getEntityManager().unwrap(Session.class).getStatistics().getEntityCount() > 0);
        }
    }
}
