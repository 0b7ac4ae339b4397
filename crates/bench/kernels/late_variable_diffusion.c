// call diffuse(int 24, int n, float[n*n], float[n*n], float[n*n]) with n = 1800
void diffuse(int steps, int n, float *restrict u, float *restrict next, const float *restrict conductivity) {
    for (int t = 0; t < steps; t++) {
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++) {
                int at = y * n + x;
                float curvature = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] - 4 * u[at];
                next[at] = u[at] + 0.05f * conductivity[at] * curvature;
            }
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++)
                u[y * n + x] = next[y * n + x];
    }
}
