// call triangularize(int n, dominant double[n*n], double[n]) with n = 600
#include <math.h>

// Leaves R above the diagonal, its diagonal in d, and the reflections below.
void triangularize(int n, double *a, double *d) {
    for (int k = 0; k < n; k++) {
        double norm = 0;
        for (int i = k; i < n; i++)
            norm += a[i * n + k] * a[i * n + k];
        norm = sqrt(norm);
        for (int i = k; i < n; i++)
            a[i * n + k] /= norm;
        a[k * n + k] += 1;
        for (int j = k + 1; j < n; j++) {
            double s = 0;
            for (int i = k; i < n; i++)
                s += a[i * n + k] * a[i * n + j];
            s = -s / a[k * n + k];
            for (int i = k; i < n; i++)
                a[i * n + j] += s * a[i * n + k];
        }
        d[k] = -norm;
    }
}
