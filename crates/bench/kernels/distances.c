// call distances(int n, int n/4, float[n*n], float[n*n], float[n*n]) with n = 800
#include <math.h>

void distances(int count, int features, const float *x, const float *y, float *distance) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++) {
            float sum = 0;
            for (int f = 0; f < features; f++) {
                float difference = x[i * features + f] - y[j * features + f];
                sum += difference * difference;
            }
            distance[i * count + j] = sqrtf(sum);
        }
}
