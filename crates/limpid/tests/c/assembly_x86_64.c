// Inline and module assembly.
#include <cpuid.h>

#include "check.h"

int shared_counter = 40;
__asm__(".text\n.globl from_module\n.type from_module, @function\nfrom_module: leal 2(%rdi,%rdi), %eax\nret\n");
int from_module(int);

static inline __attribute__((always_inline)) unsigned shifted(unsigned value) {
    __asm__("roll %1, %0" : "+r"(value) : "I"(5) : "cc");
    return value;
}

static OPAQUE int is_below(unsigned a, unsigned b) {
    __asm__ goto("cmpl %1, %0; jb %l2" : : "r"(a), "rm"(b) : "cc" : below);
    return 10;
below:
    return 20;
}

static OPAQUE int decrement(int value) {
    __asm__ goto("subl $1, %0; js %l[negative]" : "+r"(value) : : "cc" : negative);
    return value;
negative:
    return value * 100;
}

static void *resume_point[5];
static OPAQUE void give_up(void) { __builtin_longjmp(resume_point, 1); }
static OPAQUE int resume(int kept) {
    int doubled = 2 * kept;
    if (__builtin_setjmp(resume_point)) return kept + doubled;
    note(kept);
    give_up();
    return 0;
}

__attribute__((naked)) static int naked_sum(int a, int b) { __asm__("leal (%rdi,%rsi), %eax; ret"); }

extern const int32_t __start_marks[], __stop_marks[];

int main(void) {
    for (int round = 0; round < 100; round++) {
        uint64_t a, b, high, low, scratch;
        fill(&a, 8); fill(&b, 8);
        __asm__("mulq %3" : "=a"(low), "=d"(high) : "0"(a), "rm"(b) : "cc"); note(low); note(high);
        __asm__("movq %2, %1; addq %3, %1; leaq (%1,%2), %0" : "=r"(low), "=&r"(scratch) : "r"(a), "r"(b)); note(low);
        _Bool carry;
        __asm__("addq %2, %0" : "+r"(a), "=@ccc"(carry) : "r"(b)); note(carry); note(a);
        __asm__("xchgb %b0, %h0; bswap %k1" : "+Q"(a), "+r"(b)); note(a); note(b);
        __asm__ volatile("lock; addl %1, %0" : "+m"(shared_counter) : "ir"(round) : "memory");
        __asm__("1: decl %k0; jg 1b; .p2align 4; incq %0" : "=r"(low) : "0"(a % 50)); note(low);
        __asm__("xorl %%ebx, %%ebx; xorl %%r12d, %%r12d; pxor %%xmm1, %%xmm1" : : : "rbx", "r12", "xmm1", "cc");
        double number = a % 1000; long double extended = b % 1000;
        __asm__("addsd %1, %0" : "+x"(number) : "xm"(0.5)); note(number * 2);
        __asm__("fsqrt" : "+t"(extended)); note(extended * 1000);
        __asm__("" : "+g"(a) : : "memory"); note(a);
        char copy[24], *to = copy; const char *from = "twenty-three characters"; size_t count = sizeof copy;
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory"); absorb(copy, sizeof copy);
        __asm__("{addl $3, %k0|add %k0, 3}; jmp .Lpast%=; ud2; .Lpast%=:" : "+r"(b)); note(b);
        note(shifted(a)); note(is_below(a, b)); note(decrement(round % 3)); note(from_module(round)); note(naked_sum(round, 2));
        note(resume(round));
    }
    __asm__ volatile("1: .pushsection marks, \"a\"; .balign 4; .long %c0; .long 1b - .; .popsection" : : "i"(77));
    note(__stop_marks - __start_marks); note(__start_marks[0]); note(shared_counter);
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d); note(b);
    report("assembly");
}
