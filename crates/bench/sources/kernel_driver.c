/* Runs one kernel on fresh data until the time is up. Prints the least time of a run, and a hash of the results.
   call.h declares the kernel and defines ARRAYS and CALL. The arguments are n and the seconds to spend. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum fill { plain, dominant, small };

static struct { void *data, *initial; size_t bytes; } arrays[16];
static int array_count;
static uint64_t state = 1;

static double next_fraction(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 40) / 16777216.0;
}

/* Integers are below 4 or 64. A dominant matrix has n added to its diagonal, and small values sum to less than 1. */
#define ARRAY(type, count, fill) \
    { \
        size_t length = count, bytes = length * sizeof(type); \
        type *initial = malloc(bytes); \
        double scale = (type)0.5 == 0 ? (sizeof(type) == 1 ? 4 : 64) : fill == small ? 0.5 / length : 1; \
        for (size_t i = 0; i < length; i++) \
            initial[i] = next_fraction() * scale + (fill == dominant && i % (n + 1) == 0 ? n : 0); \
        arrays[array_count].data = malloc(bytes); \
        arrays[array_count].initial = initial; \
        arrays[array_count++].bytes = bytes; \
    }

#include "call.h"

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    long n = atol(argv[1]);
    double seconds = atof(argv[2]), least = 1e9, spent = 0;
    ARRAYS
    for (int runs = 0; runs == 0 || (seconds > 0 && (runs < 2 || spent < seconds)); runs++) {
        double begun = now(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < array_count; i++)
            memcpy(arrays[i].data, arrays[i].initial, arrays[i].bytes);
        /* CPU time leaves out other processes, but its clock is too slow to read for a short run. */
        clockid_t clock = least < 1e-4 ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
        double start = now(clock);
        CALL;
        double taken = now(clock) - start;
        least = taken < least ? taken : least;
        spent += now(CLOCK_THREAD_CPUTIME_ID) - begun;
    }
    uint64_t hash = 0;
    for (int i = 0; i < array_count; i++)
        for (size_t byte = 0; byte < arrays[i].bytes; byte++)
            hash = (hash ^ ((unsigned char *)arrays[i].data)[byte]) * 1099511628211u;
    printf("%.9f %016llx\n", least, (unsigned long long)hash);
}
