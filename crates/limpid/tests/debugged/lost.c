void work(int);
int f(int kept, int *p) {
    int seven = 7;
    int unused = *p;
    int passed = p[1];
    work(passed);
    work(seven);
    return kept;
}
