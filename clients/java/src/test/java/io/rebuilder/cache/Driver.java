package io.rebuilder.cache;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.ClientOptions.DisconnectedBehavior;
import java.time.Duration;
import org.springframework.data.redis.connection.RedisClusterConfiguration;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Spring Data Redis's two drivers. */
enum Driver {
    LETTUCE, JEDIS;

    RedisConnectionFactory connect(RedisConfiguration address) {
        if (this == JEDIS) {
            JedisConnectionFactory factory = jedis(address);
            factory.afterPropertiesSet();
            return factory;
        }
        LettuceClientConfiguration.LettuceClientConfigurationBuilder client =
                LettuceClientConfiguration.builder().commandTimeout(Duration.ofSeconds(3)).shutdownTimeout(Duration.ZERO);
        // This spares a test the timeout. In a cluster it would also reject the first commands for each master.
        if (!(address instanceof RedisClusterConfiguration)) {
            client.clientOptions(ClientOptions.builder().disconnectedBehavior(DisconnectedBehavior.REJECT_COMMANDS).build());
        }
        LettuceConnectionFactory factory = new LettuceConnectionFactory(address, client.build());
        factory.afterPropertiesSet();
        return factory;
    }

    private static JedisConnectionFactory jedis(RedisConfiguration address) {
        if (address instanceof RedisClusterConfiguration cluster) {
            cluster.setMaxRedirects(2);
            return new JedisConnectionFactory(cluster);
        }
        return address instanceof RedisSentinelConfiguration sentinel
                ? new JedisConnectionFactory(sentinel) : new JedisConnectionFactory((RedisStandaloneConfiguration) address);
    }
}
