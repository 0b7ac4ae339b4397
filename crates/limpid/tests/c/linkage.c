// Symbols, sections, initializers, constructors and clean-ups.
#include <pthread.h>
#include <wchar.h>

#include "check.h"

int original(int value) { return value + 1; }
int second_name(int) __attribute__((alias("original")));
__attribute__((weak)) int replaceable(void) { return 3; }
extern int absent(void) __attribute__((weak));
extern int absent_data __attribute__((weak));
__attribute__((visibility("hidden"))) int hidden_data[4] = {1, 2, 3, 4};
__attribute__((visibility("protected"))) int protected_function(void) { return hidden_data[2]; }
extern int aliased_data[4] __attribute__((alias("hidden_data")));
__attribute__((common)) int tentative;
int renamed(void) __asm__("odd.name$1");
int renamed(void) { return 11; }

static int chosen(void) { return 21; }
static int (*choose(void))(void) { return chosen; }
int dispatched(void) __attribute__((ifunc("choose")));

__attribute__((section("registry"), used)) static const int first_entry = 5;
__attribute__((section("registry"), used, retain)) static const int second_entry = 6;
extern const int __start_registry[], __stop_registry[];
__attribute__((section("own_code"), aligned(256))) OPAQUE int placed(void) { return 8; }

static const struct node { const struct node *next; const char *text; int *data; long double number; char tail; } nodes[] = {
    {&nodes[1], "first" + 2, hidden_data + 3, 1.5L, 'x'},
    {nodes, "with \"quotes\"\n\0and a zero", &tentative, -2.25L, 'y'},
};
static void *(*const allocate)(size_t) = malloc;
static _Alignas(4096) char page[5000];
static const wchar_t wide_text[] = L"wide";

__attribute__((constructor)) static void later(void) { note(2); }
__attribute__((constructor(200))) static void earlier(void) { note(1); }
__attribute__((destructor)) static void last(void) { puts("destructor"); }

static void cleaned(int *value) { note(*value); }
static OPAQUE void leave(int status) { if (status) pthread_exit(NULL); }
static void *unwinding_thread(void *status) {
    __attribute__((cleanup(cleaned))) int outer = 31;
    leave(0);
    {
        __attribute__((cleanup(cleaned))) int inner = next_random();
        leave(status != NULL);
    }
    return NULL;
}

int main(void) {
    report("constructors");
    note(second_name(4)); note(replaceable()); note(absent ? absent() : 9); note(&absent_data == NULL);
    note(protected_function()); note(aliased_data[1]); note(tentative++); note(renamed()); note(dispatched());
    report("symbols");
    int total = 0;
    for (const int *entry = __start_registry; entry < __stop_registry; entry++) total += *entry;
    note(total); note(placed()); note((uintptr_t)placed % 256); note((uintptr_t)page % 4096); report("sections");
    for (const struct node *volatile node = nodes; total--; node = node->next) { absorb(node->text, 4); note(*node->data); note(node->number * -4); note(node->tail); }
    free(allocate(1)); absorb(wide_text, sizeof wide_text); absorb(page, sizeof page); report("initializers");
    pthread_t thread;
    pthread_create(&thread, NULL, unwinding_thread, &thread); pthread_join(thread, NULL); report("clean-ups");
}
