package com.example.shop;

import java.util.Optional;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;

@Service
class Products {
    private final JdbcClient jdbc;

    Products(JdbcClient jdbc) {
        this.jdbc = jdbc;
    }

    @Cacheable(cacheNames = "products", sync = true) // sync takes the lease
    Optional<Product> find(long id) {
        return jdbc.sql("SELECT id, name FROM products WHERE id = ?").param(id).query(Product.class).optional();
    }
}
