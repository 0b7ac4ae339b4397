// Control flow, frames and variadic functions.
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unwind.h>

#include "check.h"

static OPAQUE int dense(int value) {
    switch (value) {
    case -2: return 7; case 0: note(1); case 1: return value + 5; case 2: case 3: note(9); return 1;
    case 5: return next_random(); case 6 ... 9: note(value); return 3; case 11: return -value; default: return 0;
    }
}

static OPAQUE void sparse(int64_t value) {
    switch (value) {
    case INT64_MIN: note(1); break; case -1000: note(2); case 3: note(3); break; case 1 << 20: note(4); break;
    case 1L << 40: note(5); break; case INT64_MAX: note(6); break;
    case 100: note(7); break; case 101: note(8); case 102: note(9); break; case 104: note(10); case 105: note(11);
    }
}

static OPAQUE void letters(signed char letter) {
    switch (letter) {
    case 'a': case 'e': case 'i': case 'o': case 'u': note(1); break;
    case 'y': case 'w': case 'h': note(2); break;
    default: note(3);
    }
    switch (letter) { case -128: note(4); case -1: note(5); break; case 127: note(6); }
}

static OPAQUE uint64_t interpret(const unsigned char *code) {
    static void *const operations[] = {&&add, &&twice, &&call, &&stop};
    static const int distances[] = {&&add - &&add, &&twice - &&add, &&call - &&add, &&stop - &&add};
    uint64_t total = 1, other = 3;
    goto *operations[*code++];
add: total += other; other ^= total; goto *(&&add + distances[*code++]);
twice: total *= 2; if (total & 64) goto add; goto *operations[*code++];
call: note(total); other++; goto *operations[*code++];
stop: return total + other;
}

static jmp_buf recovery;
static OPAQUE void fail(int depth) { if (depth) fail(depth - 1), note(depth); else longjmp(recovery, 2); }

static OPAQUE void recover(uint64_t a, uint64_t b) {
    volatile int attempts = 0;
    uint64_t kept[] = {a + 1, a * b, a ^ b, b - 1, a >> 3, b * 5, a + b, ~a};
    if (setjmp(recovery)) note(attempts);
    for (int at = 0; at < 8; at++) note(kept[at]);
    if (attempts++ < 3) { note(a * 9 + b); fail(attempts); }
}

static OPAQUE void variable_arrays(int count) {
    _Alignas(64) char aligned[100];
    fill(aligned, sizeof aligned);
    for (int size = 1; size < count; size *= 3) {
        int array[size];
        char *extra = __builtin_alloca_with_align(size, 1024);
        fill(array, sizeof array); fill(extra, size);
        char text[64];
        snprintf(text, sizeof text, "%d %d %d %d %d %d %d", 1, 2, 3, 4, 5, 6, array[0]);
        absorb(text, strlen(text)); absorb(array, sizeof array); absorb(extra, size);
        note((uintptr_t)extra % 128 + (uintptr_t)aligned % 64);
    }
    absorb(aligned, sizeof aligned);
}

static OPAQUE void large_frame(void) { char buffer[70000]; fill(buffer, sizeof buffer); absorb(buffer, sizeof buffer); }

struct mixed { double number; int count; };
struct large { char bytes[300]; };

static OPAQUE void consume(const char *kinds, va_list arguments) {
    for (; *kinds; kinds++) switch (*kinds) {
        case 'i': note(va_arg(arguments, int)); break;
        case 'd': note(va_arg(arguments, double) * 8); break;
        case 'L': note(va_arg(arguments, long double) * 8); break;
        case 'w': note(va_arg(arguments, __int128) >> 60); break;
        case 'm': note(va_arg(arguments, struct mixed).count); break;
        case 'l': note(va_arg(arguments, struct large).bytes[299]); break;
    }
}

static OPAQUE void variadic(double first, const char *kinds, ...) {
    va_list arguments, again;
    va_start(arguments, kinds); va_copy(again, arguments);
    consume(kinds, arguments); consume(kinds, again);
    va_end(again); va_end(arguments);
}

static long is_odd(long count, long a, long b, long c, long d, long e, long f);
static OPAQUE long is_even(long count, long a, long b, long c, long d, long e, long f) {
    if (!count) return a + f;
    __attribute__((musttail)) return is_odd(count - 1, b, c, d, e, f, a);
}
static OPAQUE long is_odd(long count, long a, long b, long c, long d, long e, long f) {
    if (!count) return b - f;
    __attribute__((musttail)) return is_even(count - 1, f, a, b + 1, c, d, e);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *count) { ++*(int *)count; return _URC_NO_REASON; }
static OPAQUE int frames_above(void) { int count = 0; _Unwind_Backtrace(count_frame, &count); return count; }
static OPAQUE int nest(int depth, int shape) {
    if (shape < 0) return 0;
    if (!depth) { int count = frames_above(); __asm__ volatile(""); return count; }
    volatile char *space = alloca(shape * 16 + 1);
    *space = nest(depth - 1, shape + 1);
    return *space;
}

// More values than registers, rotating through a loop with a call in it.
static OPAQUE void pressure(int rounds) {
    uint64_t v[20]; double w[20];
    fill(v, sizeof v);
#define EACH(F) F(0, 1) F(1, 2) F(2, 3) F(3, 4) F(4, 5) F(5, 6) F(6, 7) F(7, 8) F(8, 9) F(9, 10) F(10, 11) F(11, 12) F(12, 13) F(13, 14) F(14, 15) F(15, 16) F(16, 17)
#define DECLARE(n, next) uint64_t v##n = v[n]; double w##n = v[n] % 1000;
#define ROTATE(n, next) v##n = v##next; w##n = w##next;
#define NOTE(n, next) note(v##n); note(w##n);
    EACH(DECLARE)
    for (int round = 0; round < rounds; round++) {
        uint64_t v17 = v0; double w17 = w0;
        if (v3 & 8) { note(v5); v9 += v2; }
        EACH(ROTATE)
    }
    EACH(NOTE)
}

// An odd number of words goes on the stack, and the lowest local must stay clear of the dynamic array.
OPAQUE void nine(long a, long b, long c, long d, long e, long f, long g, long h, long i) { note(a + b + c + d + e + f + g + h + i); }
#define BELOW_LOCALS(words) static OPAQUE void below_##words(int length) { \
    long fixed[words], dynamic[length]; \
    fill(fixed, sizeof fixed); fill(dynamic, sizeof dynamic); \
    nine(1, 2, 3, 4, 5, 6, 7, 8, length); \
    absorb(fixed, sizeof fixed); absorb(dynamic, sizeof dynamic); \
}
BELOW_LOCALS(1) BELOW_LOCALS(2) BELOW_LOCALS(3) BELOW_LOCALS(4)

int main(void) {
    below_1(4); below_2(4); below_3(4); below_4(4); report("dynamic arrays");
    for (int value = -130; value < 130; value++) { note(dense(value)); sparse(value); letters(value); }
    static const int64_t far[] = {INT64_MIN, INT64_MIN + 1, -1000, 1 << 20, 1L << 40, (1L << 32) + 100, INT64_MAX};
    for (int at = 0; at < 7; at++) sparse(far[at]);
    report("switches");
    note(interpret((const unsigned char[]){0, 1, 2, 0, 0, 1, 1, 2, 1, 1, 0, 2, 3, 3, 3, 3, 3})); report("computed goto");
    recover(next_random(), next_random()); report("setjmp");
    variable_arrays(10000); large_frame(); report("frames");
    struct large large = {.bytes[299] = 9};
    variadic(1, "idLwmlidddddddddiiiiw", 1, 2.5, 3.25L, (__int128)5 << 64, (struct mixed){1, 6}, large, 7, 1., 2., 3., 4., 5., 6., 7., 8., 9., 1, 2, 3, 4, (__int128)-1);
    report("variadic");
    note(is_even(3000001, 1, 2, 3, 4, 5, 6)); report("musttail");
    note(nest(5, 0) - nest(0, 0)); report("unwinding");
    pressure(100); report("pressure");
}
