// The host of a program that LLVM compiled. It prints what `xirc run --quiet` does, with each value as TYPE:BITS.
// What depends on the program is appended: the three functions that are declared here.

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// XIR's scalars, so that the appended code can use their own names.
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef float f32;
typedef double f64;

static uint64_t *run(uint64_t instance, uint64_t *suspensions);
static void show_results(const uint64_t *results);
static void show_buffers(void);

static double started;
static void *frame;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void show(const char *type, uint64_t bits) { printf(" %s:%" PRIx64, type, bits); }

// The count of suspensions lives in a register, so a trap cannot print it.
_Noreturn void xir_trap(int32_t kind, uint32_t code) {
    fprintf(stderr, "run %.9f s\n", now() - started);
    printf("trap %s\n", (const char *[]){TRAP_KINDS}[kind]);
    show_buffers();
    exit(3);
}

// Instances run one after another, so one frame serves them all.
void *xir_allocate(int64_t bytes) { return frame ? frame : (frame = calloc(bytes, 1)); }

void xir_extern_print_i64(int64_t value) { printf("print i64:%" PRIx64 "\n", (uint64_t)value); }
void xir_extern_print_f64(double value) { printf("print f64:%" PRIx64 "\n", __builtin_bit_cast(uint64_t, value)); }

typedef struct Coroutine {
    void (*resume)(struct Coroutine *);
    void (*destroy)(struct Coroutine *);
    uint64_t promise[];
} Coroutine;

int main(void) {
    uint64_t suspensions = 0, *results = NULL;
    started = now();
    for (uint64_t instance = 0; instance < INSTANCES; instance++) results = run(instance, &suspensions);
    fprintf(stderr, "run %.9f s\n", now() - started);
    printf("suspends %" PRIu64 "\n", suspensions);
    show_results(results);
    show_buffers();
}
