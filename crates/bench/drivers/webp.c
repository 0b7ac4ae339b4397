/* Encodes a picture with and without loss, and decodes both. */
#include "common.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

enum { WIDTH = 1024, HEIGHT = 768 };

static void restore(const char *title, uint8_t *packed, size_t size) {
    for (int round = 0; round < 8; round++) {
        int width, height;
        uint8_t *pixels = WebPDecodeRGBA(packed, size, &width, &height);
        if (pixels == NULL) fail("webp", "decode");
        if (round == 0) printf("%s %zu %016llx\n", title, size, (unsigned long long)checksum(CHECKSUM_START, pixels, 4 * width * height));
        WebPFree(pixels);
    }
}

int main(void) {
    static uint8_t picture[HEIGHT][WIDTH][3];
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            for (int colour = 0; colour < 3; colour++)
                picture[y][x][colour] = (x * (colour + 1) + y * y / 90) / 5 + (x / 61 ^ y / 47) % 3 * 40 + random_below(1 + x / 100);
    uint8_t *packed;
    for (int quality = 30; quality < 100; quality += 30) {
        size_t size = WebPEncodeRGB(&picture[0][0][0], WIDTH, HEIGHT, 3 * WIDTH, quality, &packed);
        restore("lossy", packed, size);
    }
    size_t size = WebPEncodeLosslessRGB(&picture[0][0][0], WIDTH, HEIGHT, 3 * WIDTH, &packed);
    restore("lossless", packed, size);
    return 0;
}
