-- The arithmetic of one limit. limit.lua follows this in the same script, and
-- does the reading and writing.
--
-- Times are microseconds, which a Lua number holds exactly. A bucket has:
--
--   level, at  It holds level permits at the time at. That time is in the future
--              during a hold, or while a reservation is being used.
--   places     The reservations that have not begun, in order. One draws `need`
--              permits at its time `at`, and then all that is earned until `ends`.
--   peaks      How high the level has been since each past time, which bounds a
--              refund. Later peaks are lower.

local rate, burst = tonumber(ARGV[3]), tonumber(ARGV[4]) -- the caller's; the rate is per microsecond

local MAX_PLACES, MAX_PEAKS = 32, 12 -- these bound the work of one call

-- earning returns the whole microseconds in which some permits are earned. An
-- error in their last digits does not round up to another.
local function earning(permits) return max(ceil(permits / rate - 0.01), 0) end

-- earn brings b forward to a time. If a process with a higher limit has reserved
-- the next place, that limit applies, because the place counts on it.
local function earn(b, to, place)
  if to > b.at then
    local most = max(burst, place and place.need or 0)
    b.level = min(most, b.level + (to - b.at) * max(rate, place and place.rate or 0))
    b.at = to
  end
end

-- pass brings b to the end of a place, and returns the level at its start.
local function pass(b, place)
  earn(b, place.at, place)
  local found = b.level
  b.level, b.at = found - place.need, max(b.at, place.ends)
  return found
end

local function notePeak(b, at, level)
  local peaks = b.peaks
  while #peaks > 0 and peaks[#peaks].level <= level do
    at = max(at, table.remove(peaks).at)
  end
  peaks[#peaks + 1] = {at = at, level = level}
  if #peaks > MAX_PEAKS then
    -- The two that are most alike become one, as high and as late as either.
    local best = 1
    for i = 2, #peaks - 1 do
      if peaks[i].level - peaks[i + 1].level < peaks[best].level - peaks[best + 1].level then best = i end
    end
    peaks[best].at = table.remove(peaks, best + 1).at
  end
end

-- advance brings b to a time, through the places that begin by then.
local function advance(b, to)
  while b.places[1] and (b.places[1].at <= to or #b.places > MAX_PLACES) do
    local place = table.remove(b.places, 1)
    notePeak(b, place.at, pass(b, place))
  end
  earn(b, to, b.places[1])
end

-- fits reports whether a place can go before places[i], with none from there on
-- left short. `before` is the bucket after the earlier ones.
local function fits(before, place, places, i)
  local b = {at = before.at, level = before.level}
  pass(b, place)
  for j = i, #places do
    if places[j].at < b.at or earning(places[j].need - pass(b, places[j])) > 0 then return false end
  end
  return true, b.level
end

-- find returns the earliest place that delays no other, and its index. It begins
-- once `first` permits are there. It is for `least` permits, or for as many as
-- `most` if the bucket has them by then.
local function find(b, first, least, most)
  local before = {at = b.at, level = b.level}
  for i = 1, #b.places + 1 do
    local at = before.at + earning(first - before.level)
    local level = max(first, min(burst, before.level + (at - before.at) * rate))
    local permits = max(least, min(most, floor(level)))
    local need = min(level, permits)
    local place = {at = at, ends = at + earning(permits - need), need = need, rate = rate, permits = permits}
    local ok, left = fits(before, place, b.places, i)
    if ok then return place, i, left end
    pass(before, b.places[i])
  end
end

-- withdraw removes the named place, and reports whether it had yet to begin.
local function withdraw(b, name)
  for i, place in ipairs(b.places) do
    if place.name == name then return table.remove(b.places, i) end
  end
end

-- refund gives back permits that were taken at a time. Had they stayed in the
-- bucket, those that would have spilled over since then would be gone.
local function refund(b, takenAt, permits)
  if takenAt > b.at then return end -- they came from a key that has been lost
  local peaks, highest = b.peaks, b.level
  for _, peak in ipairs(peaks) do
    if peak.at > takenAt then highest = max(highest, peak.level) end
  end
  permits = max(min(permits, burst - highest), 0)
  b.level, b.peaks = b.level + permits, {}
  for _, peak in ipairs(peaks) do
    notePeak(b, peak.at, peak.level + (peak.at > takenAt and permits or 0))
  end
end

-- charge takes permits without waiting, into debt if need be.
local function charge(b, permits)
  notePeak(b, b.at, b.level)
  b.level = b.level - permits
end

-- stop leaves b with one permit at most at a time, and no refund can add to that.
local function stop(b, ends)
  advance(b, ends)
  b.level = min(b.level, 1 + (b.at - ends) * rate)
  notePeak(b, ends, burst)
end

-- fullAt returns when b will be full, with every place paid for.
local function fullAt(b)
  local after = {at = b.at, level = b.level}
  for _, place in ipairs(b.places) do pass(after, place) end
  return after.at + earning(burst - after.level)
end
