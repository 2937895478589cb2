-- Stores each string whose lock is still ours, and frees that lock.
-- KEYS: the locks, then their keys.
-- ARGV: token, the bytes of a big string; then for each key its TTL in ms and its value. A TTL of -1 removes the key.
local call, KEYS, ARGV = redis.call, KEYS, ARGV
local token, big_bytes, n = ARGV[1], tonumber(ARGV[2]), #KEYS / 2
-- A full Redis judges a script by its first write. This one changes nothing, and is refused.
call('SET', KEYS[1], '', call('EXISTS', KEYS[1]) == 1 and 'NX' or 'XX')
-- One command for all locks, or all keys, costs far less than one for each.
local holders, all_new = call('MGET', unpack(KEYS, 1, n)), call('EXISTS', unpack(KEYS, n + 1)) == 0

local outcomes, spent, many = {}, {}, 0
for i = 1, n do
  local key, ttl, value, outcome = KEYS[n + i], ARGV[2 * i + 1], ARGV[2 * i + 2], 'r'
  if holders[i] == token then
    local old_size = all_new and 0 or redis.pcall('STRLEN', key)
    if ttl == '-1' or type(old_size) ~= 'number' or old_size > big_bytes then
      call('UNLINK', key)
    end
    if ttl == '0' then
      call('SET', key, value)
    elseif ttl ~= '-1' then
      call('SET', key, value, 'PX', ttl)
    end
    many = many + 1
    spent[many], outcome = KEYS[i], ttl == '-1' and 'd' or 's'
  end
  outcomes[i] = outcome
end
if many > 0 then
  call('UNLINK', unpack(spent))
end
return table.concat(outcomes)
