-- Returns the strings that KEYS hold.
-- This changes nothing. A replica refuses it, which could otherwise answer with what its master no longer has.
redis.call('SET', KEYS[1], '', redis.call('EXISTS', KEYS[1]) == 1 and 'NX' or 'XX')
return redis.call('MGET', unpack(KEYS))
