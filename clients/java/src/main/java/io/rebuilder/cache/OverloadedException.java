package io.rebuilder.cache;

import org.springframework.dao.TransientDataAccessException;

/** A read that Redis could not coordinate was refused, since direct loads are at their limit. */
public final class OverloadedException extends TransientDataAccessException {
    private static final long serialVersionUID = 1;

    OverloadedException() {
        super("Redis cannot serve this read, and direct loads are at their limit; try again, or raise directLoads");
    }
}
