-- What every script begins with. redis.go makes the rest of a script a function, for `run`.

local key = KEYS[1]
local min, max, ceil, floor = math.min, math.max, math.ceil, math.floor

local refusal -- Redis's error, once it has refused a command

-- run returns errors and does not raise them, because each version of Redis rewords
-- a raised one in its own way. Any but a refusal comes from what the key holds.
local function run(main)
  local ok, result = pcall(main)
  if ok then return result end
  return {err = refusal or 'NOTDRIP ' .. tostring(result)}
end

local function command(name, ...)
  local result = redis.pcall(name, ...)
  if type(result) == 'table' and result.err then
    -- Redis's own error does not always say which command it refused.
    if not result.err:find('^WRONGTYPE') then refusal = result.err .. ' (the command was ' .. name .. ')' end
    error(result.err, 0)
  end
  return result
end

-- read returns some fields of the key, which must be unused or have the given format.
local function read(format, fields)
  local values, stored = command('HMGET', key, 'v', unpack(fields)), {}
  if values[1] ~= format and command('EXISTS', key) == 1 then error('its field v is ' .. (values[1] or 'missing'), 0) end
  for i, field in ipairs(fields) do stored[field] = values[i + 1] end
  return stored
end

-- Times are Unix microseconds on Redis's clock, which a Lua number holds exactly.
local function clock()
  local time = command('TIME')
  return time[1] * 1e6 + time[2]
end

local function text(n) return type(n) == 'string' and n or string.format('%.17g', n) end

local function expireAt(time) command('PEXPIREAT', key, text(ceil(time / 1000))) end

local function words(s)
  local list = {}
  for word in s:gmatch('[^ ,]+') do list[#list + 1] = tonumber(word) or word end
  return list
end

-- A list is stored with commas between its rows, and spaces between their columns.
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
    for j, column in ipairs(columns) do line[j] = text(row[column]) end
    lines[i] = table.concat(line, ' ')
  end
  return table.concat(lines, ',')
end

local REMEMBER = 10e6 -- how long a call is known again if it is sent twice

-- recall returns the answers to a call that has been made before. For a new one it returns
-- nil, and a function that adds its answers to `calls`. That is a list of each caller's
-- latest call, oldest first: its name, time, number and answers.
local function recall(calls, caller, number, now)
  calls = calls or ''
  local from, to, lastNumber, lastAnswers = calls:find(',' .. caller .. ' %d+ (%d+) ([^,]*)')
  if from and tonumber(lastNumber) >= number then
    return lastAnswers
  elseif from then
    calls = calls:sub(1, from - 1) .. calls:sub(to + 1)
  end
  while calls ~= '' and tonumber(calls:match('^,%S+ (%d+)')) < now - REMEMBER do
    calls = calls:match('^,[^,]*(.*)')
  end
  return nil, function(answers) return calls .. ',' .. table.concat({caller, text(now), text(number), answers}, ' ') end
end

