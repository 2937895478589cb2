-- Revokes each key's lease, and then deletes the key or takes its lock. The letter of a key that was there is in upper case.
-- KEYS: the locks, then their keys. Where those are left out, none counts as being there.
-- ARGV: token, lock TTL in ms, which keys are wanted, hot_within in seconds, what to do about
-- another worker's lock, the type, the size above which to patch, and above which to drain, the number of locks.
local token, lock_ttl, want, hot_within, conflict = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]
local shape, patch_above, drain_above, n = ARGV[6], tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local call, KEYS = redis.call, KEYS

-- A key's type, and its members if it is a collection.
local count = {hash = 'HLEN', set = 'SCARD', zset = 'ZCARD', list = 'LLEN'}
local function size(key)
  local kind = call('TYPE', key).ok
  return kind, count[kind] and call(count[kind], key) or 0
end

local function is_hot(key)
  local idle = redis.pcall('OBJECT', 'IDLETIME', key)
  if type(idle) == 'number' then
    return idle <= hot_within
  end
  -- Under an LFU policy a new key counts 5, reads raise that, and time lowers it.
  local frequency = redis.pcall('OBJECT', 'FREQ', key)
  return type(frequency) ~= 'number' or frequency > 5
end

-- Takes the first so many of some locks. Where there is no MSETEX, or the user may not run it, each takes a SET.
local function take(locks, many)
  if many > 1 and select(2, pcall(redis.acl_check_cmd, 'MSETEX', 1, locks[1], token)) == true then
    local arguments = {}
    for i = 1, many do
      arguments[2 * i - 1], arguments[2 * i] = locks[i], token
    end
    arguments[2 * many + 1], arguments[2 * many + 2] = 'PX', lock_ttl
    if redis.pcall('MSETEX', many, unpack(arguments)) == 1 then
      return
    end
  end
  for i = 1, many do
    call('SET', locks[i], token, 'PX', lock_ttl)
  end
end

-- A full Redis judges a script by its first write. This one changes nothing, and is refused.
-- So it is by a replica, which could otherwise answer for keys that it does not have yet.
call('SET', KEYS[1], '', call('EXISTS', KEYS[1]) == 1 and 'NX' or 'XX')

-- One command for all locks, or all keys, costs far less than one for each.
local held = call('EXISTS', unpack(KEYS, 1, n)) > 0
local holders = held and call('MGET', unpack(KEYS, 1, n)) or {}
local present = #KEYS > n and call('EXISTS', unpack(KEYS, n + 1)) or 0

-- Most batches of a backlog or a backfill are all alike.
if not held and present == 0 and (want == 'all' or want == 'missing') then
  take(KEYS, n)
  return string.rep('l', n)
elseif not held and present == n and (want == 'all' or want == 'cached') and patch_above < 0 then
  take(KEYS, n)
  return string.rep('L', n)
end

local wanted = {}
local function claim(lock, key, holder, exists)
  if want == 'missing' and exists then
    return 'k'
  end
  local contested = holder ~= token and holder and string.sub(holder, 1, 3) == '1w:'

  if (want == 'cached' and not exists) or (want == 'hot' and not (exists and is_hot(key))) then
    if holder and not (contested and conflict == 'spare') then
      call('UNLINK', lock)
    end
    if exists then
      if select(2, size(key)) > drain_above then
        return 'b'
      end
      call('UNLINK', key)
    end
    return 'd'
  end

  if contested and conflict ~= 'steal' then
    return 'w'
  end
  wanted[#wanted + 1] = lock
  if exists and patch_above >= 0 then
    local kind, members = size(key)
    if kind == shape and members > patch_above then
      return 'p'
    end
  end
  return 'l'
end

local outcomes = {}
for i = 1, n do
  local key = KEYS[n + i]
  local exists = present == n or present > 0 and call('EXISTS', key) == 1
  local outcome = claim(KEYS[i], key, holders[i], exists)
  outcomes[i] = exists and string.upper(outcome) or outcome
end
take(wanted, #wanted)
return table.concat(outcomes)
