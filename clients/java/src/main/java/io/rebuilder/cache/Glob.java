package io.rebuilder.cache;

import com.google.gson.JsonParseException;
import java.util.ArrayList;
import java.util.List;

/** A pattern in which only an unescaped {@code *} is special. It is held as the literal parts around the stars. */
record Glob(List<String> parts) {
    static Glob parse(String pattern) {
        List<String> parts = new ArrayList<>();
        StringBuilder part = new StringBuilder();
        boolean escaped = false;
        for (char c : pattern.toCharArray()) {
            if (!escaped && c == '*') {
                parts.add(part.toString());
                part.setLength(0);
            } else if (escaped || c != '\\') {
                part.append(c);
            }
            escaped = !escaped && c == '\\';
        }
        if (escaped) {
            throw new JsonParseException("a pattern ends in a backslash");
        }
        parts.add(part.toString());
        return new Glob(parts);
    }

    boolean matches(String key) {
        String first = parts.get(0);
        if (parts.size() == 1 || !key.startsWith(first)) {
            return key.equals(first);
        }
        int from = first.length();
        for (String part : parts.subList(1, parts.size() - 1)) {
            int at = key.indexOf(part, from);
            if (at < 0) {
                return false;
            }
            from = at + part.length();
        }
        String last = parts.get(parts.size() - 1);
        return key.length() - last.length() >= from && key.endsWith(last);
    }
}
