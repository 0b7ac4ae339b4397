// Every floating-point type, with the values at its edges.
#include <fenv.h>
#include <math.h>

#include "check.h"

static volatile double samples[] = {0, -0.0, 1, -1, 0.5, -2.5, 3.5, 1e-310, 6e-8, 255.9, 65504, 2147483647.5, -2147483648.0,
                                    4294967295.0, 9.3e18, 1.7e19, -9e18, 1e38, 1e300, INFINITY, -INFINITY, NAN, 1.0 / 3};
enum { SAMPLES = sizeof samples / sizeof *samples };

#ifndef __x86_64__
#define __float128 long double
#endif

// The bits of a NaN may differ between compilers, and long double has padding.
#define KEEP(T, value) do { T kept = (value); if (kept != kept) note(1); else absorb(&kept, _Generic(kept, long double: 10, default: sizeof kept)); } while (0)

#define TYPE(name, T)                                                                                        \
    static OPAQUE T pick_##name(int which, T a, T b) { return which ? a : b; }                               \
    static OPAQUE void pair_##name(T a, T b) {                                                               \
        KEEP(T, a + b); KEEP(T, a - b); KEEP(T, a * b); KEEP(T, a / b); KEEP(T, -a); KEEP(T, a < b ? a : b); \
        KEEP(T, a == b ? a : 7); KEEP(T, a != b ? 2 : b); KEEP(T, pick_##name(a > 1, a, b));                 \
        note((a < b) | (a <= b) << 1 | (a > b) << 2 | (a >= b) << 3 | (a == b) << 4 | (a != b) << 5);        \
        note(__builtin_isunordered(a, b) | __builtin_islessgreater(a, b) << 1 | !(a < b) << 2);              \
        if (a == b) note(2); else if (!(a >= b)) note(3);                                                    \
    }                                                                                                        \
    static OPAQUE void single_##name(T a) {                                                                  \
        KEEP(float, a); KEEP(double, a); KEEP(long double, a); KEEP(__float128, a); KEEP(_Float16, a);       \
        note(__builtin_isinf(a)); note(__builtin_isnan(a)); note(__builtin_isnormal(a));                     \
        note(__builtin_isfinite(a)); note(__builtin_isfpclass(a, 0x90)); note(__builtin_isfpclass(a, 0x124)); \
        if (a == a) note(!!__builtin_signbit(a));                                                            \
        if (a > -128 && a < 127) note((int8_t)a);                                                            \
        if (a > -2e9 && a < 2e9) note((int32_t)a);                                                           \
        if (a >= 0 && a < 4.2e9) note((uint32_t)a);                                                          \
        if (a > -9.2e18 && a < 9.2e18) note((int64_t)a);                                                     \
        if (a >= 0 && a < 1.8e19) note((uint64_t)a);                                                         \
        if (a > -1e38 && a < 1e38) note((__int128)a >> 8);                                                   \
    }                                                                                                        \
    static void type_##name(void) {                                                                          \
        for (int first = 0; first < SAMPLES; first++) {                                                      \
            single_##name(samples[first]);                                                                   \
            for (int second = 0; second < SAMPLES; second++) pair_##name(samples[first], samples[second]);   \
        }                                                                                                    \
        for (int round = 0; round < 300; round++) {                                                          \
            uint64_t bits;                                                                                   \
            fill(&bits, 8);                                                                                  \
            KEEP(T, bits); KEEP(T, (int64_t)bits); KEEP(T, (uint32_t)bits); KEEP(T, (int16_t)bits);          \
            KEEP(T, (unsigned __int128)bits * bits);                                                         \
        }                                                                                                    \
        report(#name);                                                                                       \
    }

TYPE(half, _Float16) TYPE(single, float) TYPE(double, double) TYPE(extended, long double) TYPE(quad, __float128)

#define LIBRARY(name, T, suffix)                                                                              \
    static OPAQUE void name(T a, T b) {                                                                       \
        KEEP(T, fabs##suffix(a)); KEEP(T, floor##suffix(a)); KEEP(T, ceil##suffix(a)); KEEP(T, trunc##suffix(a)); \
        KEEP(T, round##suffix(a)); KEEP(T, rint##suffix(a)); KEEP(T, __builtin_elementwise_sqrt(a));          \
        KEEP(T, fma##suffix(a, b, a)); KEEP(T, fmod##suffix(a, b)); KEEP(T, __builtin_powi##suffix(a, 2));    \
        if (b == b) KEEP(T, copysign##suffix(a, b));                                                          \
        if (a != b) { KEEP(T, fmin##suffix(a, b)); KEEP(T, fmax##suffix(a, b)); }                             \
    }

LIBRARY(library_single, float, f) LIBRARY(library_double, double, ) LIBRARY(library_extended, long double, l)

static OPAQUE _Complex double divide(_Complex double a, _Complex float b) { return a / b; }
static OPAQUE _Complex long double square(_Complex long double a) { return a * a + 1; }

static OPAQUE double third_rounded(int mode) {
#pragma STDC FENV_ACCESS ON
    fesetround(mode);
    volatile double third = samples[2] / 3;
    note(__builtin_flt_rounds());
    fesetround(FE_TONEAREST);
    return third;
}

int main(void) {
    type_half(); type_single(); type_double(); type_extended(); type_quad();
    for (int first = 0; first < SAMPLES; first++)
        for (int second = 0; second < SAMPLES; second++) {
            double a = samples[first], b = samples[second];
            library_single(a, b); library_double(a, b); library_extended(a, b);
            KEEP(double, __builtin_elementwise_minimum(a, b)); KEEP(double, __builtin_elementwise_maximum(a, b));
        }
    report("library");
    KEEP(double, __imag__ divide(__builtin_complex(1.0, 2.0), __builtin_complex(3.0f, -1.0f)));
    _Complex long double squared = square(__builtin_complex(1.5L, -2.0L));
    KEEP(long double, __real__ squared); KEEP(long double, __imag__ squared);
    KEEP(double, third_rounded(FE_UPWARD)); KEEP(double, third_rounded(FE_DOWNWARD));
    report("complex and rounding");
}
