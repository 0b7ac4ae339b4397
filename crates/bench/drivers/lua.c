/* Runs each script named on the command line in a fresh interpreter. Scripts print their own checksums. */
#include "common.h"
#include "lauxlib.h"
#include "lualib.h"

static int checksum_string(lua_State *state) {
    size_t size;
    const char *text = luaL_checklstring(state, 1, &size);
    lua_pushinteger(state, (lua_Integer)checksum(CHECKSUM_START, text, size));
    return 1;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        lua_State *state = luaL_newstate();
        if (state == NULL) fail(argv[i], "out of memory");
        luaL_openlibs(state);
        lua_register(state, "checksum", checksum_string);
        if (luaL_dofile(state, argv[i]) != LUA_OK) fail(argv[i], lua_tostring(state, -1));
        lua_close(state);
    }
    return 0;
}
