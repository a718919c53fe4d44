-- For wrk: the same order again and again, each time with a new key.
local prefix, count = nil, 0

function init(args)
   prefix = args[1]
   wrk.method = "POST"
   wrk.body = '{"note": "tea"}'
   wrk.headers["Content-Type"] = "application/json"
   wrk.headers["Authorization"] = "Bearer alice:secret"
end

function request()
   count = count + 1
   wrk.headers["Idempotency-Key"] = string.format("%08x-%s-%d", math.random(0, 2 ^ 31), prefix, count)
   return wrk.format()
end
