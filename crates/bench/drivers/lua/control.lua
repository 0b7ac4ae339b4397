-- Calls, closures, varargs, coroutines and errors.

local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
print("recursion", fibonacci(30))

local function queens(row, columns, rising, falling)
  if row > 10 then return 1 end
  local found = 0
  for column = 0, 9 do
    local bit = 1 << column
    if (columns | rising | falling) & bit == 0 then
      found = found + queens(row + 1, columns | bit, (rising | bit) << 1, (falling | bit) >> 1)
    end
  end
  return found
end
print("queens", queens(1, 0, 0, 0))

local function add(...)
  if select("#", ...) == 0 then return 0 end
  return ... + add(select(2, ...))
end
local total = 0
for i = 1, 80000 do
  local function scaled(x) return x * i % 101 end
  total = total + add(scaled(1), scaled(2), table.unpack { i, 4, 5 })
end
print("closures", total)

local function filter(source, divisor)
  return coroutine.wrap(function()
    for n in source do
      if n % divisor ~= 0 then coroutine.yield(n) end
    end
  end)
end
local stream = coroutine.wrap(function() for n = 2, 120000 do coroutine.yield(n) end end)
for _ = 1, 20 do stream = filter(stream, stream()) end
total = 0
for n in stream do total = total + n end
print("coroutines", total)

local closed, caught = 0, 0
local guard = setmetatable({}, { __close = function() closed = closed + 1 end })
for i = 1, 150000 do
  local ok, value = pcall(function()
    local _ <close> = guard
    if i % 3 == 0 then error(i) end
    return i
  end)
  if not ok then caught = caught + value end
end
print("errors", closed, caught)
