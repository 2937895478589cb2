package io.rebuilder.cache;

import java.net.URI;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Objects;
import java.util.UUID;
import javax.sql.DataSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A database of the tests' own, on the MySQL that REBUILDER_TEST_MYSQL names. */
final class Database implements AutoCloseable {
    private final URI server = URI.create(Objects.requireNonNull(System.getenv("REBUILDER_TEST_MYSQL"),
            "set REBUILDER_TEST_MYSQL to mysql://user[:password]@host:port"));
    private final String name = "java_" + UUID.randomUUID().toString().replace("-", "");

    Database() {
        new JdbcTemplate(source("")).execute("CREATE DATABASE " + name);
    }

    /** Connections with a default isolation level, such as READ COMMITTED, of which Spring knows nothing. */
    DataSource withDefault(String level) {
        return new DelegatingDataSource(source(name)) {
            @Override
            public Connection getConnection() throws SQLException {
                Connection connection = super.getConnection();
                try (Statement statement = connection.createStatement()) {
                    statement.execute("SET SESSION TRANSACTION ISOLATION LEVEL " + level);
                }
                return connection;
            }
        };
    }

    @Override
    public void close() {
        new JdbcTemplate(source("")).execute("DROP DATABASE " + name);
    }

    private DataSource source(String database) {
        String[] login = server.getUserInfo().split(":", 2);
        String url = "jdbc:mysql://%s:%d/%s?sslMode=DISABLED&allowPublicKeyRetrieval=true"
                .formatted(server.getHost(), server.getPort(), database);
        return new DriverManagerDataSource(url, login[0], login.length > 1 ? login[1] : "");
    }
}
