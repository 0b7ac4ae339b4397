#define LIMIT 3
struct list { struct list *next; unsigned flag : 1; int depth : 5; union { float f; char c[LIMIT][2]; }; };
enum colour { RED = -1, GREEN = 4 };
typedef int (*callback)(const volatile void *restrict, ...);
struct list head;
_Thread_local enum colour shade;
callback on_event;
static inline int twice(int value) { static int calls; calls++; { int sum = value + value; return sum; } }
int use(int count, ...) {
    struct local { int only; } here = {count};
    int sizes[count];
    for (int i = 0; i < count; i++) sizes[i] = on_event(sizes, twice(i));
again:
    if (on_event(&here)) goto again;
    return twice(sizes[0]);
}
