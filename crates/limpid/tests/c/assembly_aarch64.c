// Inline and module assembly.
#include "check.h"

int shared_counter = 40;
__asm__(".text\n.globl from_module\n.type from_module, %function\nfrom_module: add w0, w0, #2\nret\n");
int from_module(int);

static OPAQUE int decrement(int value) {
    __asm__ goto("subs %w0, %w0, #1; b.mi %l[negative]" : "+r"(value) : : "cc" : negative);
    return value;
negative:
    return value * 100;
}

int main(void) {
    for (int round = 0; round < 100; round++) {
        uint64_t a, b, result, scratch;
        fill(&a, 8); fill(&b, 8);
        __asm__("umulh %1, %2, %3; add %0, %1, %2" : "=r"(result), "=&r"(scratch) : "r"(a), "r"(b)); note(result);
        __asm__("add %0, %0, %1; eor %0, %0, %2; orr %w0, %w0, %w3" : "+r"(a) : "I"(4095), "L"(0xff00), "rZ"(0)); note(a);
        int carry;
        __asm__("adds %0, %0, %2" : "+r"(a), "=@cccs"(carry) : "r"(b)); note(carry);
        __asm__ volatile("ldr %w0, %1; add %w0, %w0, #1; str %w0, %1" : "=&r"(scratch), "+Q"(shared_counter));
        double number = b % 1000;
        __asm__("fadd %d0, %d0, %d1; cnt %1.8b, %1.8b" : "+w"(number), "+w"((double){0.5})); note(number * 2);
        register uint64_t fixed __asm__("x3") = b;
        __asm__("rbit x3, x3; mov x20, #0; movi v9.16b, #0" : "+r"(fixed) : : "x20", "v9", "x30"); note(fixed);
        note(decrement(round % 3)); note(from_module(round));
    }
    note(shared_counter);
    report("assembly");
}
