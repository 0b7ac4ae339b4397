-- Interning, pattern matching, formatting and the compiler.
math.randomseed(2)

local words = {}
for i = 1, 60000 do
  local letters = {}
  for j = 1, math.random(2, 7) do letters[j] = string.char(96 + math.random(math.random(26))) end
  words[i] = table.concat(letters)
end
local text = table.concat(words, " ")

local frequency, distinct = {}, {}
for word in text:gmatch("%a+") do
  if not frequency[word] then distinct[#distinct + 1] = word end
  frequency[word] = (frequency[word] or 0) + 1
end
table.sort(distinct)
print("words", #distinct, checksum(table.concat(distinct)))

for _, pattern in ipairs { "(%w+) (%w+)", "%f[%w]([a-f])(%w-)e", "(a+)([^b]?)" } do
  local replaced, count = text:gsub(pattern, function(first, second) return second:upper() .. first:reverse() end)
  print("gsub", count, checksum(replaced))
end

local lines = {}
for i = 1, 40000 do
  local number, word = string.unpack("<i4z", string.pack("<i4z", -i, words[i]))
  lines[i] = ("%6d %q %.3f %s"):format(number, word, tonumber(i .. ".5") / 3, utf8.char(i + 200))
end
print("format", checksum(table.concat(lines, "\n")))

local total = 0
for i = 1, 6000 do
  local source = ([[
    local t, n = { %s_ = %d, 1, 2.5, "three" }, 0
    for k = 1, #t do if k %% 2 == 0 and t[k] ~= nil then n = n + t[k] else n = n - (k << 2) end end
    return function(x) return x * n + t.%s_ end]]):format(words[i], i, words[i])
  total = total + load(string.dump(assert(load(source))), "chunk", "b")()(i)
end
print("load", total)
