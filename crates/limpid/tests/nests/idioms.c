// Ways of writing a nest. The name of each function starts with the kind of change that it must get.

void interchanged_matrix_chain(int n, const int *size, int cost[n][n]) {
    for (int length = 2; length < n; length++)
        for (int i = 1; i + length <= n; i++) {
            int j = i + length - 1;
            cost[i][j] = 0x7fffffff;
            for (int k = i; k < j; k++) {
                int split = cost[i][k] + cost[k + 1][j] + size[i - 1] * size[k] * size[j];
                if (split < cost[i][j]) cost[i][j] = split;
            }
        }
}

void outer_vectorized_polynomials(int n, const double *a, const double *b, double *c) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) c[i + j] += a[i] * b[j];
}

void outer_vectorized_padded_window(int n, int size, const float *in, const float *weights, float *out) {
    for (int x = 0; x < n; x++) {
        float sum = 0;
        for (int k = 0; k < size; k++)
            if (x + k - size / 2 >= 0 && x + k - size / 2 < n) sum += weights[k] * in[x + k - size / 2];
        out[x] = sum;
    }
}

void jammed_centring(int n, float a[n][n]) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int j = 0; j < n; j++) sum += a[i][j];
        for (int j = 0; j < n; j++) a[i][j] -= sum / n;
    }
}

void register_tiled_running_pointers(int n, const float *a, const float *b, float *c) {
    for (int i = 0; i < n; i++, a += n)
        for (int j = 0; j < n; j++) {
            const float *left = a, *right = b + j;
            float sum = 0;
            for (int k = 0; k < n; k++, right += n) sum += *left++ * *right;
            *c++ = sum;
        }
}

struct matrix { int rows, columns, *data; };

void register_tiled_structures(const struct matrix *a, const struct matrix *b, struct matrix *c) {
    for (int i = 0; i < a->rows; i++) {
        __builtin_memset(&c->data[i * c->columns], 0, b->columns * sizeof(int));
        for (int k = 0; k < a->columns; k++)
            for (int j = 0; j < b->columns; j++)
                c->data[i * c->columns + j] += a->data[i * a->columns + k] * b->data[k * b->columns + j];
    }
}

void tiled_transposition(int n, const float *from, float *to) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) to[j * n + i] = from[i * n + j];
}
