// call layer(int 32, int 32, int n, float[32*(n+2)*(n+2)], float[32*32*9], float[32], float[32*n*n]) with n = 100
void layer(int outputs, int inputs, int n, const float in[restrict inputs][n + 2][n + 2],
           const float weights[restrict outputs][inputs][3][3], const float *restrict bias,
           float out[restrict outputs][n][n]) {
    for (int f = 0; f < outputs; f++)
        for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++) {
                float sum = bias[f];
                for (int c = 0; c < inputs; c++)
                    for (int dy = 0; dy < 3; dy++)
                        for (int dx = 0; dx < 3; dx++)
                            sum += in[c][y + dy][x + dx] * weights[f][c][dy][dx];
                out[f][y][x] = sum > 0 ? sum : 0;
            }
}
