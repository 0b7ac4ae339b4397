// call convolve(int n, int n, int 7, float[n*n], float[49], float[n*n]) with n = 1000
void convolve(int height, int width, int size, const float *image, const float *filter, float *out) {
    for (int y = 0; y <= height - size; y++)
        for (int x = 0; x <= width - size; x++) {
            float sum = 0;
            for (int dy = 0; dy < size; dy++)
                for (int dx = 0; dx < size; dx++)
                    sum += image[(y + dy) * width + x + dx] * filter[dy * size + dx];
            out[y * width + x] = sum;
        }
}
