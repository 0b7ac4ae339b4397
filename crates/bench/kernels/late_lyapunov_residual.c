// call residual(int n, double[n*n], double[n*n], double[n*n], double[n*n]) with n = 500
// r = a x + x a' + q
void residual(int n, double a[n][n], double x[n][n], double q[n][n], double r[n][n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double sum = q[i][j];
            for (int k = 0; k < n; k++)
                sum += a[i][k] * x[k][j] + x[i][k] * a[j][k];
            r[i][j] = sum;
        }
}
