// call product(int n, float 1.5, float 0.5, float[n*n], float[n*n], float[n*n]) with n = 600
void product(int n, float alpha, float beta, const float *a, const float *b, float *c) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int k = 0; k < n; k++)
                sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = alpha * sum + beta * c[i * n + j];
        }
}
