/* Compresses and restores mixed data at several levels. */
#include "mixed_data.h"
#include "bzlib.h"

int main(void) {
    static char packed[2 * INPUT_SIZE], restored[INPUT_SIZE];
    char *input = generate();
    for (int level = 1; level <= 9; level += 8) {
        unsigned size = INPUT_SIZE / 2, packed_size = sizeof packed, restored_size = sizeof restored;
        if (BZ2_bzBuffToBuffCompress(packed, &packed_size, input, size, level, 0, 0) != BZ_OK) fail("bzip2", "compress");
        if (BZ2_bzBuffToBuffDecompress(restored, &restored_size, packed, packed_size, level == 1, 0) != BZ_OK)
            fail("bzip2", "decompress");
        report(level, input, restored, size, packed, packed_size);
    }
    return 0;
}
