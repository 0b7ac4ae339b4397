// call blur(int n, int n, float[n*n], float[n*n], float[n*n]) with n = 1500
// A second-order recursive filter, along the rows and then up the columns.
void blur(int height, int width, float in[height][width], float along[height][width], float out[height][width]) {
    const float a0 = 0.2f, a1 = 0.1f, b1 = 0.9f, b2 = -0.2f;
    for (int i = 0; i < height; i++) {
        float x1 = 0, y1 = 0, y2 = 0;
        for (int j = 0; j < width; j++) {
            along[i][j] = a0 * in[i][j] + a1 * x1 + b1 * y1 + b2 * y2;
            x1 = in[i][j];
            y2 = y1;
            y1 = along[i][j];
        }
    }
    for (int j = 0; j < width; j++) {
        float x1 = 0, y1 = 0, y2 = 0;
        for (int i = height - 1; i >= 0; i--) {
            out[i][j] = a0 * along[i][j] + a1 * x1 + b1 * y1 + b2 * y2;
            x1 = along[i][j];
            y2 = y1;
            y1 = out[i][j];
        }
    }
}
