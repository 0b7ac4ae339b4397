/* Every variable has a value whenever `probe`, which is compiled apart, is called. */
int probe(int value);
#define APART __attribute__((noinline))

struct pair { long low; int high; };
struct large { long first, second, third; };

/* More values than there are registers to keep across a call. */
APART long spills(long a, long b, long c, long d, long e, long f, long g, long h) {
    long i = a * b, j = c * d, k = e * f, l = g * h;
    for (int round = 0; round < 3; round++) {
        long old = i;
        i += probe(round) + j, j ^= k, k -= l, l += old;
        probe(old);
    }
    return a + b + c + d + e + f + g + h + i + j + k + l;
}

/* Values that die at once, in registers that the callee overwrites. */
APART int clobbered(int first, int second) {
    int sum = first + second, product = first * second;
    return probe(sum ^ product) + 1;
}

APART int joins(int choice) {
    int picked = 0, unused = 1;
    if (probe(choice) & 1) picked = probe(7), unused = 2;
    else picked = 9;
    probe(0);
    unused = 3;
    return probe(picked) + picked;
}

static inline int inlined(int value, char narrow) {
    int doubled = 2 * value;
    { int value = narrow + 1; probe(value); }
    return probe(doubled) + value;
}

APART int wide(__int128 big, double real, struct pair pair, struct large large, _Bool flag) {
    float half = real / 2;
    unsigned short low = big;
    pair.high += probe(low);
    probe(flag);
    return (big >> 70) + half + pair.low + pair.high + large.third;
}

/* A debugger shows this frame although it is gone. */
APART int leaves(int kept, int lost) {
    int local = kept - lost;
    return clobbered(local, 11);
}

/* The jump into the loop makes it irreducible. */
APART int tangled(int count) {
    int total = 0, step = 1;
    if (count & 1) goto inside;
    while (count-- > 0) {
        step = probe(step) + 2;
    inside:
        total += step;
        probe(total);
    }
    return total;
}

APART int dispatch(const unsigned char *code) {
    static void *const handlers[] = {&&add, &&twice, &&stop};
    int accumulator = 1, last = 0;
#define NEXT goto *handlers[last = *code++]
    NEXT;
add: accumulator += probe(last); NEXT;
twice: accumulator *= 2; probe(accumulator); NEXT;
stop: return accumulator;
}

int main(void) {
    int seed = 0;
    seed = probe(5);
    spills(seed, 2, 3, 4, 5, 6, seed + 2, 8);
    for (int i = 0; i < 2; i++) joins(i), inlined(seed + i, -seed), tangled(i + 2);
    wide((__int128)seed << 80 | 77, seed + 0.5, (struct pair){seed, -2}, (struct large){1, seed, 3}, seed);
    leaves(seed, 1);
    dispatch((const unsigned char[]){0, 1, 1, 0, 2});
    return 0;
}
