package io.rebuilder.cache;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;

/**
 * What a cache needs beside its keys, serialisers and TTL.
 *
 * @param jitter each TTL is shorter than the cache's by up to this fraction
 * @param notFoundTtl how long a missing row is remembered, or zero for not at all
 * @param filter the rule whose filter is asked on a miss, if any
 * @param filterMaxLag the filter is passed over while the watermark is further than this from our clock
 */
public record CacheOptions(double jitter, Duration notFoundTtl, @Nullable FilterRule filter, Duration filterMaxLag) {
    /**
     * A rule that has {@code bloom: true}.
     *
     * @param name as in rebuilder.yaml
     * @param keys matches the whole text of the keys that the rule's template makes
     */
    public record FilterRule(String name, Pattern keys) {
        /** Checks the name. */
        public FilterRule {
            Assert.hasText(name, "the filter's rule is empty; give its name");
        }
    }

    /** Checks the options. */
    public CacheOptions {
        Assert.isTrue(jitter >= 0 && jitter < 1, "jitter is a fraction of the TTL under 1, such as 0.1");
        Assert.isTrue(!notFoundTtl.isNegative(), "notFoundTtl is negative; use zero to remember nothing");
        Assert.isTrue(filterMaxLag.toMillis() > 0, "filterMaxLag must be at least 1 ms");
    }

    /** A jitter of 0.1, "not found" for 10 s, and no filter. */
    public static CacheOptions defaults() {
        return new CacheOptions(0.1, Duration.ofSeconds(10), null, Duration.ofSeconds(5));
    }

    /** Sets {@link #jitter()}. */
    public CacheOptions withJitter(double fraction) {
        return new CacheOptions(fraction, notFoundTtl, filter, filterMaxLag);
    }

    /** Sets {@link #notFoundTtl()}. */
    public CacheOptions withNotFoundTtl(Duration ttl) {
        return new CacheOptions(jitter, ttl, filter, filterMaxLag);
    }

    /**
     * Asks a rule's filter for the keys whose whole text, with its prefix, matches a regular expression.
     * Keep that tight, since the filter denies every key that the rule's template does not make.
     */
    public CacheOptions withFilter(String rule, String keys) {
        return new CacheOptions(jitter, notFoundTtl, new FilterRule(rule, Pattern.compile(keys)), filterMaxLag);
    }

    /** Sets {@link #filterMaxLag()}. */
    public CacheOptions withFilterMaxLag(Duration lag) {
        return new CacheOptions(jitter, notFoundTtl, filter, lag);
    }

    /** Draws a TTL in milliseconds. Zero stands for none, as does a negative TTL in Spring. */
    long draw(Duration ttl) {
        if (ttl.isZero() || ttl.isNegative()) {
            return 0;
        }
        return Math.max(1, Math.round(ttl.toMillis() * (1 - jitter * ThreadLocalRandom.current().nextDouble())));
    }
}
