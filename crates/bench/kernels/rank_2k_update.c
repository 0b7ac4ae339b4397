// call update(int n, float 1.5, float[n*n], float[n*n], float[n*n]) with n = 600
void update(int n, float alpha, float *restrict c, const float *restrict a, const float *restrict b) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            for (int k = 0; k < n; k++)
                c[i * n + j] += alpha * a[j * n + k] * b[i * n + k] + alpha * b[j * n + k] * a[i * n + k];
}
