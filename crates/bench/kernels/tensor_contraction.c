// call contract(int n, double[n*n*n], double[n*n*n], double[n*n*n*n]) with n = 40
void contract(int n, double a[n][n][n], double b[n][n][n], double c[n][n][n][n]) {
    for (int p = 0; p < n; p++)
        for (int q = 0; q < n; q++)
            for (int r = 0; r < n; r++)
                for (int s = 0; s < n; s++)
                    for (int k = 0; k < n; k++)
                        c[p][q][r][s] += a[p][k][r] * b[s][q][k];
}
