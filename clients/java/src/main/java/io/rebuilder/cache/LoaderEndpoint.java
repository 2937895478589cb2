package io.rebuilder.cache;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonPrimitive;
import java.io.IOException;
import java.io.InputStream;
import java.lang.System.Logger.Level;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.util.Assert;
import org.springframework.util.ObjectUtils;

/**
 * Answers the service's calls to a rule's {@code loader}. Mount it with {@link LoaderServlet}, or call {@link #handle}.
 *
 * <p>A rule's function runs on the request's thread, where every cache of this library is bypassed. It may therefore
 * call a {@code @Cacheable} method, unless that is {@code @Async}: on another thread it would return the old, cached value.
 * Null or an empty {@code Optional} means that there is no such row.
 */
public final class LoaderEndpoint {
    private static final int MAX_BODY = 1 << 20;

    private final byte[] authorization;
    private final Map<String, Function<List<RequestedKey>, JsonObject>> rules = new ConcurrentHashMap<>();

    /** An HTTP status, with a body of type {@code application/json}. */
    public record Reply(int status, String json) {
        private static Reply of(int status, String member, JsonElement value) {
            JsonObject json = new JsonObject();
            json.add(member, value);
            return new Reply(status, json.toString());
        }

        private static Reply error(int status, String text) {
            return of(status, "error", new JsonPrimitive(text));
        }
    }

    /** Makes an endpoint for the calls that bear a token, which is the rule's {@code loader.token}. */
    public LoaderEndpoint(String token) {
        Assert.hasText(token, "the loader's token is empty; give the rule's loader.token, as in rebuilder.yaml");
        authorization = Bytes.of("Bearer " + token);
    }

    /** Registers a function that loads one key of a rule. */
    public <V> LoaderEndpoint rule(String name, RedisSerializer<V> serializer, Function<RequestedKey, ? extends @Nullable V> load) {
        return batchRule(name, serializer, keys -> {
            Map<String, @Nullable V> values = new HashMap<>();
            keys.forEach(key -> values.put(key.key(), load.apply(key)));
            return values;
        });
    }

    /** Registers a function that loads up to 100 keys, by their text. The service deletes a key that it leaves out. */
    public <V> LoaderEndpoint batchRule(
            String name, RedisSerializer<V> serializer, Function<List<RequestedKey>, Map<String, ? extends @Nullable V>> load) {
        Assert.hasText(name, "the rule's name is empty");
        boolean isNew = rules.putIfAbsent(name, keys -> encode(keys, load.apply(keys), serializer)) == null;
        Assert.isTrue(isNew, () -> "rule \"" + name + "\" is registered twice");
        return this;
    }

    /** Answers a request, given its method and its Authorization header. It reads at most 1 MiB and a byte of the body. */
    public Reply handle(String method, @Nullable String authorizationHeader, InputStream body) throws IOException {
        if (!method.equals("POST")) {
            return Reply.error(405, "use POST");
        }
        // The time that isEqual takes depends only on the length of its first argument.
        if (authorizationHeader == null || !MessageDigest.isEqual(Bytes.of(authorizationHeader), authorization)) {
            return Reply.error(401, "the bearer token is missing or wrong");
        }
        byte[] bytes = body.readNBytes(MAX_BODY + 1);
        if (bytes.length > MAX_BODY) {
            return Reply.error(413, "the body is over 1 MiB");
        }
        try {
            return answer(LoaderRequest.parse(bytes));
        } catch (JsonParseException e) {
            return Reply.error(400, String.valueOf(e.getMessage()));
        }
    }

    private Reply answer(LoaderRequest request) {
        Function<List<RequestedKey>, JsonObject> rule = rules.get(request.rule());
        if (rule == null) {
            return Reply.error(404, "no such rule is registered");
        }
        if (Transactions.storing() != Storing.NOW) {
            return failed(request, "it was called in a transaction, whose rows may be old; mount it outside any", null);
        }
        try {
            return Reply.of(200, "values", Bypass.during(() -> rule.apply(request.keys())));
        } catch (Exception e) {
            // An exception's message may quote a key or a row, so the log gets only its class and its stack.
            Throwable stack = new Throwable(e.getClass().getName());
            stack.setStackTrace(e.getStackTrace());
            return failed(request, "its function or serialiser threw", stack);
        }
    }

    private static Reply failed(LoaderRequest request, String why, @Nullable Throwable stack) {
        Warning.LOG.log(Level.ERROR, "the loader of rule \"" + request.rule() + "\" failed: " + why, stack);
        return Reply.error(500, "the loader failed");
    }

    private static <V> JsonObject encode(
            List<RequestedKey> keys, Map<String, ? extends @Nullable V> loaded, RedisSerializer<V> serializer) {
        JsonObject values = new JsonObject();
        for (RequestedKey key : keys) {
            if (loaded.containsKey(key.key())) {
                @SuppressWarnings("unchecked") // V is Object wherever a function can return an Optional.
                V value = (V) ObjectUtils.unwrapOptional(loaded.get(key.key()));
                values.addProperty(key.key(), value == null ? null : Base64.getEncoder().encodeToString(serializer.serialize(value)));
            }
        }
        return values;
    }
}
