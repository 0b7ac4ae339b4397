// call covariance(int n, int n, double[n*n], double[n*n], double[n]) with n = 700
void covariance(int samples, int m, double data[samples][m], double cov[m][m], double mean[m]) {
    for (int j = 0; j < m; j++) {
        mean[j] = 0;
        for (int i = 0; i < samples; i++)
            mean[j] += data[i][j];
        mean[j] /= samples;
    }
    for (int i = 0; i < samples; i++)
        for (int j = 0; j < m; j++)
            data[i][j] -= mean[j];
    for (int i = 0; i < m; i++)
        for (int j = i; j < m; j++) {
            cov[i][j] = 0;
            for (int k = 0; k < samples; k++)
                cov[i][j] += data[k][i] * data[k][j];
            cov[i][j] /= samples - 1;
            cov[j][i] = cov[i][j];
        }
}
