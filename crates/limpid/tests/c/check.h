// Each program prints a digest for each group of results, which must be the same from every compiler.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPAQUE __attribute__((noinline))

static uint64_t digest, seed = 1;

static OPAQUE uint64_t next_random(void) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    uint64_t mixed = (seed ^ seed >> 31) * 0xbf58476d1ce4e5b9u;
    return mixed ^ mixed >> 29;
}

// Favours the bytes that make edge cases.
static OPAQUE void fill(void *object, size_t size) {
    static const unsigned char edges[] = {0, 0, 0xff, 0xff, 0x80, 0x7f, 1, 2};
    unsigned style = next_random() % 4, background = edges[next_random() % 4];
    for (size_t at = 0; at < size; at++) {
        uint64_t random = next_random();
        unsigned byte = style == 0 ? random : style == 1 ? edges[random % 8] : at + 1 == size || at == 0 ? edges[random % 8] : background;
        ((unsigned char *)object)[at] = style == 3 && at == 0 ? random : byte;
    }
}

static OPAQUE void absorb(const void *object, size_t size) {
    for (size_t at = 0; at < size; at++) digest = (digest ^ ((const unsigned char *)object)[at]) * 0x100000001b3u;
}

static OPAQUE void note(uint64_t value) { absorb(&value, sizeof value); }

static OPAQUE void report(const char *group) {
    printf("%s %016llx\n", group, (unsigned long long)digest);
    digest = 0;
}
