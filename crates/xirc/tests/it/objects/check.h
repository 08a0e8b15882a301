#include <stdio.h>
#include <stdlib.h>

#define CHECK(claim) ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #claim), exit(1)))
