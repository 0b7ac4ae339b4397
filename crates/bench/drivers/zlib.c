/* Compresses and restores mixed data at several levels. */
#include "mixed_data.h"
#include "zlib.h"

int main(void) {
    static char packed[2 * INPUT_SIZE], restored[INPUT_SIZE];
    char *input = generate();
    for (int level = 1; level <= 9; level += 4) {
        uLongf packed_size = sizeof packed, restored_size = sizeof restored;
        if (compress2((Bytef *)packed, &packed_size, (Bytef *)input, INPUT_SIZE, level) != Z_OK) fail("zlib", "compress");
        for (int round = 0; round < 3; round++) {
            if (uncompress((Bytef *)restored, &restored_size, (Bytef *)packed, packed_size) != Z_OK) fail("zlib", "uncompress");
            printf("%08lx\n", crc32(0, (Bytef *)restored, (uInt)restored_size));
        }
        report(level, input, restored, INPUT_SIZE, packed, packed_size);
    }
    return 0;
}
