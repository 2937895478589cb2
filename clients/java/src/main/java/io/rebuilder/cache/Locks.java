package io.rebuilder.cache;

import java.security.SecureRandom;
import java.util.Arrays;
import java.util.HexFormat;
import org.springframework.data.redis.connection.ClusterSlotHashUtil;

/** The names of locks, and what a lock may hold. */
final class Locks {
    static final String NOT_FOUND = "1n";
    static final String APPLICATION = "1a:";
    static final String WORKER = "1w:";

    private static final int[] TAGS = tags();
    private static final SecureRandom RANDOM = new SecureRandom();

    private Locks() { }

    static byte[] of(byte[] key) {
        return Bytes.join(Bytes.of("mutex:key:{" + TAGS[ClusterSlotHashUtil.calculateSlot(key)] + "}:"), key);
    }

    /** A SCAN pattern for the locks of the keys that match another. */
    static byte[] matching(byte[] pattern) {
        return Bytes.join(Bytes.of("mutex:key:{*}:"), pattern);
    }

    static String newToken() {
        byte[] random = new byte[16];
        RANDOM.nextBytes(random);
        return APPLICATION + HexFormat.of().formatHex(random);
    }

    static boolean isKnown(String holder) {
        return holder.equals(NOT_FOUND) || holder.startsWith(APPLICATION) || holder.startsWith(WORKER);
    }

    /** For each slot, the smallest number whose digits fall in it. */
    private static int[] tags() {
        int[] tags = new int[ClusterSlotHashUtil.SLOT_COUNT];
        Arrays.fill(tags, -1);
        int missing = tags.length;
        for (int tag = 0; missing > 0; tag++) {
            int slot = ClusterSlotHashUtil.calculateSlot(Bytes.of(tag));
            if (tags[slot] < 0) {
                tags[slot] = tag;
                missing--;
            }
        }
        return tags;
    }
}
