package io.rebuilder.cache;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Locale;
import java.util.Objects;
import org.springframework.data.redis.connection.ReturnType;

/** The protocol's scripts. Each file is a copy of the Go client's. */
enum Script {
    ACQUIRE(1, ReturnType.VALUE),
    RENEW(1, ReturnType.INTEGER),
    RELEASE(1, ReturnType.INTEGER),
    STORE(2, ReturnType.INTEGER),
    NOTFOUND(2, ReturnType.INTEGER),
    ADD(1, ReturnType.INTEGER);

    private final int keys;
    private final ReturnType reply;
    private final byte[] source;

    Script(int keys, ReturnType reply) {
        this.keys = keys;
        this.reply = reply;
        String file = name().toLowerCase(Locale.ROOT) + ".lua";
        try (InputStream in = Objects.requireNonNull(Script.class.getResourceAsStream(file), file)) {
            source = in.readAllBytes();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    <T> T run(Redis redis, byte[]... keysAndArguments) {
        return redis.call(keysAndArguments[0], c -> c.scriptingCommands().<T>eval(source, reply, keys, keysAndArguments));
    }
}
