-- One call on one limit, which is a hash. docs/processes.md describes its fields.
--
-- ARGV is the caller's name, the number of its call, its rate and its burst, and
-- then the orders, which script.go describes. Every call writes, so a Redis that
-- refuses writes fails them all alike.

local key, caller, number = KEYS[1], ARGV[1], tonumber(ARGV[2])

local HORIZON = 10 * 365 * 86400e6 -- the longest debt
local REMEMBER = 10e6              -- how long a call is known again if it is sent twice

local PLACE, PEAK = {'name', 'at', 'ends', 'need', 'rate'}, {'at', 'level'}
local FIELDS = {'v', 'since', 'full', 'hold', 'seen', 'clock', 'skew', 'at', 'level', 'places', 'peaks', 'calls', 'expires'}

local function foreign() error({err = 'NOTDRIP the key holds something else, or a later format'}) end

-- Redis's own error does not always say which command it refused.
local function command(name, ...)
  local result = redis.pcall(name, ...)
  if type(result) == 'table' and result.err then
    if result.err:find('^WRONGTYPE') then foreign() end
    error({err = result.err .. ' (the command was ' .. name .. ')'})
  end
  return result
end

local function text(n) return string.format('%.17g', n) end

local function words(s)
  local list = {}
  for word in s:gmatch('[^ ,]+') do list[#list + 1] = tonumber(word) or word end
  return list
end

local function decode(s, columns)
  local rows = {}
  for line in s:gmatch('[^,]+') do
    local row = {}
    for i, word in ipairs(words(line)) do row[columns[i]] = word end
    rows[#rows + 1] = row
  end
  return rows
end

local function encode(rows, columns)
  local lines = {}
  for i, row in ipairs(rows) do
    local line = {}
    for j, column in ipairs(columns) do line[j] = column == 'name' and row.name or text(row[column]) end
    lines[i] = table.concat(line, ' ')
  end
  return table.concat(lines, ',')
end

local stored = {}
for i, value in ipairs(command('HMGET', key, unpack(FIELDS))) do stored[FIELDS[i]] = value end
if stored.v ~= '1' and command('EXISTS', key) == 1 then foreign() end
local function field(name) return tonumber(stored[name]) or 0 end

-- The key's own clock is Redis's plus a skew, which grows so that it never runs back.
local time = command('TIME')
time = time[1] * 1e6 + time[2]
local now = max(time + field('skew'), field('clock'))
local skew, since = now - time, tonumber(stored.since) or now

local b, hold
if stored.seen and stored.seen == stored.full .. ' ' .. stored.hold then
  hold = field('hold') + field('skew')
  b = {at = field('at'), level = field('level'), places = decode(stored.places, PLACE), peaks = decode(stored.peaks, PEAK)}
else
  -- The key is new, or its last writer knew only `full` and `hold`. That writer's
  -- reservations are not listed, so nothing may go before them or be refunded past them.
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

-- `calls` has each caller's last call and its answers, oldest first.
local calls = stored.calls or ''
local from, to, lastNumber, lastAnswers = calls:find(',' .. caller .. ' %d+ (%d+) ([^,]*)')
if from and tonumber(lastNumber) >= number then
  return {now, hold, since, unpack(words(lastAnswers))}
elseif from then
  calls = calls:sub(1, from - 1) .. calls:sub(to + 1)
end
while calls ~= '' and tonumber(calls:match('^,%S+ (%d+)')) < now - REMEMBER do
  calls = calls:match('^,[^,]*(.*)')
end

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
  'last', caller .. number, 'seen', fullText .. ' ' .. holdText,
  'clock', text(now), 'skew', text(skew), 'at', text(b.at), 'level', text(b.level),
  'places', encode(b.places, PLACE), 'peaks', encode(b.peaks, PEAK), 'expires', text(expires),
  'calls', calls .. ',' .. table.concat({caller, text(now), text(number), answers}, ' '))
command('PEXPIREAT', key, text(ceil((expires - skew) / 1000)))
return {now, hold, since, unpack(words(answers))}
