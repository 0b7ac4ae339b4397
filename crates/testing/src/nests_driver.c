/* Runs each nest on empty, tiny, odd and large sizes, with its arrays apart and overlapping. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

extern struct nest {
    double (*run)(long n, long m, long steps, long shift, long row, void *a, void *b, void *c);
    long seed, element, is_stencil, is_restrict, wraps, limit;
} nests[];

enum { room = 1 << 20, page = 1 << 16, widest_window = 7 };
static const int element_bytes[] = {8, 4, 4, 8, 2};
static char *ends[3];
static uint64_t state, hash;

static long below(long limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static void mix(uint64_t word) { hash = (hash ^ word ^ hash >> 29) * 0x9e3779b97f4a7c15u; }

/* The sign and payload of a NaN are left open by the language. */
static void mix_float(double value) {
    uint64_t bits = 1;
    if (value == value) memcpy(&bits, &value, 8);
    mix(bits);
}

static void run(const struct nest *nest, long n, long m, long steps, int overlaps) {
    long longest = n > m ? n : m, row = (nest->is_stencil ? m : longest) + 4;
    long count = (nest->is_stencil ? n + 5 : row) * row + (overlaps ? 2 * row : 0), size = element_bytes[nest->element];
    char *starts[3], *arrays[3];
    for (int i = 0; i < 3; i++) {
        /* An array ends where its mapping does, so reading too far is a fault. */
        arrays[i] = starts[i] = ends[i] - count * size;
        for (long at = 0; at < count; at++) {
            long value = below(1 << 16);
            if (nest->element == 0) ((double *)starts[i])[at] = value / 65536.0 - 0.4;
            else if (nest->element == 1) ((float *)starts[i])[at] = value / 65536.0 - 0.4;
            else memcpy(starts[i] + at * size, &value, size);
        }
    }
    if (overlaps) {
        long offsets[] = {0, 1, row, 2 * row}, first = below(3);
        arrays[first] = starts[(first + 1 + below(2)) % 3] + size * offsets[below(4)];
    }
    long highest = (longest > steps ? longest : steps) + 3;
    if (highest < widest_window) highest = widest_window;
    long shift = nest->limit == 0 ? 0 : nest->wraps ? -below(2 * highest) : below(2) ? nest->limit - highest : -nest->limit - 1;
    hash = 0;
    mix_float(nest->run(n, m, steps, shift, row, arrays[0], arrays[1], arrays[2]));
    for (int i = 0; i < 3; i++)
        for (long at = 0; at < count; at++) {
            uint64_t word = 0;
            if (nest->element == 0) mix_float(((double *)starts[i])[at]);
            else if (nest->element == 1) mix_float(((float *)starts[i])[at]);
            else memcpy(&word, starts[i] + at * size, size), mix(word);
        }
    printf("%ld: n=%ld m=%ld steps=%ld overlaps=%d %016llx\n", nest->seed, n, m, steps, overlaps, (unsigned long long)hash);
}

int main(void) {
    for (int i = 0; i < 3; i++) {
        ends[i] = (char *)mmap(0, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + room;
        mprotect(ends[i], page, PROT_NONE);
    }
    for (const struct nest *nest = nests; nest->run; nest++) {
        state = nest->seed;
        for (int sizes = 0; sizes < 9; sizes++) run(nest, sizes / 3 * sizes / 3, sizes % 3, sizes % 4, 0);
        for (int round = 0; round < 6; round++) {
            long n = below(30), m = below(40);
            run(nest, n, m, below(6), round % 2 && !nest->is_restrict);
        }
        long n = 33 + below(40), m = 33 + below(40), is_tall = below(2);
        run(nest, n, m, 3, 0);
        if (nest->is_stencil) run(nest, is_tall ? 36 : 3, is_tall ? 800 : 5000, is_tall ? 18 : 67, 0);
        else if (nest->seed % 8 == 0) run(nest, is_tall ? 201 : 9, is_tall ? 19 : 201, 0, 0);
        fflush(stdout);
    }
}
