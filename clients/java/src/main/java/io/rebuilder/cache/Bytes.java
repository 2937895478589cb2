package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** Keys and arguments as Redis takes them. */
final class Bytes {
    // A serialised String has these bytes, then two of length, and then its text.
    private static final byte[] JAVA_START = {(byte) 0xac, (byte) 0xed, 0, 5, 't'};
    private static final int JAVA_TEXT = JAVA_START.length + 2;

    private Bytes() { }

    static byte[] of(String text) {
        return text.getBytes(UTF_8);
    }

    static byte[] of(long number) {
        return of(Long.toString(number));
    }

    /** The text of a key, also of one that is a serialised String. */
    static String text(byte[] key) {
        int start = isJava(key) ? JAVA_TEXT : 0;
        return new String(key, start, key.length - start, UTF_8);
    }

    /** Has a pattern that was serialised as a String match keys of any length. */
    static byte[] ofAnyLength(byte[] pattern) {
        if (isJava(pattern)) {
            Arrays.fill(pattern, JAVA_START.length, JAVA_TEXT, (byte) '?');
        }
        return pattern;
    }

    private static boolean isJava(byte[] key) {
        return key.length >= JAVA_TEXT && Arrays.equals(key, 0, JAVA_START.length, JAVA_START, 0, JAVA_START.length);
    }

    static byte[] join(byte[] first, byte[] second) {
        return ByteBuffer.allocate(first.length + second.length).put(first).put(second).array();
    }
}
