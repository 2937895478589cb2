package com.example.shop;

import io.rebuilder.cache.CacheOptions;
import io.rebuilder.cache.LoaderEndpoint;
import io.rebuilder.cache.LoaderServlet;
import io.rebuilder.cache.LocalCache;
import io.rebuilder.cache.RebuilderCacheManager;
import io.rebuilder.cache.RebuilderClient;
import java.time.Duration;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.web.servlet.ServletRegistrationBean;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.Ordered;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;

@Configuration
@EnableCaching(order = Ordered.LOWEST_PRECEDENCE - 1) // the lease is taken before a method's own transaction begins
class CacheConfiguration {
    @Bean
    RebuilderClient rebuilder(RedisConnectionFactory redis, @Value("${rebuilder.name}") String name) {
        return RebuilderClient.builder(redis).name(name).build();
    }

    @Bean
    RebuilderCacheManager cacheManager(RebuilderClient rebuilder) {
        return rebuilder.cacheManager(RedisCacheConfiguration.defaultCacheConfig().entryTtl(Duration.ofHours(1)))
                .cache("products", CacheOptions.defaults().withFilter("product", "products::\\d+"))
                .build();
    }

    @Bean
    ServletRegistrationBean<LoaderServlet> loader(
            RebuilderCacheManager caches, Products products, @Value("${loader.token}") String token) {
        LoaderEndpoint endpoint = new LoaderEndpoint(token)
                .rule("product", caches.serializer("products"), key -> products.find(Long.parseLong(key.column("id"))));
        return new ServletRegistrationBean<>(new LoaderServlet(endpoint), "/cache/load");
    }

    @Bean
    LocalCache<Product> localProducts(RebuilderClient rebuilder) {
        return rebuilder.localCache("cache-evictions", "product", 10_000, Duration.ofMinutes(5));
    }
}
