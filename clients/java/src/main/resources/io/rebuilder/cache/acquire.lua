#!lua flags=allow-oom
-- Takes a lock if it is free, and returns what it holds. KEYS: lock. ARGV: token, TTL in ms.
return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'GET', 'PX', ARGV[2]) or ARGV[1]
