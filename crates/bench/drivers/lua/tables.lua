-- Allocation, the collector, hashing, sorting and metatables.
math.randomseed(1)

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end
local function count(node) return node[1] and 1 + count(node[1]) + count(node[2]) or 1 end
for _, mode in ipairs { "generational", "incremental" } do
  collectgarbage(mode)
  local kept, nodes = tree(13), 0
  for _ = 1, 60 do nodes = nodes + count(tree(10)) end
  print("trees", mode, nodes + count(kept))
end

local numbers = {}
for i = 1, 80000 do numbers[i] = math.random(1 << 30) end
table.sort(numbers, function(a, b) return a > b end)
print("sort", checksum(table.concat(numbers, ",")))

local seen, live = {}, 0
for i = 1, 600000 do
  local key = math.random(50000) * 7919
  if seen[key] then seen[key] = nil else seen[key] = i end
end
for key, value in pairs(seen) do live = live + (key ~ value) end
print("hash", live)

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector:turned() return vector(-self.y, self.x % 1000) end
local position = vector(0, 0)
for i = 1, 150000 do position = (position + vector(i % 17, 1)):turned() end
print("objects", position.x, position.y)
