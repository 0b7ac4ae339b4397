// Atomic operations and thread-local variables, alone and between threads.
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

#define ATOMIC(name, T)                                                                                          \
    static OPAQUE void name(T *place, T a, T b) {                                                                \
        note(__atomic_fetch_add(place, a, 5)); note(__atomic_fetch_sub(place, b, 0)); note(__atomic_exchange_n(place, a, 4)); \
        note(__atomic_fetch_and(place, b, 2)); note(__atomic_fetch_or(place, a, 3)); note(__atomic_fetch_xor(place, b, 5)); \
        note(__atomic_fetch_nand(place, a, 5)); note(__atomic_fetch_max(place, b, 5)); note(__atomic_fetch_min(place, a, 5)); \
        __atomic_fetch_or(place, 6, 5); __atomic_fetch_sub(place, b, 5); note(__atomic_load_n(place, 2));        \
        T expected = b & 1 ? *place : b;                                                                         \
        note(__atomic_compare_exchange_n(place, &expected, a, 0, 5, 0)); note(expected); note(*place);           \
        __atomic_store_n(place, b, 5); note(*place); __atomic_store_n(place, 3, 3); __atomic_thread_fence(5);    \
    }

ATOMIC(bytes, int8_t) ATOMIC(halves, uint16_t) ATOMIC(words, int32_t) ATOMIC(longs, uint64_t) ATOMIC(wide, __int128)

static _Thread_local int own = 5, zeros[100];
_Thread_local long exported = 7;
__attribute__((tls_model("initial-exec"))) _Thread_local short modelled = 3;
static _Atomic long counter;
static _Atomic double sum;

static void *work(void *argument) {
    for (int round = 0; round < 50000; round++) { counter++; sum += 0.5; own++; zeros[round % 100] += 2; exported--; modelled ^= 1; }
    return (void *)(own + zeros[7] + exported + modelled);
}

int main(void) {
    for (int round = 0; round < 200; round++) {
        union { int8_t a; uint16_t b; int32_t c; uint64_t d; __int128 e; } place;
        __int128 a, b;
        fill(&place, 16); fill(&a, 16); fill(&b, 16);
        bytes(&place.a, a, b); halves(&place.b, a, b); words(&place.c, a, b); longs(&place.d, a, b); wide(&place.e, a, b);
    }
    report("operations");
    pthread_t threads[3];
    for (int at = 0; at < 3; at++) pthread_create(&threads[at], NULL, work, NULL);
    for (int at = 0; at < 3; at++) { void *result; pthread_join(threads[at], &result); note((uintptr_t)result); }
    note(counter); note(sum); note(own);
    report("threads");
}
