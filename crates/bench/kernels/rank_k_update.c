// call update(int n, int n, double 1.5, double 1.2, double[n*n], double[n*n]) with n = 700
void update(int n, int m, double alpha, double beta, double c[n][n], double a[n][m]) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++)
            c[i][j] *= beta;
        for (int k = 0; k < m; k++)
            for (int j = 0; j <= i; j++)
                c[i][j] += alpha * a[i][k] * a[j][k];
    }
}
