#include "common.h"

int main(void) { printf("%d\n", add(parse("40"), parse("two"))); }
