// call convolve(int 32, int n, int 7, float[32*(n+6)*(n+6)], float[32*49], float[32*n*n]) with n = 250
void convolve(int channels, int n, int width, const float *in, const float *weights, float *out) {
    int padded = n + width - 1;
    for (int c = 0; c < channels; c++)
        for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++) {
                float sum = 0;
                for (int v = 0; v < width; v++)
                    for (int u = 0; u < width; u++)
                        sum += in[(c * padded + y + v) * padded + x + u] * weights[(c * width + v) * width + u];
                out[(c * n + y) * n + x] = sum > 0 ? sum : 0;
            }
}
