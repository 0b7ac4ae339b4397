// Nests whose results were once wrong, or whose behaviour is more than their results.
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 70 };
static unsigned a[N][N], b[N][N], c[N][N];
static float x[N], y[N];

static void report(const char *name) {
    unsigned hash = 0;
    for (int i = 0; i < N * N; i++) hash = hash * 31 + c[i / N][i % N];
    printf("%s %x\n", name, hash);
}

// The accumulators have no free element, the triangle splits each strip, and outer rows are unrolled around that.
__attribute__((noinline)) void two_sums(int n, unsigned a[][N], unsigned b[][N], unsigned c[][N]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            unsigned s = b[i][j], t = 1;
            for (int k = 0; k <= j; k++) s = s * 3 + a[k][j] * a[i][k], t ^= s;
            c[i][j] += s * t;
        }
}

// After an interchange the two statements share the loop over j, but only the loop over k orders them.
__attribute__((noinline)) void crossed_order(int n, unsigned a[][N], unsigned b[][N], unsigned c[][N]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++) c[i][j] += a[k][i] * 3 + b[k][j], b[N - 1 - k][N - 1 - k] = b[j][k];
}

// Each sum starts on the diagonal and reads earlier results, while its neighbours along i lie side by side.
__attribute__((noinline)) void triangular_inverse(int n, unsigned a[][N], unsigned c[][N]) {
    for (int j = 0; j < n; j++)
        for (int i = j + 1; i < n; i++) {
            unsigned s = 0;
            for (int k = j; k < i; k++) s = s * 3 + a[k][i] * c[j][k];
            c[j][i] = s + a[i][i];
        }
}

// The bounds come from memory that the nest may overwrite.
__attribute__((noinline)) void bounds_in_memory(const unsigned *n, unsigned a[][N], unsigned c[][N]) {
    for (unsigned j = 0; j < *n; j++)
        for (unsigned i = 0; i < *n; i++) c[i][j] = (c[i][j] + a[i][j]) % N;
}

// Rows that are longer than their stride overlap.
__attribute__((noinline)) void overlapping_rows(int n, int stride, unsigned *c) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) c[i * stride + j] = c[i * stride + j] * 3 + i;
}

__attribute__((noinline)) void roots(int n, const float *x, float *y) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int j = 0; j < n; j++) sum += sqrtf(x[i] + x[j]);
        y[i] = sum;
    }
}

static void fail(void) {
    report("at the failed check");
    exit(0);
}

// A check that fails must see memory as the original order left it.
__attribute__((noinline)) void checked(int n, int length, unsigned a[][N], unsigned *c) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) {
            if (i * N + j >= length) fail(), abort();
            c[i * N + j] += a[i][j];
        }
}

int main(void) {
    for (int i = 0; i < N * N; i++) a[i / N][i % N] = i * 2654435761u >> 7, b[i / N][i % N] = i * 40503u;
    two_sums(N - 1, a, b, c), report("two sums");
    crossed_order(N - 2, a, b, c), report("crossed order");
    triangular_inverse(N, a, c), triangular_inverse(9, b, c), report("triangular inverse");
    c[3][5] = 40, bounds_in_memory(&c[3][5], a, c), report("bounds in the target");
    bounds_in_memory(&(unsigned){40}, a, c), report("bounds elsewhere");
    overlapping_rows(40, 39, c[0]), report("overlapping rows");
    overlapping_rows(40, 40, c[0]), report("adjacent rows");
    for (int negative = 0; negative < 2; negative++) {
        for (int i = 0; i < N; i++) x[i] = negative && i == 9 ? -0.25f : i + 1;
        errno = 0, roots(N, x, y);
        printf("roots %a, errno %d\n", y[20], errno == EDOM);
    }
    checked(N, N * N, a, c[0]), report("checks that pass");
    checked(N, N * N - 5, a, c[0]);
    return 1;
}
