// call apply(int n, int n, double[n*n], double[n], double[n], double[n]) with n = 1900
// y = transpose(a) * (a * x)
void apply(int m, int n, double a[m][n], double x[n], double y[n], double ax[m]) {
    for (int j = 0; j < n; j++)
        y[j] = 0;
    for (int i = 0; i < m; i++) {
        ax[i] = 0;
        for (int j = 0; j < n; j++)
            ax[i] += a[i][j] * x[j];
        for (int j = 0; j < n; j++)
            y[j] += a[i][j] * ax[i];
    }
}
