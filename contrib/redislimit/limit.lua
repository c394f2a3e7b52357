-- One call on one limit.
--
-- ARGV is the caller's name, the number of its call, its rate and its burst, and
-- then the orders, which script.go describes. Every call writes, so a Redis that
-- refuses writes fails them all alike.
--
-- Stored form, format 1: a hash, which expires a second after the bucket has refilled
-- at the slowest rate that has used it. Processes of different releases share it and
-- refuse any other v, so add fields and leave these as they are. These go by TIME:
--
--   v            1
--   full         when the bucket will be full, with every reservation paid for
--   hold         when the latest hold ends, or 0
--   since        when the key was made; a change tells processes that their places are lost
--
-- The rest may be missing. Their times go by the key's own clock, which never runs back:
--
--   seen         full and hold as of the fields below; if they differ, only full and hold count
--   clock, skew  the key's clock at the last call, and how far it is ahead of TIME
--   level, at    the permits in the bucket, negative for a debt, and when
--   places       a list of PLACE, as bucket.lua describes
--   peaks        a list of PEAK, likewise
--   calls        each caller's latest call, as prelude.lua describes
--   expires      when the key expires

local caller, number = ARGV[1], tonumber(ARGV[2])

local HORIZON = 10 * 365 * 86400e6 -- the longest debt

local PLACE, PEAK = {'name', 'at', 'ends', 'need', 'rate'}, {'at', 'level'}

local stored = read('1', {'since', 'full', 'hold', 'seen', 'clock', 'skew', 'at', 'level', 'places', 'peaks', 'calls', 'expires'})
local function field(name) return tonumber(stored[name]) or 0 end

-- The key's own clock is Redis's plus a skew, which grows so that it never runs back.
local time = clock()
local now = max(time + field('skew'), field('clock'))
local skew, since = now - time, tonumber(stored.since) or now

local b, hold
if stored.seen and stored.seen == stored.full .. ' ' .. stored.hold then
  hold = field('hold') + field('skew')
  b = {at = field('at'), level = field('level'), places = decode(stored.places, PLACE), peaks = decode(stored.peaks, PEAK)}
else
  -- The key is new, or only `full` and `hold` count. Its reservations are not
  -- listed, so nothing may go before them or be refunded past them.
  local full = field('full') + skew
  hold = field('hold') + skew
  local at = max(now, hold, full - floor(burst / rate))
  b = {at = at, level = burst - max(full - at, 0) * rate, places = {}, peaks = {{at = at, level = burst}}}
end

local function catchUp()
  b.level = max(b.level, -HORIZON * rate)
  advance(b, now)
end

local answers, orders = {}, {}

local function answer(...)
  for _, n in ipairs({...}) do answers[#answers + 1] = text(floor(n)) end
end

function orders.take(name, first, least, most, patience)
  local place, i, left = find(b, first, least, most)
  if place.at - now > patience then return answer(place.at, place.ends, 0, 0) end
  place.name = name
  table.insert(b.places, i, place)
  answer(place.at, place.ends, place.permits, left)
end

function orders.move(name, ...)
  if withdraw(b, name) then orders.take(name, ...) else answer(0, 0, -1, 0) end
end

function orders.back(name, takenAt, permits)
  if not withdraw(b, name) then refund(b, takenAt, permits) end
end

function orders.charge(permits) charge(b, permits) end

function orders.hold(span)
  hold = max(hold, now + span)
  stop(b, hold)
end

local repeated, remember = recall(stored.calls, caller, number, now)
if repeated then return {now, hold, since, unpack(words(repeated))} end

catchUp()
for i = 5, #ARGV do
  local order = words(ARGV[i])
  orders[order[1]](unpack(order, 2))
  catchUp()
end
answers = table.concat(answers, ' ')

-- The key must outlive the slowest limit that uses it, or that one would find a fresh burst.
local full = fullAt(b)
local expires = max(full + 1e6, field('expires'))
local fullText, holdText = text(full - skew), hold > skew and text(hold - skew) or '0'
command('HSET', key, 'v', '1', 'since', text(since), 'full', fullText, 'hold', holdText,
  'seen', fullText .. ' ' .. holdText,
  'clock', text(now), 'skew', text(skew), 'at', text(b.at), 'level', text(b.level),
  'places', encode(b.places, PLACE), 'peaks', encode(b.peaks, PEAK), 'expires', text(expires),
  'calls', remember(answers))
expireAt(expires - skew)
return {now, hold, since, unpack(words(answers))}
