#include <stdio.h>

/* Overwrites the registers that callees may. */
int probe(int value) {
    char text[64];
    snprintf(text, sizeof text, "%d %d %d %f", -1, -2, -3, -4.0);
    return value;
}
