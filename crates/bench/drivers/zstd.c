/* Compresses and restores mixed data with each family of strategies. */
#include "mixed_data.h"
#include "zstd.h"

enum { RESTORES = 6, CHUNK = 4000 };

static size_t checked(size_t result) {
    if (ZSTD_isError(result)) fail("zstd", ZSTD_getErrorName(result));
    return result;
}

static size_t compress_in_chunks(ZSTD_CCtx *context, void *packed, size_t capacity, const char *input, size_t size) {
    ZSTD_outBuffer out = {packed, capacity, 0};
    for (size_t done = 0; done < size; done += CHUNK) {
        ZSTD_inBuffer in = {input + done, size - done < CHUNK ? size - done : CHUNK, 0};
        while (in.pos < in.size) checked(ZSTD_compressStream2(context, &out, &in, ZSTD_e_continue));
    }
    while (checked(ZSTD_endStream(context, &out)) != 0) {}
    return out.pos;
}

int main(void) {
    static const struct {
        int level, streamed, long_distance;
        size_t size;
    } runs[] = {
        {-3, 0, 0, INPUT_SIZE},     {1, 0, 0, INPUT_SIZE},      {1, 1, 0, INPUT_SIZE},
        {3, 0, 0, INPUT_SIZE},      {3, 1, 1, INPUT_SIZE},      {5, 0, 0, INPUT_SIZE},
        {7, 1, 0, INPUT_SIZE},      {10, 0, 0, INPUT_SIZE / 2}, {13, 0, 0, INPUT_SIZE / 6},
        {16, 0, 0, INPUT_SIZE / 8}, {19, 0, 0, INPUT_SIZE / 16},
    };
    size_t capacity = ZSTD_compressBound(INPUT_SIZE);
    char *input = generate(), *packed = malloc(capacity), *restored = malloc(INPUT_SIZE);
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    if (!packed || !restored || !compressor || !decompressor) fail("zstd", "out of memory");

    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        size_t size = runs[i].size;
        checked(ZSTD_CCtx_reset(compressor, ZSTD_reset_session_and_parameters));
        checked(ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, runs[i].level));
        checked(ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, runs[i].streamed));
        checked(ZSTD_CCtx_setParameter(compressor, ZSTD_c_enableLongDistanceMatching, runs[i].long_distance));
        size_t packed_size = runs[i].streamed ? compress_in_chunks(compressor, packed, capacity, input, size)
                                              : checked(ZSTD_compress2(compressor, packed, capacity, input, size));
        memset(restored, 0, size);
        for (int round = 0; round < RESTORES; round++) {
            size_t restored_size = checked(ZSTD_decompressDCtx(decompressor, restored, size, packed, packed_size));
            if (restored_size != size) fail("zstd", "the restored size differs");
        }
        report(runs[i].level, input, restored, size, packed, packed_size);
    }
    return 0;
}
