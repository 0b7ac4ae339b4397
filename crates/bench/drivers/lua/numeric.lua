-- Integer and floating-point arithmetic in the interpreter's loop.

local inside = 0
for row = 0, 199 do
  for column = 0, 199 do
    local cx, cy, x, y, steps = column / 80 - 2, row / 100 - 1, 0.0, 0.0, 0
    while steps < 120 and x * x + y * y < 4 do
      x, y, steps = x * x - y * y + cx, 2 * x * y + cy, steps + 1
    end
    inside = inside + steps
  end
end
print("mandelbrot", inside)

local composite, primes = {}, 0
for n = 2, 1000000 do composite[n] = false end
for n = 2, 1000000 do
  if not composite[n] then
    primes = primes + 1
    for multiple = n * n, 1000000, n do composite[multiple] = true end
  end
end
print("sieve", primes)

local size, a = 150, {}
for i = 1, size do
  a[i] = {}
  for j = 1, size do a[i][j] = math.sqrt(i * j) % 3 - (i - j) // 7 end
end
local total = 0
for i = 1, size do
  for j = 1, size do
    local row, dot = a[i], 0
    for k = 1, size do dot = dot + row[k] * a[k][j] end
    total = total + math.abs(dot)
  end
end
print("matrix", string.format("%.6f", total))

local crc = 0xffffffff
for n = 1, 200000 do
  crc = crc ~ (n * n % 251)
  for _ = 1, 8 do crc = (crc >> 1) ~ (0xedb88320 & -(crc & 1)) end
end
print("crc", crc)
