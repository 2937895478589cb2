package io.rebuilder.cache;

import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A client's threads. They are daemons that end when idle, so nothing has to stop them. */
final class Background implements Executor {
    private final ExecutorService workers = Executors.newCachedThreadPool(Background::daemon);
    // The timer only hands work over, so that a silent master delays no other master's renewals.
    private final ScheduledThreadPoolExecutor timer = new ScheduledThreadPoolExecutor(1, Background::daemon);

    Background() {
        timer.setRemoveOnCancelPolicy(true);
        timer.setKeepAliveTime(1, TimeUnit.MINUTES);
        timer.allowCoreThreadTimeOut(true);
    }

    @Override
    public void execute(Runnable work) {
        workers.execute(work);
    }

    Future<?> after(Duration delay, Runnable work) {
        return timer.schedule(() -> execute(work), delay.toNanos(), TimeUnit.NANOSECONDS);
    }

    Future<?> every(Duration period, Runnable work) {
        return timer.scheduleWithFixedDelay(() -> execute(work), period.toNanos(), period.toNanos(), TimeUnit.NANOSECONDS);
    }

    private static Thread daemon(Runnable work) {
        Thread thread = new Thread(work, "rebuilder");
        thread.setDaemon(true);
        return thread;
    }
}
