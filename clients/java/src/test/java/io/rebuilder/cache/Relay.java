package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;

/** A TCP relay to a Redis, which can drop what Redis sends to subscribers and leave their connections open. */
final class Relay implements AutoCloseable {
    private final ServerSocket server;
    private final List<Socket> sockets = new CopyOnWriteArrayList<>();
    private final Set<Socket> subscribers = ConcurrentHashMap.newKeySet();
    private final Set<Socket> silent = ConcurrentHashMap.newKeySet();
    private volatile boolean silencing;

    Relay(RedisServer redis) throws IOException {
        server = new ServerSocket(0, 0, InetAddress.getByName(RedisServer.HOST));
        Threads.start(() -> Threads.call(() -> {
            while (true) {
                Socket client = server.accept();
                Socket upstream = new Socket(RedisServer.HOST, redis.port());
                Collections.addAll(sockets, client, upstream);
                Threads.start(() -> Threads.call(() -> copy(client, upstream)));
                Threads.start(() -> Threads.call(() -> copy(upstream, client)));
            }
        }));
    }

    RedisStandaloneConfiguration address() {
        return new RedisStandaloneConfiguration(RedisServer.HOST, server.getLocalPort());
    }

    /** A connection that has lost anything stays silent for good. */
    void silenceSubscribers(boolean on) {
        silencing = on;
    }

    @Override
    public void close() throws IOException {
        server.close();
        for (Socket socket : sockets) {
            socket.close();
        }
    }

    private Void copy(Socket from, Socket to) throws IOException {
        byte[] buffer = new byte[8192];
        for (int n = from.getInputStream().read(buffer); n > 0; n = from.getInputStream().read(buffer)) {
            if (new String(buffer, 0, n, UTF_8).contains("\r\nSUBSCRIBE\r\n")) {
                subscribers.add(from);
            }
            if (silencing && subscribers.contains(to)) {
                silent.add(to);
            }
            if (!silent.contains(to)) {
                to.getOutputStream().write(buffer, 0, n);
            }
        }
        return null;
    }
}
