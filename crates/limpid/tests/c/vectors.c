// Generic vectors of sizes below, at and above that of a register.
#include "check.h"

#define VECTOR(T, N) T __attribute__((ext_vector_type(N)))
#define KEEP(N, value) do { __auto_type kept = (value); absorb(&kept, N * sizeof kept[0]); } while (0)
#define CONVERT(N, value, T) KEEP(N, __builtin_convertvector(value, VECTOR(T, N)))

#define INTEGERS(U, S, N)                                                                                     \
    static OPAQUE VECTOR(U, N) pass_##U##N(int which, VECTOR(U, N) a, VECTOR(U, N) b) { return which ? a : b; } \
    static void U##N(void) {                                                                                  \
        for (int round = 0; round < 100; round++) {                                                           \
            VECTOR(U, N) a, b;                                                                                \
            fill(&a, sizeof a); fill(&b, sizeof b);                                                           \
            VECTOR(S, N) c = (VECTOR(S, N))a, d = (VECTOR(S, N))b;                                            \
            KEEP(N, a + b); KEEP(N, a - b); KEEP(N, a * b); KEEP(N, (a & ~b) | (a ^ 3)); KEEP(N, a / (b | 1)); \
            KEEP(N, a << 3); KEEP(N, a >> 5); KEEP(N, c >> 2); KEEP(N, a << (b & 7)); KEEP(N, c >> (d & 7));  \
            KEEP(N, c % 7); KEEP(N, a == b); KEEP(N, a != b); KEEP(N, a < b); KEEP(N, a >= b); KEEP(N, c > d); \
            KEEP(N, c <= d); KEEP(N, (a < b) & (c > 0)); KEEP(N, __builtin_elementwise_min(a, b));            \
            KEEP(N, __builtin_elementwise_max(c, d)); KEEP(N, __builtin_elementwise_abs(c | 1));              \
            KEEP(N, __builtin_elementwise_add_sat(c, d)); KEEP(N, __builtin_elementwise_sub_sat(a, b));       \
            KEEP(N, __builtin_elementwise_popcount(a)); KEEP(N, pass_##U##N(round & 1, a, b));                \
            KEEP(N, a + (U)round); note(a[round % N]); note(a[N - 1]);                                        \
            CONVERT(N, a, uint8_t); CONVERT(N, c, int16_t); CONVERT(N, a, uint32_t); CONVERT(N, c, int64_t);  \
            CONVERT(N, c, float); CONVERT(N, a, double);                                                      \
            note(__builtin_reduce_add(a)); note(__builtin_reduce_max(c)); note(__builtin_reduce_xor(a));      \
            KEEP(4, __builtin_shufflevector(a, b, N - 1, 0, N, 2 * N - 1));                                   \
            KEEP(8, __builtin_shufflevector(a, b, 0, N, 1, N + 1, 1, 1, 0, N));                               \
            b[round % N] = 5; b[1] = a[0]; b[0] = round; KEEP(N, b);                                          \
            VECTOR(_Bool, N) truths = __builtin_convertvector(c < d, VECTOR(_Bool, N));                       \
            note(__builtin_reduce_or(__builtin_convertvector(truths, VECTOR(uint8_t, N))));                   \
        }                                                                                                     \
        report(#U " x " #N);                                                                                  \
    }

#define FLOATS(T, N)                                                                                          \
    static OPAQUE VECTOR(T, N) pass_##T##N(VECTOR(T, N) a, VECTOR(T, N) b) { return a - b; }                  \
    static void T##N(void) {                                                                                  \
        for (int round = 0; round < 100; round++) {                                                           \
            VECTOR(int16_t, N) raw[2];                                                                        \
            fill(raw, sizeof raw);                                                                            \
            VECTOR(T, N) a = __builtin_convertvector(raw[0], VECTOR(T, N)) / 256;                             \
            VECTOR(T, N) b = __builtin_convertvector(raw[1] | 1, VECTOR(T, N)) / 256;                         \
            KEEP(N, a + b); KEEP(N, a * b); KEEP(N, a / b); KEEP(N, -a); KEEP(N, pass_##T##N(a, b));          \
            KEEP(N, a < b); KEEP(N, a >= b); KEEP(N, a != b); KEEP(N, __builtin_elementwise_floor(a));        \
            KEEP(N, __builtin_elementwise_sqrt(__builtin_elementwise_abs(a))); KEEP(N, __builtin_elementwise_copysign(a, b)); \
            KEEP(N, __builtin_elementwise_max(a, b)); CONVERT(N, a, int32_t); CONVERT(N, a, double); CONVERT(N, a, float); \
            b[N - 1] = a[0]; b[0] = a[N - 1]; b[round % N] = 2; KEEP(N, b);                                   \
        }                                                                                                     \
        report(#T " x " #N);                                                                                  \
    }

#define ALL(I, F)                                                                                             \
    I(uint8_t, int8_t, 4) I(uint8_t, int8_t, 16) I(uint8_t, int8_t, 32) I(uint16_t, int16_t, 3) I(uint16_t, int16_t, 8) \
    I(uint16_t, int16_t, 16) I(uint32_t, int32_t, 2) I(uint32_t, int32_t, 4) I(uint32_t, int32_t, 8)          \
    I(uint64_t, int64_t, 2) I(uint64_t, int64_t, 4) I(uint64_t, int64_t, 8)                                   \
    F(float, 2) F(float, 3) F(float, 4) F(float, 8) F(double, 2) F(double, 4) F(_Float16, 8)

ALL(INTEGERS, FLOATS)

#define RUN_INTEGERS(U, S, N) U##N();
#define RUN_FLOATS(T, N) T##N();

int main(void) { ALL(RUN_INTEGERS, RUN_FLOATS) }
