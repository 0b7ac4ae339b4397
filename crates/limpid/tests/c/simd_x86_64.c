// The intrinsics of the SSE headers, and of AVX2 where the machine has it.
#include <immintrin.h>

#include "check.h"

#define KEEP(value) do { __auto_type kept = (value); absorb(&kept, sizeof kept); } while (0)

static OPAQUE void baseline(__m128i a, __m128i b, int count) {
    KEEP(_mm_movemask_epi8(_mm_cmpeq_epi8(a, _mm_set1_epi8(count)))); KEEP(_mm_mul_epu32(a, b));
    KEEP(_mm_madd_epi16(a, b)); KEEP(_mm_sad_epu8(a, b)); KEEP(_mm_packs_epi32(a, b)); KEEP(_mm_packus_epi16(a, b));
    KEEP(_mm_unpacklo_epi8(a, b)); KEEP(_mm_unpackhi_epi16(a, b)); KEEP(_mm_unpackhi_epi64(a, b));
    KEEP(_mm_shuffle_epi32(a, 0x1b)); KEEP(_mm_shufflelo_epi16(a, 0x93)); KEEP(_mm_slli_si128(a, 3));
    KEEP(_mm_srli_si128(a, 5)); KEEP(_mm_slli_epi64(a, count)); KEEP(_mm_srai_epi16(a, 20)); KEEP(_mm_avg_epu8(a, b));
    KEEP(_mm_mulhi_epi16(a, b)); KEEP(_mm_extract_epi16(a, 5)); KEEP(_mm_set_epi32(count, 1, count, 3));
    __m128 x = _mm_cvtepi32_ps(_mm_srai_epi32(a, 9)), y = _mm_cvtepi32_ps(b);
    KEEP(_mm_min_ps(x, y)); KEEP(_mm_movemask_ps(_mm_cmplt_ps(x, y))); KEEP(_mm_shuffle_ps(x, y, 0x72));
    KEEP(_mm_cvtps_epi32(x)); KEEP(_mm_cvtss_si32(x)); KEEP(_mm_add_ss(x, y)); KEEP(_mm_cvtps_pd(x));
    __m128i merged = a;
    _mm_maskmoveu_si128(b, _mm_slli_epi64(a, 1), (char *)&merged); KEEP(merged);
    KEEP(_mm_cvtsi32_si128(count)); KEEP(_mm_set_ss(x[1])); KEEP(_mm_loadl_epi64(&b));
    _mm_pause(); _mm_sfence(); _mm_prefetch(&a, _MM_HINT_T1);
}

__attribute__((target("avx2,bmi2,aes,pclmul,fma,f16c"))) static OPAQUE void modern(const __m256i *inputs) {
    __m256i a = _mm256_loadu_si256(inputs), b = _mm256_loadu_si256(inputs + 1);
    __m128i low = _mm256_castsi256_si128(a), high = _mm256_extracti128_si256(b, 1);
    KEEP(_mm256_shuffle_epi8(a, b)); KEEP(_mm256_movemask_epi8(_mm256_cmpgt_epi8(a, b))); KEEP(_mm256_alignr_epi8(a, b, 5));
    KEEP(_mm256_permute4x64_epi64(a, 0x4e)); KEEP(_mm256_permutevar8x32_epi32(a, b)); KEEP(_mm256_permute2x128_si256(a, b, 0x21));
    KEEP(_mm256_unpacklo_epi16(a, b)); KEEP(_mm256_maddubs_epi16(a, b)); KEEP(_mm256_cvtepu8_epi32(low));
    KEEP(_mm256_broadcastb_epi8(high)); KEEP(_mm256_testz_si256(a, b)); KEEP(_mm256_srlv_epi32(a, b));
    KEEP(_mm256_blend_epi32(a, b, 0x5a)); KEEP(_mm256_mullo_epi32(a, b)); KEEP(_mm_insert_epi8(low, 7, 9));
    KEEP(_mm_aesenc_si128(low, high)); KEEP(_mm_clmulepi64_si128(low, high, 0x10));
    uint64_t first = _mm_cvtsi128_si64(low), second = _mm_extract_epi64(high, 1);
    KEEP(_mm_crc32_u64(first, second)); KEEP(_mm_crc32_u16(first, second)); KEEP(_mm_crc32_u8(first, second));
    KEEP(_pdep_u64(first, second)); KEEP(_pext_u32(first, second)); KEEP(_bzhi_u64(first, second));
    __m256 x = _mm256_cvtepi32_ps(a);
    KEEP(_mm256_fmadd_ps(x, x, _mm256_cvtepi32_ps(b))); KEEP(_mm256_fnmsub_ps(x, x, _mm256_cvtepi32_ps(b)));
    __m256d y = _mm256_cvtepi32_pd(high);
    KEEP(_mm256_blendv_epi8(a, b, _mm256_slli_epi16(a, 1))); KEEP(_mm256_blendv_ps(x, _mm256_castpd_ps(y), _mm256_castsi256_ps(b)));
    KEEP(_mm256_cvtpd_ps(y)); KEEP(_mm256_cvtpd_epi32(y)); KEEP(_mm256_cvttpd_epi32(y)); KEEP(_mm256_mul_epi32(a, b));
    KEEP(_mm256_permutevar_ps(x, b)); KEEP(_mm256_testc_ps(x, _mm256_castsi256_ps(b))); KEEP(_mm256_lddqu_si256(inputs));
    KEEP(_mm256_maskload_epi32((const int *)inputs, b)); KEEP(_mm256_cvtps_ph(x, 0)); KEEP(_mm256_cvtepi16_epi64(low));
    KEEP(_mm_loadl_epi64((const __m128i *)inputs)); KEEP(_mm_cvtsi32_si128(first)); KEEP(_mm_load_ss((const float *)inputs));
    KEEP(_mm_set_ss(x[1] + 1)); KEEP(_mm_set_sd(y[1] + 1)); KEEP(_mm_set_epi32(0, second, 0, first));
    __m256i stored = a, indices = _mm256_and_si256(b, _mm256_set1_epi64x(0x300000007));
    _mm256_maskstore_epi64((long long *)&stored, b, indices); KEEP(stored);
    _mm_maskmoveu_si128(_mm256_castsi256_si128(b), _mm256_extracti128_si256(b, 1), (char *)&stored + 3); KEEP(stored);
    KEEP(_mm256_mask_i32gather_epi32(a, (const int *)inputs, indices, b, 4));
    KEEP(_mm_i64gather_epi32((const int *)inputs, _mm_srli_epi64(low, 61), 2));
    KEEP(_mm_cmpistri(low, high, 0x0c)); KEEP(_mm_cmpistrm(low, high, 0x44)); KEEP(_mm_cmpistrz(low, high, 0));
    KEEP(_mm_cmpestri(low, first % 17, high, second % 17, 0x14)); KEEP(_mm_cmpestrc(low, 5, high, 9, 0));
    KEEP(_mm_comilt_sd(_mm256_castpd256_pd128(y), _mm_cvtepi32_pd(low))); KEEP(_mm_ucomineq_ss(_mm_cvtepi32_ps(low), _mm_cvtepi32_ps(high)));
    unsigned long long sum; unsigned difference;
    KEEP(_addcarry_u64(first, first, second, &sum)); KEEP(sum); KEEP(_subborrow_u32(second, first, second, &difference)); KEEP(difference);
}

int main(void) {
    int is_modern = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes");
    for (int round = 0; round < 300; round++) {
        union { __m128i narrow[4]; __m256i wide[2]; } inputs;
        fill(&inputs, sizeof inputs);
        baseline(inputs.narrow[0], inputs.narrow[1], round % 70);
        if (is_modern) modern(inputs.wide);
    }
    report("intrinsics");
}
