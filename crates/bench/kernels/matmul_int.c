// call product(long n, int[n*n], int[n*n], int[n*n]) with n = 700
#include <stddef.h>

void product(size_t n, const int *restrict a, const int *restrict b_transposed, int *restrict c) {
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) {
            int sum = 0;
            for (size_t k = 0; k < n; k++)
                sum += a[i * n + k] * b_transposed[j * n + k];
            c[i * n + j] = sum;
        }
}
