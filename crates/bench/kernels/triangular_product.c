// call product(int n, int n, double 1.5, double[n*n], double[n*n]) with n = 700
void product(int m, int n, double alpha, double a[m][m], double b[m][n]) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            for (int k = i + 1; k < m; k++)
                b[i][j] += a[k][i] * b[k][j];
            b[i][j] *= alpha;
        }
}
