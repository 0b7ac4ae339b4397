// call exchange(int n, double[n*n*n*n], double[n*n], double[n*n]) with n = 56
// The Fock matrix from two-electron integrals and a density.
void exchange(int n, double g[n][n][n][n], double density[n][n], double fock[n][n]) {
    for (int p = 0; p < n; p++)
        for (int q = 0; q < n; q++)
            for (int r = 0; r < n; r++)
                for (int s = 0; s < n; s++)
                    fock[p][q] += density[r][s] * (g[p][q][r][s] - 0.5 * g[p][r][q][s]);
}
