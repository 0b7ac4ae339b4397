// call chain(double[n*n], double[n*n], double[n*n], double[n*n], double[n*n]) with n = 500
void chain(double a[N][N], double b[N][N], double c[N][N], double ab[N][N], double abc[N][N]) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            ab[i][j] = 0;
            for (int k = 0; k < N; k++)
                ab[i][j] += a[i][k] * b[k][j];
        }
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            abc[i][j] = 0;
            for (int k = 0; k < N; k++)
                abc[i][j] += ab[i][k] * c[k][j];
        }
}
