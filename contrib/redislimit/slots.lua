-- One call on one key's slots.
--
-- ARGV is the caller's name, the number of its call, its size, how many slots it holds, the
-- `since` of the lease that it counts on or 0, whether it has lately been unable to reach
-- Redis, and its wants. A want is TICKET:N, and tickets rise. A call states the whole of the
-- caller's position, so it is safe to run twice, and it repairs whatever Redis has lost.
--
-- The reply is the lease's since, the last ticket granted, the last that stands in line,
-- and how many slots all processes hold. A grant to another process is published on
-- "drip:" .. its name, as SINCE TICKET KEY.
--
-- Stored form, format "slots 1": a hash, which expires with its last lease. Processes of
-- different releases share it and refuse any other v, so add fields and leave these as they
-- are. Times go by TIME.
--
--   v       slots 1
--   made    when the key was made
--   closed  nothing is granted before this time
--   leases  a list with a row for each process, in the order of their turns:
--             name     the process's
--             since    when the row was made; a change tells the process that it was lost
--             seen     when the process last called; the lease ends TERM later
--             number   of that call
--             size     the process's own, to which its grants are held
--             held     how many slots it has, with grants that it may not have heard of
--             granted  the last ticket granted
--             wants    those that stand in line, with a slash after each, or "-"

local FORMAT = 'slots 1'
local LEASE = {'name', 'since', 'seen', 'number', 'size', 'held', 'granted', 'wants'}

local TERM = 12e6     -- of a lease
local TRUSTED = 10e6  -- the part of it that a holder counts on: leaseTrusted in lease.go
local PRESENT = 3e6   -- a process that can reach Redis calls within this time

local caller, number, size, held, known = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local wasCutOff = ARGV[6] == '1'

local stored, now = read(FORMAT, {'made', 'closed', 'leases'}), clock()

-- Times are capped, in case the clock has been set back.
local made, closed = min(tonumber(stored.made or now), now), min(tonumber(stored.closed or 0), now + TRUSTED)
local leases, own = {}, nil
for _, lease in ipairs(decode(stored.leases or '', LEASE)) do
  lease.seen = min(lease.seen, now)
  if now - lease.seen > PRESENT then lease.wants = '-' end
  if now - lease.seen < TERM then
    leases[#leases + 1] = lease
    if lease.name == caller then own = lease end
  end
end

-- If Redis has lost one lease it may have lost others, so their holders get time to state
-- them again or to give them up. After an outage, the same may be true of any new key.
if not own then
  own = {name = caller, since = now, number = 0, granted = 0}
  leases[#leases + 1] = own
  if known > 0 then closed = now + TRUSTED end
end
if wasCutOff then closed = max(closed, made + PRESENT) end

if number >= own.number then -- or it is a call that was given up, and has come late
  local wants = {}
  for i = 7, #ARGV do
    local ticket, n = ARGV[i]:match('(%d+):(%d+)')
    if tonumber(ticket) <= own.granted then held = held + n else wants[#wants + 1] = ARGV[i] .. '/' end
  end
  own.seen, own.number, own.size, own.held, own.wants = now, number, size, held, wants[1] and table.concat(wants) or '-'
end

local used, active = 0, 0
for _, lease in ipairs(leases) do
  used = used + lease.held
  if lease.held > 0 or lease.wants ~= '-' then active = active + 1 end
end

-- grant serves the first want of the process whose turn it is, which then goes to the back.
-- Nobody passes a want that does not fit.
local news = {}
local function grant()
  for i, lease in ipairs(leases) do
    local ticket, n, rest = lease.wants:match('^(%d+):(%d+)/(.*)')
    if ticket then
      if used + n > lease.size then return false end
      used, lease.held, lease.granted, lease.wants = used + n, lease.held + n, tonumber(ticket), rest ~= '' and rest or '-'
      table.insert(leases, (table.remove(leases, i)))
      news[lease] = lease ~= own or nil
      return true
    end
  end
end
while now >= closed and grant() do end

-- Only a fair share of wants stand, or a process that has died would be granted every slot.
local standing, share, kept = own.granted, ceil(own.size / max(active, 1)), ''
for want, ticket, n in own.wants:gmatch('((%d+):(%d+)/)') do
  share = share - n
  if share < 0 and kept ~= '' then break end
  standing, kept = tonumber(ticket), kept .. want
end
own.wants = kept ~= '' and kept or '-'

command('HSET', key, 'v', FORMAT, 'made', text(made), 'closed', text(closed), 'leases', encode(leases, LEASE))
expireAt(now + TERM)
for lease in pairs(news) do -- a process that hears nothing learns of its grant when it renews
  redis.pcall('PUBLISH', 'drip:' .. lease.name, text(lease.since) .. ' ' .. text(lease.granted) .. ' ' .. key)
end
return {own.since, own.granted, standing, used}
