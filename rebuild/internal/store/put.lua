-- Stores each collection whose lock is still ours, and frees that lock.
-- KEYS: the locks, then their keys.
-- ARGV: token, the type, whether to overwrite in place, the members of a big collection,
-- the size above which to drain, the commands that add and remove members;
-- then for each key its TTL in ms, a count, and that many items.
local token, shape, in_place = ARGV[1], ARGV[2], ARGV[3] == '1'
local big_members, drain_above, add, remove = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6], ARGV[7]
-- A full Redis judges a script by its first write. This one changes nothing, and is refused.
redis.call('SET', KEYS[1], '', redis.call('EXISTS', KEYS[1]) == 1 and 'NX' or 'XX')
-- One command for all locks costs far less than one for each.
local locks, keys = {unpack(KEYS, 1, #KEYS / 2)}, {unpack(KEYS, #KEYS / 2 + 1)}
local holders = redis.call('MGET', unpack(locks))

-- A key's type, and its members if it is a collection.
local count = {hash = 'HLEN', set = 'SCARD', zset = 'ZCARD', list = 'LLEN'}
local function size(key)
  local kind = redis.call('TYPE', key).ok
  return kind, count[kind] and redis.call(count[kind], key) or 0
end

-- Runs a command on list[first..last], in pieces that fit Lua's stack and keep pairs together.
local function each(command, key, list, first, last)
  for i = first, last, 1000 do
    redis.call(command, key, unpack(list, i, math.min(i + 999, last)))
  end
end

-- Never lets the collection become empty, which would reset its idle time.
local function overwrite(key, old_size, first, last)
  if shape == 'list' then
    each('RPUSH', key, ARGV, first, last)
    redis.call('LTRIM', key, old_size, -1)
    return
  end
  local old = shape == 'zset' and redis.call('ZRANGE', key, 0, -1) or redis.call(shape == 'hash' and 'HKEYS' or 'SMEMBERS', key)
  local keep, gone = {}, {}
  for i = shape == 'zset' and first + 1 or first, last, shape == 'set' and 1 or 2 do
    keep[ARGV[i]] = true
  end
  for _, member in ipairs(old) do
    if not keep[member] then
      gone[#gone + 1] = member
    end
  end
  each(add, key, ARGV, first, last)
  each(remove, key, gone, 1, #gone)
end

local function put(key, ttl, first, last)
  local kind, old_size = size(key)
  if old_size > drain_above then
    return 'b'
  end
  if last < first then
    redis.call('UNLINK', key)
    return 'd'
  end
  if in_place and kind == shape and old_size <= big_members then
    overwrite(key, old_size, first, last)
  else
    redis.call('UNLINK', key)
    each(add, key, ARGV, first, last)
  end
  if ttl == '0' then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, ttl)
  end
  return 's'
end

local outcomes, spent, at = {}, {}, 8
for i, key in ipairs(keys) do
  local last, outcome = at + 1 + tonumber(ARGV[at + 1]), 'r'
  if holders[i] == token then
    outcome = put(key, ARGV[at], at + 2, last)
    if outcome ~= 'b' then
      spent[#spent + 1] = locks[i]
    end
  end
  outcomes[i], at = outcome, last + 1
end
if #spent > 0 then
  redis.call('UNLINK', unpack(spent))
end
return table.concat(outcomes)
