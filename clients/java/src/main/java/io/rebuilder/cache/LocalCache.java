package io.rebuilder.cache;

import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A cache inside this process, for the keys of one rule. Callers share its objects, so they must not change them.
 * {@link RebuilderClient#localCache} makes one.
 */
public final class LocalCache<V> {
    private final LocalEntries<V> entries;
    private final Subscriber subscriber;

    LocalCache(LocalEntries<V> entries, Subscriber subscriber) {
        this.entries = entries;
        this.subscriber = subscriber;
    }

    /**
     * Returns a key's value, calling the loader if it has to. Null, for no such row, is cached too.
     *
     * @param key the text of the rule's template, such as {@code users::7}
     */
    public @Nullable V get(String key, Supplier<@Nullable V> loader) {
        if (Bypass.isOn() || !isSubscribed()) {
            return loader.get();
        }
        LocalEntries.Entry<V> entry = entries.getOrClaim(key);
        if (entry.isLoaded()) {
            return entry.value();
        }
        Storing storing = Transactions.storing();
        V value = loader.get();
        storing.settle(() -> entries.fill(key, entry, value), () -> { });
        return value;
    }

    /** Drops a key from this process, now and when the transaction ends, without waiting for the service's message. */
    public void invalidate(String key) {
        Transactions.afterwards(committed -> entries.remove(key));
        entries.remove(key);
    }

    /** Whether the channel is being heard. While it is not, every read calls its loader. */
    public boolean isSubscribed() {
        return subscriber.isHeard();
    }
}
