// call advance(int 4, int n, double[n*n], double[n*n], double[n*n], double[n*n]) with n = 900
// Implicit diffusion: a tridiagonal solve down each column, then along each row.
void advance(int steps, int n, double u[n][n], double v[n][n], double p[n][n], double q[n][n]) {
    const double off = -0.3, diagonal = 1.6;
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) {
            v[0][i] = 1;
            p[i][0] = 0;
            q[i][0] = v[0][i];
            for (int j = 1; j < n - 1; j++) {
                p[i][j] = -off / (off * p[i][j - 1] + diagonal);
                q[i][j] = (0.3 * u[j][i - 1] + 0.4 * u[j][i] + 0.3 * u[j][i + 1] - off * q[i][j - 1]) /
                          (off * p[i][j - 1] + diagonal);
            }
            v[n - 1][i] = 1;
            for (int j = n - 2; j >= 1; j--)
                v[j][i] = p[i][j] * v[j + 1][i] + q[i][j];
        }
        for (int i = 1; i < n - 1; i++) {
            u[i][0] = 1;
            p[i][0] = 0;
            q[i][0] = u[i][0];
            for (int j = 1; j < n - 1; j++) {
                p[i][j] = -off / (off * p[i][j - 1] + diagonal);
                q[i][j] = (0.3 * v[i - 1][j] + 0.4 * v[i][j] + 0.3 * v[i + 1][j] - off * q[i][j - 1]) /
                          (off * p[i][j - 1] + diagonal);
            }
            u[i][n - 1] = 1;
            for (int j = n - 2; j >= 1; j--)
                u[i][j] = p[i][j] * u[i][j + 1] + q[i][j];
        }
    }
}
