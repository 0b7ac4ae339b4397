// call both(double[n*n], double[n], double[n], double[n], double[n]) with n = 2000
void both(double a[N][N], double x[N], double y[N], double u[N], double v[N]) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            x[i] += a[i][j] * u[j];
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            y[i] += a[j][i] * v[j];
}
