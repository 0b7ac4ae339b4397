// call diffuse(int 16, double[n*n*n], double[n*n*n]) with n = 130
static void sweep(double from[N][N][N], double to[N][N][N]) {
    for (int i = 1; i < N - 1; i++)
        for (int j = 1; j < N - 1; j++)
            for (int k = 1; k < N - 1; k++)
                to[i][j][k] = from[i][j][k] + 0.125 * (from[i + 1][j][k] - 2 * from[i][j][k] + from[i - 1][j][k]) +
                              0.125 * (from[i][j + 1][k] - 2 * from[i][j][k] + from[i][j - 1][k]) +
                              0.125 * (from[i][j][k + 1] - 2 * from[i][j][k] + from[i][j][k - 1]);
}

void diffuse(int steps, double a[N][N][N], double b[N][N][N]) {
    for (int t = 0; t < steps; t++) {
        sweep(a, b);
        sweep(b, a);
    }
}
