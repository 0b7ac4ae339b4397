/* What the drivers share: a checksum, a random generator and a source of text. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECKSUM_START 0xcbf29ce484222325u

/* FNV-1a. */
static inline uint64_t checksum(uint64_t sum, const void *data, size_t size) {
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++) sum = (sum ^ bytes[i]) * 0x100000001b3u;
    return sum;
}

static inline uint32_t random_below(uint32_t limit) {
    static uint64_t state = 0x9e3779b97f4a7c15u;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return (uint32_t)(state >> 32) % limit;
}

/* Writes up to 12 letters and returns how many. As in prose, a few words are far more common than the rest. */
static inline size_t random_word(char *out) {
    static const char syllables[] = "thanerinonatenndtiesorteofedisitalarsttontngsehaasouioleveco";
    uint32_t word = random_below(1 + random_below(1 + random_below(20000)));
    size_t length = 0;
    do {
        memcpy(out + length, syllables + 2 * (word % 30), 2);
        length += 2;
        word /= 7;
    } while (word != 0);
    return length;
}

static inline _Noreturn void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}
