// call solve(int n, dominant double[n*n], double[n], double[n]) with n = 2000
void solve(int n, double l[n][n], double x[n], double b[n]) {
    for (int i = 0; i < n; i++) {
        x[i] = b[i];
        for (int j = 0; j < i; j++)
            x[i] -= l[i][j] * x[j];
        x[i] /= l[i][i];
    }
}
