// call transform(int n, double[n*n*n], double[n*n], double[n]) with n = 120
// Multiplies each fibre of a tensor by a matrix, in place.
void transform(int n, double a[n][n][n], double c[n][n], double sum[n]) {
    for (int r = 0; r < n; r++)
        for (int q = 0; q < n; q++) {
            for (int p = 0; p < n; p++) {
                sum[p] = 0;
                for (int s = 0; s < n; s++)
                    sum[p] += a[r][q][s] * c[s][p];
            }
            for (int p = 0; p < n; p++)
                a[r][q][p] = sum[p];
        }
}
