// Compiles a large generated script many times over, and runs a small one. Errors unwind as C++ exceptions.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "Luau/Compiler.h"
#include "lua.h"
#include "lualib.h"

static const char* const PIECE = R"luau(
do
    type Item@ = { key: string, weight: number, next: Item@? }
    local function fold@<T>(items: { Item@ }, start: T, step: (T, Item@) -> T): T
        for index, item in ipairs(items) do
            if item.weight > @ * 2 + 1 and index % 3 ~= 0 then continue end
            start = step(start, item)
        end
        return start
    end
    local function scale(x) return if x < 0 then -x * @ else x // 2 end
    results[@] = function(items)
        local total, names = 0, {}
        for i = 1, 4 do total += scale(i - 3) end
        repeat total -= 1 until total < @ or #names > 3
        return fold@(items, `{total}:`, function(text, item) return text .. item.key:upper() end)
    end
end
)luau";

static const char* const SCRIPT = R"luau(
local Heap = {}
Heap.__index = Heap
function Heap:push(value)
    local at = #self + 1
    while at > 1 and self[at // 2] > value do self[at] = self[at // 2]; at //= 2 end
    self[at] = value
end
local seed, sum = 1, 0
local function random(limit) seed = seed * 16807 % 2147483647; return seed % limit end
for round = 1, 6 do
    local heap, words = setmetatable({}, Heap), {}
    for i = 1, 40000 do heap:push(random(1000000)) end
    table.sort(heap, function(a, b) return a > b end)
    for i = 1, 15000 do words[i] = string.format("%x=%d", heap[i], bit32.rrotate(i, round)) end
    for key, value in table.concat(words, ";"):gsub("a", "b"):gmatch("(%w+)=(%d+)") do sum += #key + tonumber(value) % 7 end
end
local function tree(depth) return if depth == 0 then {} else { tree(depth - 1), tree(depth - 1) } end
local function count(node) return if node[1] then 1 + count(node[1]) + count(node[2]) else 1 end
for i = 1, 20 do sum += count(tree(14)) end
local steps = coroutine.wrap(function() for i = 1, 1e9 do coroutine.yield(math.floor(math.sqrt(i))) end end)
for i = 1, 400000 do sum += steps() end
for i = 1, 5000 do sum += #select(2, pcall(error, `failure {i}`, 0)) end
print(sum)
)luau";

int main() {
    std::string source = "local results = {}\n";
    for (int index = 1; index <= 400; index++)
        for (const char* letter = PIECE; *letter; letter++)
            source += *letter == '@' ? std::to_string(index) : std::string(1, *letter);
    uint64_t checksum = 0;
    Luau::CompileOptions options;
    for (int round = 0; round < 30; round++) {
        options.optimizationLevel = options.debugLevel = round % 3;
        for (unsigned char byte : Luau::compile(source, options)) checksum = checksum * 31 + byte;
    }
    printf("%llx %s\n", (unsigned long long)checksum, Luau::compile("local x = = 1").c_str() + 1);

    lua_State* state = luaL_newstate();
    luaL_openlibs(state);
    std::string bytecode = Luau::compile(SCRIPT);
    if (luau_load(state, "=script", bytecode.data(), bytecode.size(), 0) || lua_pcall(state, 0, 0, 0)) {
        fprintf(stderr, "%s\n", lua_tostring(state, -1));
        return EXIT_FAILURE;
    }
    lua_close(state);
}
