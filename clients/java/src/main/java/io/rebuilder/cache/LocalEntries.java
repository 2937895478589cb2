package io.rebuilder.cache;

import com.github.benmanes.caffeine.cache.Caffeine;
import java.time.Duration;
import java.util.concurrent.ConcurrentMap;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;

/**
 * The contents of a local cache.
 *
 * <p>A load first leaves a claim under its key, and its value may replace only that claim. A notice removes claims as
 * it does values, which discards the loads that it overtook. Claims count towards the cache's size.
 */
final class LocalEntries<V> {
    private final String rule;
    private final ConcurrentMap<String, Entry<V>> entries;

    /** A value, or a claim. Entries are equal only to themselves. */
    static final class Entry<V> {
        private final boolean loaded;
        private final @Nullable V value;

        private Entry(boolean loaded, @Nullable V value) {
            this.loaded = loaded;
            this.value = value;
        }

        boolean isLoaded() {
            return loaded;
        }

        @Nullable V value() {
            return value;
        }
    }

    LocalEntries(String rule, long maxEntries, Duration ttl) {
        Assert.hasText(rule, "the rule's name is empty");
        Assert.isTrue(maxEntries > 0, "a local cache's maxEntries must be at least 1");
        Assert.isTrue(ttl.toMillis() > 0, "a local cache's TTL must be at least 1 ms");
        this.rule = rule;
        entries = Caffeine.newBuilder().maximumSize(maxEntries).expireAfterWrite(ttl).<String, Entry<V>>build().asMap();
    }

    Entry<V> getOrClaim(String key) {
        return entries.computeIfAbsent(key, k -> new Entry<>(false, null));
    }

    void fill(String key, Entry<V> claim, @Nullable V value) {
        entries.replace(key, claim, new Entry<>(true, value));
    }

    void remove(String key) {
        entries.remove(key);
    }

    void apply(Notice notice) {
        if (notice.rule() != null && !notice.rule().equals(rule)) {
            return;
        }
        notice.keys().forEach(entries::remove);
        if (notice.all() || !notice.patterns().isEmpty()) {
            // By key, so that a claim that is filled during the walk goes too.
            for (String key : entries.keySet()) {
                if (notice.all() || notice.patterns().stream().anyMatch(pattern -> pattern.matches(key))) {
                    entries.remove(key);
                }
            }
        }
    }
}
