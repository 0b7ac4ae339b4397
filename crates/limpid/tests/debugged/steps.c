struct pair { int first, second; };
volatile int seen;

__attribute__((noinline)) void observe(int value) { seen = value; }
__attribute__((noinline)) void raise_by_100(int *place) { *place += seen * 0 + 100; }

static void count(int *counter, int *field) {
    *counter += 1;
    observe(*counter);
    observe(*counter + *field);
}

__attribute__((noinline)) void tracked(void) {
    struct pair pair = {1, 2};
    int whole = 3;
    raise_by_100(&pair.second);
    raise_by_100(&whole);
    observe(0);
    pair.first = 30;
    observe(1);
    seen = pair.second + whole;
}

int total;
void sum(int *values) {
    seen = 1;
    total = values[0] * values[1] +
            values[2] * values[3];
}

int main(int argument_count, char **arguments) {
    int limit = 5;
    int copy = limit;
    limit += 2;
    struct pair pair = {copy, 11 + argument_count};
    count(&limit, &pair.second);
    tracked();
    return 0;
}
