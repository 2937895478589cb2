package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonParseException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.ReturnType;

/** A rule's bloom filter. */
final class Filter {
    private static final Duration VIEW_TTL = Duration.ofMillis(100);
    // Spring Data Redis has no BITFIELD_RO, and a full Redis refuses BITFIELD. A script reaches it with either driver.
    private static final byte[] BITFIELD_RO = Bytes.of("return redis.call('BITFIELD_RO', KEYS[1], unpack(ARGV))");

    private final Redis redis;
    private final String prefix;
    private final byte[] stateKey;
    private final Pattern keys;
    private final Duration maxLag;
    private final Warning unreadable = new Warning();
    private volatile @Nullable View view;

    /** The generation that could answer at a time, if any. */
    private record View(@Nullable Generation answering, long readAt) {
        boolean isRecent() {
            return System.nanoTime() - readAt < VIEW_TTL.toNanos();
        }
    }

    Filter(Redis redis, String name, CacheOptions.FilterRule rule, Duration maxLag) {
        this.redis = redis;
        this.maxLag = maxLag;
        prefix = "rebuilder:" + name + ":bloom:" + rule.name() + ":";
        stateKey = Bytes.of("rebuilder:" + name + ":rule:" + rule.name());
        keys = rule.keys();
    }

    /** Whether a key is one of the rule's. The filter knows no others. */
    private boolean covers(byte[] key) {
        return keys.matcher(Bytes.text(key)).matches();
    }

    /** Whether the filter answers "absent". One that fails denies nothing. */
    boolean denies(byte[] key) {
        if (!covers(key)) {
            return false;
        }
        try {
            View seen = recentView();
            Generation asked = seen.answering();
            return asked != null && lacks(asked, key) && (seen.isRecent() || asked.equals(readList().current()));
        } catch (RedisFailure e) {
            return false;
        } catch (IllegalStateException e) {
            unreadable.log(String.valueOf(e.getMessage()));
            return false;
        }
    }

    /** Adds a key to every generation, also to one that is announced meanwhile. */
    void add(byte[] key) {
        if (!covers(key)) {
            return;
        }
        Set<String> done = new HashSet<>();
        while (true) {
            FilterList list = readList();
            List<Generation> todo = list.all().stream().filter(generation -> !done.contains(generation.id())).toList();
            if (todo.isEmpty()) {
                if (!list.settled()) {
                    Interrupts.sleep(2 * VIEW_TTL.toMillis());
                }
                return;
            }
            for (Generation generation : todo) {
                Stream<byte[]> offsets = Arrays.stream(generation.offsets(key)).mapToObj(Bytes::of);
                Script.ADD.run(redis, Stream.concat(Stream.of(shard(generation, key)), offsets).toArray(byte[][]::new));
                done.add(generation.id());
            }
        }
    }

    private boolean lacks(Generation generation, byte[] key) {
        byte[] shard = shard(generation, key);
        List<byte[]> arguments = new ArrayList<>(List.of(shard, Bytes.of("GET"), Bytes.of("u1"), Bytes.of(0)));
        for (long offset : generation.offsets(key)) {
            Collections.addAll(arguments, Bytes.of("GET"), Bytes.of("u1"), Bytes.of(offset));
        }
        List<Long> bits = redis.call(shard,
                c -> c.scriptingCommands().eval(BITFIELD_RO, ReturnType.MULTI, 1, arguments.toArray(byte[][]::new)));
        boolean complete = bits.get(0) == 1;
        return complete && bits.contains(0L);
    }

    private View recentView() {
        View seen = view;
        if (seen == null || !seen.isRecent()) {
            long now = System.nanoTime();
            seen = new View(watermarkIsNear() ? readList().current() : null, now);
            view = seen;
        }
        return seen;
    }

    private boolean watermarkIsNear() {
        byte[] watermark = redis.call(stateKey, c -> c.hashCommands().hGet(stateKey, Bytes.of("watermark")));
        try {
            return watermark != null
                    && Math.abs(System.currentTimeMillis() - Long.parseLong(new String(watermark, UTF_8))) <= maxLag.toMillis();
        } catch (NumberFormatException e) {
            return false;
        }
    }

    private FilterList readList() {
        try {
            return FilterList.parse(redis.get(Bytes.of(prefix + "list")));
        } catch (JsonParseException e) {
            throw new IllegalStateException(prefix + "list cannot be read (" + e.getMessage()
                    + "); upgrade the client, or UNLINK the list if it is damaged", e);
        }
    }

    private byte[] shard(Generation generation, byte[] key) {
        return Bytes.of(prefix + generation.id() + ":" + generation.shard(key));
    }
}
