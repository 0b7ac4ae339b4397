// call eliminate(int n, dominant float[n*n]) with n = 1000
void eliminate(int n, float *a) {
    for (int k = 0; k < n - 1; k++)
        for (int i = k + 1; i < n; i++) {
            float factor = a[i * n + k] / a[k * n + k];
            a[i * n + k] = factor;
            for (int j = k + 1; j < n; j++)
                a[i * n + j] -= factor * a[k * n + j];
        }
}
