/* An allocator at a fixed address that now and then calls debug_probe, where the debugger looks around.
   The programs are built with -Dmalloc=probe_malloc and so on, so that no compiler knows these functions. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HEAP ((char *)0x200000000)

extern const int probe_interval;
/* The program's clock, by which the debugger tells whether two builds stopped at the same moment. */
long probe_clock;
static char *next;

__attribute__((noinline)) void debug_probe(void *anchor) { __asm__ volatile("" : : "r"(anchor) : "memory"); }

void *probe_malloc(size_t size) {
    if (next == NULL) next = mmap(HEAP, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (++probe_clock % probe_interval == 0) debug_probe(HEAP);
    char *block = next + 16;
    ((size_t *)block)[-1] = size;
    next = block + (size + 15) / 16 * 16;
    return block;
}

void *probe_calloc(size_t count, size_t size) { return probe_malloc(count * size); }

void *probe_realloc(void *old, size_t size) {
    void *block = probe_malloc(size);
    if (old != NULL) memcpy(block, old, ((size_t *)old)[-1] < size ? ((size_t *)old)[-1] : size);
    return block;
}

void probe_free(void *block) { (void)block; }

/* For random programs, which call this before many of their statements, and may never end. */
void probe_statement(void) {
    static long due = 1;
    if (++probe_clock < due) return;
    debug_probe(HEAP);
    due += 1 + due / 3;
    if (due > 2000) exit(0);
}
