// call matmul(int n, int n, int n, double 1.5, double 1.2, double[n*n], double[n*n], double[n*n]) with n = 700
void matmul(int rows, int columns, int depth, double alpha, double beta, double c[rows][columns],
            double a[rows][depth], double b[depth][columns]) {
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++)
            c[i][j] *= beta;
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < columns; j++)
                c[i][j] += alpha * a[i][k] * b[k][j];
    }
}
