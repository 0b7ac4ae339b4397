/* What the compressors work on: a mix of prose, log lines, binary records and noise. */
#include "common.h"

enum { INPUT_SIZE = 6 << 20 };

/* Writes fewer than 128 bytes of the given kind. */
static size_t generate_item(char *out, uint32_t kind, size_t position) {
    size_t length = 0;
    if (kind < 4) {
        length = random_word(out);
        out[length++] = random_below(12) ? ' ' : '\n';
    } else if (kind < 6) {
        uint32_t item = random_below(500), status = random_below(10) ? 200 : 404, bytes = random_below(9000);
        length = (size_t)sprintf(out, "{\"time\":%zu,\"path\":\"/item/%u\",\"status\":%u,\"bytes\":%u}\n",
                                 position / 50, item, status, bytes);
    } else if (kind < 8) {
        uint32_t record[4] = {(uint32_t)position / 16, random_below(300), 0};
        record[3] = 1u << random_below(32);
        memcpy(out, record, length = sizeof record);
    } else {
        while (length < 16) out[length++] = (char)random_below(256);
    }
    return length;
}

static char *generate(void) {
    char *input = malloc(INPUT_SIZE + 128);
    if (!input) fail("generate", "out of memory");
    for (size_t size = 0; size < INPUT_SIZE;) {
        uint32_t kind = random_below(9);
        size_t end = size + 1000 + random_below(30000);
        while (size < end && size < INPUT_SIZE) size += generate_item(input + size, kind, size);
    }
    return input;
}

/* Fails unless `restored` is the input again, and prints a line about `packed`. */
static void report(int level, const char *input, const char *restored, size_t size, const char *packed, size_t packed_size) {
    if (memcmp(input, restored, size) != 0) fail("report", "the restored data differs");
    printf("level %3d: %8zu -> %8zu %016llx\n", level, size, packed_size,
           (unsigned long long)checksum(CHECKSUM_START, packed, packed_size));
}
