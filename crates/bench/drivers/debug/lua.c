/* A short script that goes through the compiler, the collector, coroutines and the string library. */
#include "lauxlib.h"
#include "lualib.h"

const int probe_interval = 11;

int main(void) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    return luaL_dostring(
        state,
        "local function fib(n) if n < 2 then return {n} end return {fib(n - 1)[1] + fib(n - 2)[1]} end\n"
        "local t = {}\n"
        "for i = 1, 60 do t[i] = ('%d:%s'):format(i * 37 % 61, tostring(fib(i % 6)[1])) end\n"
        "table.sort(t, function(a, b) return a .. 'x' < b .. 'x' end)\n"
        "local s = table.concat(t, ','):gsub('(%d+):(%d+)', function(a, b) return b .. a end)\n"
        "for word in s:gmatch('[^,]+') do t[word] = #word end\n"
        "local produce = coroutine.wrap(function() for i = 1, 20 do coroutine.yield({i}) end end)\n"
        "for i = 1, 20 do produce() end\n"
        "for i = 1, 15 do\n"
        "  load('local a, b = ... for i = 1, ' .. i .. ' do if a then b = {x = i, [i] = function() return a + i * 2 end}'\n"
        "    .. ' else repeat local z = i .. \"k\" until z end end return b')()\n"
        "  pcall(error, {i})\n"
        "end");
}
