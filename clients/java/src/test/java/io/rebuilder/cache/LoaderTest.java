package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.google.gson.JsonParseException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Base64;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.cache.Cache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.mock.web.MockHttpServletRequest;
import org.springframework.mock.web.MockHttpServletResponse;

class LoaderTest extends RedisFixture {
    private final LoaderEndpoint endpoint =
            new LoaderEndpoint("secret").rule("user", RedisSerializer.string(), key -> key.column("id").equals("7") ? "Ann" : null);

    static String call(int... ids) {
        return IntStream.of(ids).mapToObj(id -> "{'key':'users::%d','columns':{'id':'%d'},'more':1}".formatted(id, id))
                .collect(Collectors.joining(",", "{'version':1,'rule':'user','more':[],'keys':[", "]}"));
    }

    /** Posts JSON that is written with single quotes. */
    static LoaderEndpoint.Reply post(LoaderEndpoint to, String json) {
        return Threads.call(() -> to.handle("POST", "Bearer secret", new ByteArrayInputStream(Bytes.of(json.replace('\'', '"')))));
    }

    @Test
    void answersWithBase64OrNull() {
        assertThat(post(endpoint, call(7, 8)))
                .isEqualTo(new LoaderEndpoint.Reply(200, "{\"values\":{\"users::7\":\"QW5u\",\"users::8\":null}}"));
    }

    @Test
    void aBatchMayLeaveKeysOut() {
        LoaderEndpoint batch = new LoaderEndpoint("secret").batchRule("user", RedisSerializer.java(),
                keys -> Map.of("users::7", Optional.empty(), "unasked", "v"));
        assertThat(post(batch, call(7, 8)).json()).isEqualTo("{\"values\":{\"users::7\":null}}");
    }

    @Test
    void bypassesEveryCacheOnItsThread() {
        RebuilderClient client = closing(client(FACTORY).build());
        RebuilderCacheManager caches = client.cacheManager(RedisCacheConfiguration.defaultCacheConfig()).build();
        Cache cache = caches.getCache("users");
        LocalCache<String> local = client.localCache("evictions", "user", 10, HOUR);
        await().until(local::isSubscribed);
        local.get("users::7", () -> cache.get(7, () -> "old"));
        REDIS.setLock("users::7", "1w:worker");

        LoaderEndpoint.Reply reply = post(new LoaderEndpoint("secret").rule("user", caches.serializer("users"), key -> {
            assertThat(cache.get(7)).isNull();
            cache.put(7, "put");
            return local.get(key.key(), () -> cache.get(7, () -> "new"));
        }), call(7));
        assertThat(reply.json()).contains(Base64.getEncoder().encodeToString(RedisSerializer.java().serialize("new")));
        assertThat(cache.get(7, NO_LOAD::get)).isEqualTo("old");
        assertThat(REDIS.lock("users::7")).isEqualTo("1w:worker");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', value = {
        "``|must be an object",
        "{'version':1|not JSON",
        "{version:1}|not JSON",
        "{'version':1,'rule':'user','keys':[]} x|not JSON",
        "{'version':2,'rule':'user','keys':[]}|version must be 1",
        "{'version':'1','rule':'user','keys':[]}|version must be 1",
        "{'rule':'user','keys':[]}|version must be 1",
        "{'version':1,'keys':[]}|rule must be a string",
        "{'version':1,'rule':'user'}|keys must be an array",
        "{'version':1,'rule':'user','keys':[null]}|must be an object",
        "{'version':1,'rule':'user','keys':[{'key':'k','columns':{'id':7}}]}|columns must be a string"})
    void namesWhatIsWrongWithABody(String body, String cause) {
        LoaderEndpoint.Reply reply = post(endpoint, body);
        assertThat(reply.status()).isEqualTo(400);
        assertThat(reply.json()).contains(cause);
    }

    @Test
    void limitsTheKeysAndTheBody() throws IOException {
        assertThat(post(endpoint, call(IntStream.range(0, 100).toArray())).status()).isEqualTo(200);
        assertThat(post(endpoint, call(IntStream.range(0, 101).toArray())).status()).isEqualTo(400);
        assertThat(post(endpoint, call(7) + " ".repeat((1 << 20) - call(7).length())).status()).isEqualTo(200);
        InputStream big = new ByteArrayInputStream(new byte[2 << 20]);
        assertThat(endpoint.handle("POST", "Bearer secret", big).status()).isEqualTo(413);
        assertThat(big.available()).isPositive();
    }

    @Test
    void anUnknownRuleIsNotFound() {
        assertThat(post(endpoint, call(7).replace("'user'", "'order'")).status()).isEqualTo(404);
    }

    @Test
    void aFailureGivesNoDetail() {
        LoaderEndpoint failing = new LoaderEndpoint("secret").rule("user", RedisSerializer.string(), key -> {
            throw new JsonParseException("row data");
        });
        assertThat(post(failing, call(7))).isEqualTo(new LoaderEndpoint.Reply(500, "{\"error\":\"the loader failed\"}"));
        assertThat(Bypass.isOn()).isFalse();
    }

    @ParameterizedTest
    @CsvSource({"POST,Bearer secret,200", "GET,Bearer secret,405", "POST,,401", "POST,Bearer secre,401", "POST,secret,401"})
    void theServletChecksMethodAndToken(String method, String authorization, int status) throws Exception {
        MockHttpServletRequest request = new MockHttpServletRequest(method, "/cache/load");
        if (authorization != null) {
            request.addHeader("Authorization", authorization);
        }
        request.setContent(Bytes.of(call(7).replace('\'', '"')));
        MockHttpServletResponse response = new MockHttpServletResponse();
        new LoaderServlet(endpoint).service(request, response);
        assertThat(response.getStatus()).isEqualTo(status);
        assertThat(response.getContentAsString().contains("QW5u")).isEqualTo(status == 200);
    }

    @Test
    void refusesAnEmptyTokenAndARuleTwice() {
        assertThatThrownBy(() -> new LoaderEndpoint(" ")).hasMessageContaining("token is empty");
        assertThatThrownBy(() -> endpoint.rule("user", RedisSerializer.string(), key -> "")).hasMessageContaining("twice");
    }
}
