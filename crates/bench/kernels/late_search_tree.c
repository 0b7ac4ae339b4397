// call plan(int n, int[n+1], int[(n+1)*(n+1)]) with n = 900
// cost[i][j] is that of the best search tree for keys i to j - 1. `before` has running totals of their frequencies.
void plan(int n, const int *before, int cost[n + 1][n + 1]) {
    for (int i = 0; i <= n; i++)
        cost[i][i] = 0;
    for (int i = n - 1; i >= 0; i--)
        for (int j = i + 1; j <= n; j++) {
            int best = 1 << 30;
            for (int root = i; root < j; root++) {
                int both = cost[i][root] + cost[root + 1][j];
                if (both < best)
                    best = both;
            }
            cost[i][j] = best + before[j] - before[i];
        }
}
