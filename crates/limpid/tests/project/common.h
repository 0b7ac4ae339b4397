#include <stdio.h>
#ifdef __cplusplus
extern "C" {
#endif
int add(int, int);
int parse(const char *);
#ifdef __cplusplus
}
#endif
