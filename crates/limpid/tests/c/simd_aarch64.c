// The NEON intrinsics that portable libraries use.
#include <arm_acle.h>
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

static OPAQUE void fixed_point(const uint8_t *bytes) {
    int16x8_t a = vld1q_s16((const int16_t *)bytes), b = vld1q_s16((const int16_t *)bytes + 8);
    int32x4_t words = vreinterpretq_s32_s16(b);
    uint16x8_t halves = vreinterpretq_u16_s16(a);
    KEEP(vqdmulhq_s16(a, b)); KEEP(vqrdmulhq_s32(words, words)); KEEP(vqdmull_s16(vget_low_s16(a), vget_high_s16(b)));
    KEEP(vrshrn_n_u16(halves, 3)); KEEP(vqrshrun_n_s16(a, 5)); KEEP(vqshrn_n_s32(words, 16)); KEEP(vqrshrn_n_u16(halves, 8));
    KEEP(vraddhn_s16(a, b)); KEEP(vrshrq_n_s16(a, 4)); KEEP(vqshlq_s16(a, vshrq_n_s16(b, 12))); KEEP(vhsubq_s16(a, b));
    KEEP(vqdmulhq_lane_s16(a, vget_low_s16(b), 3)); KEEP(vqrdmulh_laneq_s16(vget_low_s16(a), b, 6));
    KEEP(vld4_dup_u8(bytes)); KEEP(vld2q_dup_u16((const uint16_t *)bytes)); KEEP(vld4_lane_u8(bytes + 40, vld4_u8(bytes), 5));
    int16x8x3_t triple = vld3q_lane_s16((const int16_t *)bytes + 20, ((int16x8x3_t){a, b, a}), 7);
    int16_t tuple[3];
    vst3q_lane_s16(tuple, triple, 2); KEEP(triple); absorb(tuple, sizeof tuple);
    KEEP(vqabs_s16(vget_low_s16(a))); KEEP(vclsq_s32(words)); KEEP(vmovl_high_s16(a)); KEEP(vmovl_u8(vld1_u8(bytes)));
    KEEP(vqtbx1q_u8(vld1q_u8(bytes), vld1q_u8(bytes + 16), vshrq_n_u8(vld1q_u8(bytes + 32), 3)));
    float32x4_t x = vcvtq_f32_s32(vshrq_n_s32(words, 20)), y = vcvtq_f32_s32(vmovl_s16(vget_low_s16(a)));
    KEEP(vabdq_f32(x, y)); KEEP(vrecpeq_f32(x)); KEEP(vrecpsq_f32(x, y)); KEEP(vcvtnq_s32_f32(vmulq_n_f32(x, 0.25f)));
    KEEP(vcvtq_u32_f32(y)); KEEP(vaddvq_f32(x)); KEEP(vmaxvq_f32(y)); KEEP(vpmaxq_f32(x, y)); KEEP(vcageq_f32(x, y));
    KEEP(vcvt_high_f64_f32(x)); KEEP(vfmsq_f32(x, y, x));
}

__attribute__((target("aes,sha2,crc"))) static OPAQUE void cryptography(const uint8_t *bytes) {
    uint8x16_t a = vld1q_u8(bytes), b = vld1q_u8(bytes + 16);
    uint32x4_t x = vreinterpretq_u32_u8(a), y = vreinterpretq_u32_u8(b), z = vld1q_u32((const uint32_t *)bytes + 8);
    uint64_t first = vgetq_lane_u64(vreinterpretq_u64_u8(a), 1), second = vgetq_lane_u64(vreinterpretq_u64_u8(b), 0);
    KEEP(vaesmcq_u8(vaeseq_u8(a, b))); KEEP(vaesimcq_u8(vaesdq_u8(a, b))); KEEP(vmull_p64(first, second));
    KEEP(vmull_p8(vld1_p8(bytes), vld1_p8(bytes + 8))); KEEP(vsha1cq_u32(x, first, y)); KEEP(vsha1h_u32(second));
    KEEP(vsha1su1q_u32(vsha1su0q_u32(x, y, z), y)); KEEP(vsha256hq_u32(x, y, z)); KEEP(vsha256h2q_u32(x, y, z));
    KEEP(vsha256su1q_u32(vsha256su0q_u32(x, y), y, z)); KEEP(__crc32cd(first, second)); KEEP(__crc32b(first, second));
}

int main(void) {
    for (int round = 0; round < 200; round++) {
        _Alignas(16) uint8_t bytes[64];
        fill(bytes, sizeof bytes);
        mix(bytes);
        fixed_point(bytes);
        cryptography(bytes);
    }
    report("intrinsics");
}
