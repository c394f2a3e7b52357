-- One call on one calendar.
--
-- ARGV is the caller's name, the number of its call, and its size. Then come a time that
-- it has had from TIME and the next two resets after that, or zeros. The rest are orders:
--
--   add PERIOD N   adds N, which may be negative, if the period is still PERIOD or that is 0
--   take N         takes N if they fit, and those of every take before it did
--
-- The reply is the time, the period, when it ends, and how many takes fitted. If the period
-- is 0, nothing was done: the script needs the resets that follow the time in the reply.
--
-- Stored form, format "calendar 1": a hash, which expires ten seconds after its period ends.
-- Processes of different releases share it and refuse any other v, so add fields and leave
-- these as they are. Times go by TIME.
--
--   v       calendar 1
--   period  when the period was first used, which names it
--   used    the permits taken in it, which a debt can make more than the size
--   ends    when it ends, or 0 if none has begun
--   asked   when ends was worked out; if that is in the future, the clock has been set back
--   calls   each caller's latest call, as prelude.lua describes

local FORMAT, PLENTY = 'calendar 1', 1e15

local caller, number, size = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local after, nextReset, secondReset = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

local stored = read(FORMAT, {'period', 'used', 'ends', 'asked', 'calls'})
local function field(name) return assert(tonumber(stored[name] or 0), name .. ' is not a number') end
local period, used, ends, asked = field('period'), field('used'), field('ends'), field('asked')

local now = clock()
local repeated, remember = recall(stored.calls, caller, number, now)
if repeated then return {now, unpack(words(repeated))} end

if after <= now and now < nextReset then
  if now >= ends then
    period, used, ends, asked = now, 0, nextReset, now
  elseif now < asked then
    -- The next reset may be one that has been counted, so the count stays until the one
    -- after. It can't stay longer: the clock may have been years ahead.
    ends, asked = min(ends, secondReset), now
  end
end

local answers = '0 0 0'
if asked <= now and now < ends then
  local taken = 0
  for i = 7, #ARGV do
    local order = words(ARGV[i])
    if order[1] == 'add' then
      if order[2] == period or order[2] == 0 then used = min(max(used + order[3], 0), PLENTY) end
    elseif used + order[2] <= size then
      used, taken = used + order[2], taken + 1
    else
      break
    end
  end
  answers = text(period) .. ' ' .. text(ends) .. ' ' .. taken
end

-- Every call writes, so a Redis that refuses writes fails them all alike.
command('HSET', key, 'v', FORMAT, 'period', text(period), 'used', text(used), 'ends', text(ends),
  'asked', text(asked), 'calls', remember(answers))
expireAt(max(ends, now) + REMEMBER)
return {now, unpack(words(answers))}
