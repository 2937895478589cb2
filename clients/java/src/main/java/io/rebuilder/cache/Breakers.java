package io.rebuilder.cache;

import io.github.resilience4j.circuitbreaker.CircuitBreaker;
import io.github.resilience4j.circuitbreaker.CircuitBreakerConfig;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.ClusterSlotHashUtil;
import org.springframework.data.redis.connection.RedisClusterNode;

/** A breaker for each master of a cluster, and one for the keys with no known master, which is all of them elsewhere. */
final class Breakers {
    private final CircuitBreakerConfig config;
    private final CircuitBreaker rest;
    private Map<String, CircuitBreaker> byAddress = Map.of();
    private volatile @Nullable CircuitBreaker @Nullable [] bySlot;

    Breakers(int failures, Duration cooldown) {
        config = CircuitBreakerConfig.custom()
                .slidingWindowSize(failures)
                .minimumNumberOfCalls(failures)
                .failureRateThreshold(100)
                .waitDurationInOpenState(cooldown)
                .permittedNumberOfCallsInHalfOpenState(1)
                .ignoreException(Interrupts::caused)
                .recordException(e -> e instanceof RedisFailure failure && failure.isOutage())
                .build();
        rest = create("Redis");
    }

    CircuitBreaker of(byte[] key) {
        @Nullable CircuitBreaker[] slots = bySlot;
        return slots == null ? rest : Objects.requireNonNullElse(slots[ClusterSlotHashUtil.calculateSlot(key)], rest);
    }

    /** Takes note of who serves each slot. A master that stays keeps its breaker. */
    synchronized void assign(List<RedisClusterNode> masters) {
        Map<String, CircuitBreaker> kept = new HashMap<>();
        @Nullable CircuitBreaker[] slots = new CircuitBreaker[ClusterSlotHashUtil.SLOT_COUNT];
        for (RedisClusterNode master : masters) {
            String address = master.asString();
            CircuitBreaker breaker = byAddress.containsKey(address) ? byAddress.get(address) : create("Redis " + address);
            kept.put(address, breaker);
            for (int slot : master.getSlotRange().getSlotsArray()) {
                slots[slot] = breaker;
            }
        }
        byAddress = kept;
        bySlot = slots;
    }

    private CircuitBreaker create(String server) {
        CircuitBreaker breaker = CircuitBreaker.of(server, config);
        breaker.getEventPublisher().onStateTransition(event -> {
            if (event.getStateTransition().getFromState() == CircuitBreaker.State.CLOSED) {
                Warning.LOG.log(Level.WARNING, server + " does not answer; its reads load directly, within the limit");
            } else if (event.getStateTransition().getToState() == CircuitBreaker.State.CLOSED) {
                Warning.LOG.log(Level.INFO, server + " is back");
            }
        });
        return breaker;
    }
}
