// call solve(int n, small double[n], double[n], double[n]) with n = 2000
// The Levinson-Durbin recursion.
void solve(int n, const double *r, double *y, double *z) {
    double alpha = -r[0], beta = 1;
    y[0] = alpha;
    for (int k = 1; k < n; k++) {
        beta *= 1 - alpha * alpha;
        double sum = 0;
        for (int i = 0; i < k; i++)
            sum += r[k - i - 1] * y[i];
        alpha = -(r[k] + sum) / beta;
        for (int i = 0; i < k; i++)
            z[i] = y[i] + alpha * y[k - i - 1];
        for (int i = 0; i < k; i++)
            y[i] = z[i];
        y[k] = alpha;
    }
}
