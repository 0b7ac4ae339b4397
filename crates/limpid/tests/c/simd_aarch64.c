// The NEON intrinsics that portable libraries use.
#include <arm_neon.h>

#include "check.h"

#define KEEP(value) do { __auto_type kept = (value); absorb(&kept, sizeof kept); } while (0)

static OPAQUE void mix(const uint8_t *bytes) {
    uint8x16_t a = vld1q_u8(bytes), b = vld1q_u8(bytes + 16);
    uint16x8_t halves = vreinterpretq_u16_u8(a), other_halves = vreinterpretq_u16_u8(b);
    uint32x4_t words = vreinterpretq_u32_u8(b);
    int16x8_t signs = vreinterpretq_s16_u8(a);
    KEEP(vshrn_n_u16(vreinterpretq_u16_u8(vceqq_u8(a, vdupq_n_u8(bytes[40]))), 4)); KEEP(vextq_u8(a, b, 3));
    KEEP(vsriq_n_u8(a, b, 3)); KEEP(vsli_n_u8(vget_low_u8(a), vget_high_u8(b), 4)); KEEP(vbslq_u8(a, b, vrev64q_u8(a)));
    KEEP(vmull_u32(vget_low_u32(words), vget_high_u32(words))); KEEP(vmull_s16(vget_low_s16(signs), vget_high_s16(signs)));
    KEEP(vaddvq_u8(a)); KEEP(vaddlvq_u8(a)); KEEP(vmaxvq_u8(a)); KEEP(vminvq_s16(signs)); KEEP(vaddvq_u32(words));
    KEEP(vpaddq_u8(a, b)); KEEP(vpmaxq_u8(a, b)); KEEP(vpaddlq_u16(halves)); KEEP(vpaddlq_s16(signs)); KEEP(vmaxq_u8(a, b));
    KEEP(vminq_s16(signs, vdupq_n_s16(5))); KEEP(vqaddq_u8(a, b)); KEEP(vqsubq_s16(signs, vdupq_n_s16(9000)));
    KEEP(vabdq_u8(a, b)); KEEP(vabsq_s16(signs)); KEEP(vhaddq_u16(halves, other_halves)); KEEP(vrhaddq_u8(a, b));
    KEEP(vqmovn_u16(halves)); KEEP(vqmovn_s16(signs)); KEEP(vqmovun_s16(signs)); KEEP(vcntq_u8(a));
    KEEP(vshlq_u16(halves, vshrq_n_s16(signs, 10))); KEEP(vshlq_s16(signs, vreinterpretq_s16_u8(b)));
    KEEP(vqtbl1q_u8(a, vshrq_n_u8(b, 3))); KEEP(vqtbl1_u8(a, vshr_n_u8(vget_low_u8(b), 3))); KEEP(vzipq_u8(a, b));
    KEEP(vld2q_u16((const uint16_t *)bytes)); KEEP(vld3_u8(bytes)); KEEP(vld4q_u8(bytes)); KEEP(vld1q_u8_x2(bytes));
    KEEP(vqtbl2q_u8(vld1q_u8_x2(bytes), vshrq_n_u8(b, 2))); KEEP(vqtbl4_u8(vld1q_u8_x4(bytes), vshr_n_u8(vget_low_u8(b), 1)));
    uint8_t stored[96];
    vst4q_u8(stored, vld1q_u8_x4(bytes)); vst1q_u8_x2(stored + 64, vld2q_u8(bytes)); absorb(stored, sizeof stored);
}

int main(void) {
    for (int round = 0; round < 200; round++) {
        _Alignas(16) uint8_t bytes[64];
        fill(bytes, sizeof bytes);
        mix(bytes);
    }
    report("intrinsics");
}
