/* A stand-in for a GPU's driver, on which the example hosts run the renderer's kernel as built for the CPU. */
#include <assert.h>
#include <stdlib.h>

#include "renderer.h"

#define xir_KERNEL "xir_kernel"
#define ARGUMENT(type, at) (*(type *)arguments[at])

static int allocate(void **memory, size_t bytes) { return !memset(*memory = malloc(bytes), 0xa5, bytes); }

static int launch(unsigned threads, void **arguments) {
    assert(threads >= ARGUMENT(uint32_t, 3));
    /* A small budget makes the host launch again. */
    xir_kernel(ARGUMENT(void *, 0), ARGUMENT(void *, 1), ARGUMENT(void *, 2), ARGUMENT(uint32_t, 3),
               ARGUMENT(uint32_t, 4), 7, ARGUMENT(int32_t, 6), ARGUMENT(int32_t, 7), ARGUMENT(int32_t, 8),
               ARGUMENT(void *, 9), ARGUMENT(int64_t, 10));
    return 0;
}
