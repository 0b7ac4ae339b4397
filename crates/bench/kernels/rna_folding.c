// call fold(int n, char[n], int[n*n]) with n = 900
// The most base pairs that each stretch of a sequence can form.
#define MAX(a, b) ((a) >= (b) ? (a) : (b))

void fold(int n, const char base[n], int best[n][n]) {
    for (int i = n - 1; i >= 0; i--)
        for (int j = i + 1; j < n; j++) {
            if (j - 1 >= 0)
                best[i][j] = MAX(best[i][j], best[i][j - 1]);
            if (i + 1 < n)
                best[i][j] = MAX(best[i][j], best[i + 1][j]);
            if (j - 1 >= 0 && i + 1 < n) {
                if (i < j - 1)
                    best[i][j] = MAX(best[i][j], best[i + 1][j - 1] + (base[i] + base[j] == 3));
                else
                    best[i][j] = MAX(best[i][j], best[i + 1][j - 1]);
            }
            for (int k = i + 1; k < j; k++)
                best[i][j] = MAX(best[i][j], best[i][k] + best[k + 1][j]);
        }
}
