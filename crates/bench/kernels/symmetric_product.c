// call product(int n, int n, double 1.5, double 1.2, double[n*n], double[n*n], double[n*n]) with n = 600
// Only the lower triangle of a is stored.
void product(int m, int n, double alpha, double beta, double c[m][n], double a[m][m], double b[m][n]) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            double below = 0;
            for (int k = 0; k < i; k++) {
                c[k][j] += alpha * b[i][j] * a[i][k];
                below += b[k][j] * a[i][k];
            }
            c[i][j] = beta * c[i][j] + alpha * b[i][j] * a[i][i] + alpha * below;
        }
}
