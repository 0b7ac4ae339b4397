/* Reads an operation and three sets, one on each line, and says whether the third is the result. */
#include <isl/ctx.h>
#include <isl/set.h>
#include <stdio.h>
#include <stdlib.h>

static isl_set *read_set(isl_ctx *ctx) {
    static char *line;
    static size_t size;
    if (getline(&line, &size, stdin) < 0) exit(1);
    return isl_set_read_from_str(ctx, line);
}

int main(void) {
    isl_ctx *ctx = isl_ctx_alloc();
    for (char operation[16]; fgets(operation, sizeof operation, stdin);) {
        isl_set *left = read_set(ctx), *right = read_set(ctx), *claimed = read_set(ctx), *result = left;
        if (operation[0] == 's') result = isl_set_subtract(left, right);
        if (operation[0] == 'p') result = isl_set_eliminate(left, isl_dim_set, 1, 1);
        if (operation[0] == 'l') result = isl_set_lexmin(left);
        puts(isl_set_is_equal(result, claimed) == isl_bool_true ? "same" : "different");
    }
}
