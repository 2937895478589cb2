/** A client of rebuilder's protocol, on Spring Data Redis. Start at {@link io.rebuilder.cache.RebuilderClient}. */
@NullMarked
package io.rebuilder.cache;

import org.jspecify.annotations.NullMarked;
