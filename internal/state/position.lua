#!lua flags=allow-oom
-- A SET that a full Redis allows. KEYS: the position. ARGV: its bytes.
return redis.call('SET', KEYS[1], ARGV[1])
