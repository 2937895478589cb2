#!lua flags=allow-oom
-- Changes a hash if it is still as the caller read it. The queues, which may have thousands of
-- fields and alone begin with "q", are neither compared nor returned.
-- KEYS: the hash. ARGV: the digest that was read, or '' only to read; a TTL in ms, or 0; the most fields that
-- the hash may grow to, or 0; a count, and that many fields to delete; then fields and values to set.
-- Returns 'ok', 'full', or if the digest differs: the fields and values, the present digest, and Redis's time.
local key, limit, first_set = KEYS[1], tonumber(ARGV[3]) or 0, 5 + (tonumber(ARGV[4]) or 0)
local cursor, fields = '0', {}
repeat
  local page = redis.call('HSCAN', key, cursor, 'MATCH', '[^q]*', 'COUNT', 10000)
  for _, item in ipairs(page[2]) do
    fields[#fields + 1] = item
  end
  cursor = page[1]
until cursor == '0'
local digest = redis.sha1hex(table.concat(fields, '\0'))
if digest ~= ARGV[1] then
  local now = redis.call('TIME')
  local n = #fields
  fields[n + 1], fields[n + 2], fields[n + 3] = digest, now[1], now[2]
  return fields
end

if limit > 0 then
  local size = redis.call('HLEN', key)
  for i = first_set, #ARGV, 2 do
    size = size + 1 - redis.call('HEXISTS', key, ARGV[i])
  end
  if size > limit then
    return {'full'}
  end
end
for i = 5, first_set - 1 do
  redis.call('HDEL', key, ARGV[i])
end
for i = first_set, #ARGV, 2 do
  redis.call('HSET', key, ARGV[i], ARGV[i + 1])
end
if ARGV[2] ~= '0' then
  redis.call('PEXPIRE', key, ARGV[2])
end
return {'ok'}
