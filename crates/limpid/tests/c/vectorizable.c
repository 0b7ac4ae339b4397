// Each function's name says whether its loop is to be vectorized.
#include <stddef.h>

void yes_overlap_is_checked(float *a, float *b, int n) { for (int i = 0; i < n; i++) a[i] += 2 * b[i]; }
long yes_sum(int *a, size_t n) { long s = 0; for (size_t i = 0; i < n; i++) s += a[i]; return s; }
int yes_maximum(int *a, int n) { int m = 0; for (int i = 0; i < n; i++) if (a[i] > m) m = a[i]; return m; }
void yes_choice(char *a, char *b, int n) { for (int i = 0; i < n; i++) a[i] = b[i] >= 'a' && b[i] <= 'z' ? b[i] - 32 : b[i]; }
void yes_backward(int *restrict a, int *b, int n) { for (int i = 0; i < n; i++) a[i] = b[n - i]; }
void yes_pairs(int *restrict a, int *b, int n) { for (int i = 0; i < n; i++) a[i] = b[2 * i] * 3 + (b[2 * i + 1] ^ 5); }
void yes_previous(int *restrict a, int *b, int n) { int p = 0; for (int i = 0; i < n; i++) { a[i] = b[i] - p; p = b[i]; } }
void yes_bounds_check(int *a, size_t n, size_t limit) { for (size_t i = 0; i < n; i++) { if (i >= limit) __builtin_trap(); a[i] *= 2; } }
void yes_stride(double *a, long stride, long n) { for (long i = 0; i < n; i++) a[i * stride] *= 3; }
void yes_covered(char *restrict a, char *b, int n) { for (int i = 1; i < n; i++) { int s = 0; for (int d = -1; d <= 1; d++) s += b[i + d]; a[i] = s == 3 && b[i]; } }
float no_ordered_sum(float *a, int n) { float s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }
void no_dependence(int *a, int n) { for (int i = 1; i < n; i++) a[i] += a[i - 1]; }
int no_search(int *a) { int i = 0; while (a[i]) i++; return i; }
void no_pragma(int *a, int n) {
#pragma clang loop vectorize(disable)
    for (int i = 0; i < n; i++) a[i]++;
}
void straight(double *restrict a, double *b) { a[0] += b[0] * 3; a[1] += b[1] * 5; }
