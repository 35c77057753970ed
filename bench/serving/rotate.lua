-- Sends the requests of a file in turn. Arguments: the file, the first to send, "slow" or "fast".
local ffi = require("ffi")
ffi.cdef "typedef struct { long s, us; } moment; int gettimeofday(moment *, void *);"

local requests, at, threads = {}, 0, {}

local function now()
  local moment = ffi.new("moment")
  ffi.C.gettimeofday(moment, nil)
  return tonumber(moment.s) + tonumber(moment.us) / 1e6
end

function setup(thread) table.insert(threads, thread) end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do table.insert(requests, file:read(tonumber(length))) end
  at = tonumber(args[2])
  if args[3] == "slow" then
    -- Replies come in bursts, so the clock stops at the last one and not at the deadline.
    local start = now()
    response = function() seconds = now() - start end
  end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"count": %d, "seconds": %f, "p50": %f, "p99": %f, "errors": %d}',
    summary.requests, threads[1]:get("seconds") or summary.duration / 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end
