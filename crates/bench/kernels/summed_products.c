// call sum(int n, double 1.5, double 1.2, double[n*n], double[n*n], double[n], double[n]) with n = 1300
void sum(int n, double alpha, double beta, const double *restrict a, const double *restrict b,
         const double *restrict x, double *restrict y) {
    for (int i = 0; i < n; i++) {
        double ax = 0, bx = 0;
        for (int j = 0; j < n; j++) {
            ax += a[i * n + j] * x[j];
            bx += b[i * n + j] * x[j];
        }
        y[i] = alpha * ax + beta * bx;
    }
}
