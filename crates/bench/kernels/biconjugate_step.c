// call step(int n, float[n*n], float[n], float[n], float[n], float[n]) with n = 1900
void step(int n, const float *a, const float *p, const float *r, float *q, float *s) {
    for (int i = 0; i < n; i++) {
        q[i] = 0;
        for (int j = 0; j < n; j++) {
            s[j] += r[i] * a[i * n + j];
            q[i] += a[i * n + j] * p[j];
        }
    }
}
