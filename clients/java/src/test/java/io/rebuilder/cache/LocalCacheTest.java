package io.rebuilder.cache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class LocalCacheTest extends RedisFixture {
    private static final List<String> KEYS = List.of("list:7:a", "list:7:b", "list:8:a");

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', value = {
        "{'rule':'list','keys':['list:7:a'],'more':1}|1",
        "{'rule':'list','version':1,'keys':['list:7:a','list:8:a']}|2",
        "{'rule':'list','patterns':['list:7:*']}|2",
        "{'rule':'list','all':true}|3",
        "{'rule':'other','all':true}|0",
        "{'rule':'other','version':2,'keys':[]}|3",
        "{'rule':'list','keys':[7]}|3",
        "{'rule':'list'}|3",
        "{'keys':[]}|3",
        "not JSON|3"})
    void aMessageDropsItsKeys(String message, int dropped) {
        RebuilderClient client = closing(client(FACTORY).build());
        LocalCache<String> local = subscribed(client, "list");
        KEYS.forEach(key -> local.get(key, () -> "old"));
        publish(client, message);
        assertThat(KEYS).filteredOn(key -> local.get(key, () -> "new").equals("new")).hasSize(dropped);
    }

    @ParameterizedTest
    @CsvSource({"a*,a,true", "a*c,abbc,true", "*b*d,abcd,true", "a*a,a,false", "a*b*b,ab,false", "a,ab,false", "a?[b],a?[b],true",
        "a?,ab,false", "a\\*,a*,true", "a\\*,ab,false", "a\\\\*,a\\b,true", "\\a,a,true", "b*,ab,false"})
    void onlyAStarIsSpecial(String pattern, String key, boolean matches) {
        assertThat(Glob.parse(pattern).matches(key)).isEqualTo(matches);
    }

    @ParameterizedTest
    @ValueSource(strings = {"'keys':['k']", "'patterns':['k*']", "'all':true"})
    void aLoadThatAMessageOvertookIsDiscarded(String member) {
        RebuilderClient client = closing(client(FACTORY).build());
        LocalCache<String> local = subscribed(client, "list");
        Gate gate = new Gate();
        CompletableFuture<String> slow = gate.hold(loader -> local.get("k", loader));
        publish(client, "{'rule':'list'," + member + "}");
        gate.open("old");
        assertThat(slow.join()).isEqualTo("old");
        assertThat(local.get("k", () -> null)).isNull();
        assertThat(local.get("k", NO_LOAD)).isNull();
        local.invalidate("k");
        assertThat(local.get("k", () -> "new")).isEqualTo("new");
    }

    @Test
    void lettucesOwnReconnectEmptiesTheCache() {
        LocalCache<String> local = subscribed(closing(client(FACTORY).build()), "list");
        local.get("k", () -> "old");
        REDIS.run("CLIENT", "KILL", "TYPE", "pubsub");
        await().until(() -> local.get("k", () -> "new").equals("new") && local.isSubscribed());
        assertThat(local.get("k", () -> "new")).isEqualTo("new"); // The read above may have come too early to be cached.
        assertThat(local.get("k", NO_LOAD)).isEqualTo("new");
    }

    @ParameterizedTest
    @EnumSource
    void aSilentConnectionIsReplaced(Driver driver) throws IOException {
        Relay relay = closing(new Relay(REDIS));
        RebuilderClient client = closing(client(connect(driver, relay.address())).heartbeat(Duration.ofMillis(200)).build());
        LocalCache<String> local = subscribed(client, "list");
        local.get("k", () -> "old");
        relay.silenceSubscribers(true);
        await().until(() -> !local.isSubscribed());
        assertThat(local.get("k", () -> "first")).isEqualTo("first");
        assertThat(local.get("k", () -> "second")).isEqualTo("second");
        relay.silenceSubscribers(false);
        await().until(local::isSubscribed);
        assertThat(local.get("k", () -> "new")).isEqualTo("new");
    }

    @ParameterizedTest
    @EnumSource
    void probesKeepASubscriptionAndCloseEndsIt(Driver driver) {
        RedisServer server = closing(new RedisServer());
        RebuilderClient client = closing(client(connect(driver, server.address())).heartbeat(Duration.ofMillis(200)).build());
        LocalCache<String> local = subscribed(client, "list");
        await().until(() -> {
            Object channels = server.calls("subscribe");
            long probes = server.calls("publish");
            await().until(() -> server.calls("publish") >= probes + 5);
            return local.isSubscribed() && channels.equals(server.calls("subscribe"));
        });
        client.close();
        assertThat(local.isSubscribed()).isFalse();
        await().until(() -> server.run("PUBSUB", "CHANNELS").equals(List.of()));
    }

    @Test
    void itsSizeIsBounded() {
        LocalCache<String> local = subscribed(closing(client(FACTORY).build()), "list");
        IntStream.range(0, 1000).forEach(i -> local.get("k" + i, () -> "old"));
        await().until(() -> IntStream.range(0, 1000).filter(i -> "old".equals(local.get("k" + i, () -> "new"))).count() <= 10);
    }

    private static LocalCache<String> subscribed(RebuilderClient client, String rule) {
        LocalCache<String> local = client.localCache("evictions", rule, 10, HOUR);
        await().until(local::isSubscribed);
        return local;
    }

    /** Returns once a client has handled a message, which a later one for another of its caches shows. */
    private static void publish(RebuilderClient client, String message) {
        REDIS.run("PUBLISH", "evictions", message.replace('\'', '"'));
        LocalCache<String> marker = subscribed(client, "marker");
        for (String round : List.of("first", "second")) { // The message itself may end the first.
            marker.get(round, () -> "cached");
            REDIS.run("PUBLISH", "evictions", "{\"rule\":\"marker\",\"all\":true}");
            await().until(() -> marker.get(round, () -> "dropped").equals("dropped"));
        }
    }
}
