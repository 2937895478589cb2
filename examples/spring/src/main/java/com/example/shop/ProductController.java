package com.example.shop;

import io.rebuilder.cache.LocalCache;
import io.rebuilder.cache.OverloadedException;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

@RestController
class ProductController {
    private final Products products;
    private final LocalCache<Product> local;

    ProductController(Products products, LocalCache<Product> local) {
        this.products = products;
        this.local = local;
    }

    @GetMapping("/products/{id}")
    ResponseEntity<Product> product(@PathVariable long id) {
        return ResponseEntity.of(products.find(id));
    }

    @GetMapping("/local/products/{id}")
    ResponseEntity<Product> localProduct(@PathVariable long id) {
        return ResponseEntity.ofNullable(local.get("products::" + id, () -> products.find(id).orElse(null)));
    }

    @ExceptionHandler(OverloadedException.class)
    ResponseEntity<Void> overloaded() {
        return ResponseEntity.status(HttpStatus.SERVICE_UNAVAILABLE).build();
    }
}
