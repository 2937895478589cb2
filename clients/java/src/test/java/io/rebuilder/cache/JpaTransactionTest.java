package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.orm.jpa.LocalContainerEntityManagerFactoryBean;
import org.springframework.orm.jpa.SharedEntityManagerCreator;
import org.springframework.orm.jpa.persistenceunit.PersistenceManagedTypes;
import org.springframework.orm.jpa.vendor.HibernateJpaVendorAdapter;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;

class JpaTransactionTest extends TransactionFixture {
    @Entity(name = "User")
    @Table(name = "users")
    static class User {
        @Id
        private int id;
        private String name;
    }

    @Override
    PlatformTransactionManager newManager(DataSource source) {
        LocalContainerEntityManagerFactoryBean factory = new LocalContainerEntityManagerFactoryBean();
        factory.setDataSource(source);
        factory.setJpaVendorAdapter(new HibernateJpaVendorAdapter());
        factory.setManagedTypes(PersistenceManagedTypes.of(User.class.getName()));
        factory.afterPropertiesSet();
        return new JpaTransactionManager(factory.getObject());
    }

    @Override
    String select(int id) {
        return entities().createQuery("select name from User where id = :id", String.class).setParameter("id", id)
                .getResultList().stream().findFirst().orElse(null);
    }

    @Test
    void anEntityThatTheLoadReadIsStored() {
        inReadCommitted(status -> cache.get(7, () -> entities().find(User.class, 7).name));
        assertThat(cache.get(7, String.class)).isEqualTo("old");
    }

    @Test
    void anEntityFromBeforeTheLeaseIsNotStored() {
        inReadCommitted(status -> readAnOldEntity());
        assertThat(cache.get(7)).isNull();
    }

    @Test
    void norIsOneOfAnEntityManagerThatIsOpenInView() {
        EntityManagerFactory factory = ((JpaTransactionManager) manager("READ COMMITTED")).getEntityManagerFactory();
        TransactionSynchronizationManager.bindResource(factory, new EntityManagerHolder(closing(factory.createEntityManager())));
        try {
            readAnOldEntity();
        } finally {
            TransactionSynchronizationManager.unbindResource(factory);
        }
        assertThat(cache.get(7)).isNull();
    }

    private void readAnOldEntity() {
        entities().find(User.class, 7);
        commitElsewhere("UPDATE users SET name = 'new'");
        assertThat(cache.get(7, () -> entities().find(User.class, 7).name)).isEqualTo("old");
    }

    private static EntityManager entities() {
        return SharedEntityManagerCreator.createSharedEntityManager(bound(EntityManagerFactory.class));
    }
}
