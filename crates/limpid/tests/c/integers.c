// Arithmetic at every width.
#include "check.h"

#define WIDE(value) for (unsigned shift = 0; shift < bits; shift += 64) note((uint64_t)((value) >> shift))
#define BY_CONSTANT(T, constant) WIDE((T)(a / (T)constant)); WIDE((T)(a % (T)constant))

#define WIDTH(N)                                                                                          \
    typedef unsigned _BitInt(N) u##N;                                                                     \
    typedef _BitInt(N) s##N;                                                                              \
    static OPAQUE s##N pass##N(int pad, s##N value) { return pad ? value : 0; }                           \
    static OPAQUE void unsigned##N(u##N a, u##N b, unsigned count) {                                      \
        const unsigned bits = N;                                                                          \
        WIDE(a + b); WIDE(a - b); WIDE(a * b); WIDE(a & b); WIDE(a | b); WIDE(a ^ ~b); WIDE(-a);          \
        WIDE(a << count); WIDE(a >> count); WIDE(a << (N - 1)); WIDE(a >> (N / 2)); WIDE(a < b ? a : b);  \
        if (b) { WIDE(a / b); WIDE(a % b); }                                                              \
        BY_CONSTANT(u##N, 3); BY_CONSTANT(u##N, 7); BY_CONSTANT(u##N, 14); BY_CONSTANT(u##N, 16);         \
        note((a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a > 5));                                        \
        note(__builtin_popcountg(a)); note(__builtin_clzg(a, -1)); note(__builtin_ctzg(a, -1));           \
        u##N result;                                                                                      \
        note(__builtin_add_overflow(a, b, &result)); WIDE(result);                                        \
        note(__builtin_sub_overflow(a, b, &result)); WIDE(result);                                        \
        WIDE(__builtin_elementwise_add_sat(a, b)); WIDE(__builtin_elementwise_sub_sat(a, b));             \
        WIDE(__builtin_elementwise_bitreverse(a));                                                        \
        double number = a;                                                                                \
        absorb(&number, sizeof number); WIDE((u##N)(number / 3));                                         \
        switch (a) { case 0: note(1); break; case 5: note(2); break; case (u##N)-1: note(3); }            \
    }                                                                                                     \
    static OPAQUE void signed##N(s##N a, s##N b, unsigned count) {                                        \
        const unsigned bits = N;                                                                          \
        WIDE(a >> count); WIDE(a >> (N - 1)); WIDE(a > b ? a : b); WIDE(pass##N(1, a));                   \
        if (b && b != -1) { WIDE(a / b); WIDE(a % b); }                                                   \
        BY_CONSTANT(s##N, 2); BY_CONSTANT(s##N, 3); BY_CONSTANT(s##N, 7); BY_CONSTANT(s##N, -8);          \
        BY_CONSTANT(s##N, -10);                                                                           \
        note((a < b) + 2 * (a >= b) + 4 * (a != b) + 8 * (a < 0) + 16 * (a > 0));                         \
        note((int8_t)a); note((int32_t)a); note((__int128)a >> 64);                                       \
        s##N result;                                                                                      \
        note(__builtin_add_overflow(a, b, &result)); WIDE(result);                                        \
        note(__builtin_sub_overflow(a, b, &result)); WIDE(result);                                        \
        WIDE(__builtin_elementwise_add_sat(a, b)); WIDE(__builtin_elementwise_sub_sat(a, b));             \
        float number = a >> (N > 128 ? N - 120 : 0);                                                      \
        absorb(&number, sizeof number); WIDE((s##N)(number / 5));                                         \
    }                                                                                                     \
    static void width##N(void) {                                                                          \
        for (int round = 0; round < 300; round++) {                                                       \
            unsigned _BitInt((N + 63) / 64 * 64) raw[2];                                                  \
            fill(&raw[0], (N + 7) / 8); fill(&raw[1], (N + 7) / 8);                                       \
            unsigned count = next_random() % N;                                                           \
            unsigned##N(raw[0], raw[1], count); signed##N(raw[0], raw[1], count);                         \
        }                                                                                                 \
        report("width " #N);                                                                              \
    }

WIDTH(5) WIDTH(8) WIDTH(13) WIDTH(16) WIDTH(24) WIDTH(32) WIDTH(47) WIDTH(64) WIDTH(65) WIDTH(100) WIDTH(128)
#if __BITINT_MAXWIDTH__ >= 256
WIDTH(129) WIDTH(256)
#endif

#define STANDARD(name, U, S, N)                                                                           \
    static OPAQUE void name(U a, U b) {                                                                   \
        U product; S signed_product;                                                                      \
        note(__builtin_mul_overflow(a, b, &product)); note(product);                                      \
        note(__builtin_mul_overflow((S)a, (S)b, &signed_product)); note(signed_product);                  \
        if (__builtin_add_overflow((S)a, (S)b, &signed_product)) note(7); else note(signed_product);      \
        note(__builtin_rotateleft##N(a, b)); note(__builtin_rotateright##N(a, b));                        \
        note(__builtin_rotateleft##N(a, 3)); note(__builtin_elementwise_fshl(a, b, (U)(a + b)));          \
        note(__builtin_elementwise_fshr(a, b, (U)5)); note((U)__builtin_elementwise_abs((S)(a | 1)));     \
        note(a & ((U)1 << b % N) ? 3 : 9); note(a & (a - 1)); note(a & ~b); note(a & (((U)1 << b % N) - 1)); \
        note((U)(a * 24)); note((U)(a * 1000)); note((U)(a + b * 8 + 5)); note(a / (U)-3); note(a % 251); \
    }

STANDARD(standard8, uint8_t, int8_t, 8) STANDARD(standard16, uint16_t, int16_t, 16)
STANDARD(standard32, uint32_t, int32_t, 32) STANDARD(standard64, uint64_t, int64_t, 64)

struct __attribute__((packed)) fields { unsigned a : 3; int b : 20; uint64_t c : 41; int d : 9; };

int main(void) {
    width5(); width8(); width13(); width16(); width24(); width32(); width47(); width64(); width65(); width100();
    width128();
#if __BITINT_MAXWIDTH__ >= 256
    width129(); width256();
#endif
    for (int round = 0; round < 2000; round++) {
        uint64_t a, b;
        fill(&a, 8); fill(&b, 8);
        standard8(a, b); standard16(a, b); standard32(a, b); standard64(a, b);
        note(__builtin_bswap16(a)); note(__builtin_bswap32(a)); note(__builtin_bswap64(a));
        note((unsigned __int128)a * b >> 64); note((__int128)(int64_t)a * (int64_t)b >> 64);
        unsigned __int128 product;
        note(__builtin_mul_overflow((unsigned __int128)a << 20, (unsigned __int128)b, &product));
        struct fields packed;
        fill(&packed, sizeof packed);
        packed.c += packed.b; packed.d ^= packed.a;
        absorb(&packed, sizeof packed);
    }
    report("standard");
}
