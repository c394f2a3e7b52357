-- One limit, as a hash. Times are microseconds on this server's clock, which a
-- Lua number holds exactly. docs/processes.md describes the fields.
local key, op, caller = KEYS[1], ARGV[1], ARGV[2]
local cost = tonumber(ARGV[3])  -- the time in which the permits asked for are earned
local slack = tonumber(ARGV[4]) -- the time in which the rest of the burst is
local span = tonumber(ARGV[5])  -- the longest wait to reserve, or the length of a hold

local stored = redis.pcall('HMGET', key, 'v', 'since', 'full', 'hold', 'last')
if stored.err or (stored[1] ~= '1' and redis.call('EXISTS', key) == 1) then
  return redis.error_reply('NOTDRIP the key holds something else, or a later format')
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local since = tonumber(stored[2]) or now
local full, hold = tonumber(stored[3]) or 0, tonumber(stored[4]) or 0
local due = math.max(now, hold, full - slack)

local function whole(n) return string.format('%.0f', n) end

local function save(last)
  redis.call('HSET', key, 'v', '1', 'since', whole(since), 'full', whole(full), 'hold', whole(hold), 'last', last)
  redis.call('PEXPIREAT', key, whole(full / 1000 + 1000))
end

if op == 'take' and due - now <= span then
  full = math.max(full, due) + cost
  save(caller)
elseif op == 'cancel' and stored[5] == caller then
  -- Only the end of the line can be given back. Clearing "last" makes this safe to run twice.
  full = full - cost
  save('')
elseif op == 'hold' then
  hold = math.max(hold, now + span)
  full = math.max(full, hold + slack)
  save('')
end
return {now, due, hold, since}
