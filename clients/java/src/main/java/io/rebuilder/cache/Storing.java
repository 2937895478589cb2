package io.rebuilder.cache;

/** When a value that this thread loads may be stored. */
enum Storing {
    /** No transaction is open. */
    NOW,
    /** Each SELECT sees the latest commits, but also this transaction's own writes, which a rollback would undo unseen. */
    AT_COMMIT,
    /** The load may see rows that are older than its lease. */
    NEVER;

    /** Runs exactly one of the two, now or when the transaction ends. */
    void settle(Runnable store, Runnable discard) {
        if (this == NOW) {
            store.run();
        } else if (this == NEVER || !Transactions.afterwards(committed -> (committed ? store : discard).run())) {
            discard.run();
        }
    }
}
