/* Compresses and restores mixed data at several levels. */
#include "mixed_data.h"
#include "lz4.h"
#include "lz4frame.h"

int main(void) {
    static char packed[2 * INPUT_SIZE], restored[INPUT_SIZE];
    char *input = generate();
    for (int level = -3; level <= 12; level += 3) {
        LZ4F_preferences_t preferences = {.compressionLevel = level, .frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled};
        size_t size = level > 9 ? INPUT_SIZE / 4 : INPUT_SIZE;
        size_t packed_size = LZ4F_compressFrame(packed, sizeof packed, input, size, &preferences);
        if (LZ4F_isError(packed_size)) fail("lz4", LZ4F_getErrorName(packed_size));
        for (int round = 0; round < 8; round++) {
            LZ4F_dctx *context;
            size_t room = sizeof restored, available = packed_size;
            if (LZ4F_createDecompressionContext(&context, LZ4F_VERSION) != 0) fail("lz4", "out of memory");
            if (LZ4F_decompress(context, restored, &room, packed, &available, NULL) != 0) fail("lz4", "decompress");
            LZ4F_freeDecompressionContext(context);
        }
        report(level, input, restored, size, packed, packed_size);
    }
    return 0;
}
