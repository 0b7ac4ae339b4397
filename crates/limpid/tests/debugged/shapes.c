#include <stdio.h>

struct point { int x, y; };
struct shape { const char *name; struct point corner; unsigned sides : 4; double scale; };

__attribute__((noinline)) void report(int area) { printf("%d\n", area); }

static inline __attribute__((always_inline)) int area_of(const struct shape *shape, int margin) {
    struct point far = {shape->corner.x + margin, shape->corner.y + margin};
    report(far.x * far.y); /* break here */
    return far.x - far.y + margin + shape->sides;
}

__attribute__((noinline)) int measure(struct shape *shape, int margin) {
    return area_of(shape, margin) + 1;
}

int main(int argc, char **argv) {
    struct shape box = {"box", {3, 4}, 4, 1.5};
    return measure(&box, argc + 1) != 6;
}
