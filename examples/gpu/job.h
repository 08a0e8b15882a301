/* What the two hosts share: their arguments, and what they do with the states and the image. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "renderer.h"

/* Threads in a group, and the most steps of an instance in one launch. */
enum { GROUP = 64, STEPS = 4096 };

typedef struct {
    const char *module, *output;
    int32_t size, samples;
    uint32_t pixels, groups;
    int64_t length;
    int32_t *states;
    float *image;
    size_t frames_bytes, states_bytes, outs_bytes, image_bytes;
} job;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "error: %s: %s\n", what, why);
    exit(1);
}

static job read_job(int argc, char **argv) {
    if (argc != 5) fail("usage", "MODULE SIZE SAMPLES IMAGE.f32");
    job it = {.module = argv[1], .size = atoi(argv[2]), .samples = atoi(argv[3]), .output = argv[4]};
    if (it.size < 1 || it.size > 16384) fail(argv[2], "the size is from 1 to 16384");
    it.pixels = (uint32_t)(it.size * it.size);
    it.groups = (it.pixels + GROUP - 1) / GROUP;
    it.length = 3 * (int64_t)it.pixels;
    it.frames_bytes = (it.pixels + xir_LANES - 1) / xir_LANES * sizeof(xir_frame);
    it.outs_bytes = it.pixels * sizeof(uint64_t[xir_OUT_WORDS]);
    it.states = malloc(it.states_bytes = it.pixels * sizeof(int32_t));
    it.image = malloc(it.image_bytes = (size_t)it.length * sizeof(float));
    if (!it.states || !it.image) fail(argv[2], "there is no memory for the image");
    return it;
}

/* Whether another launch is needed. A trap ends the program. */
static bool any_waits(const job *it) {
    bool waits = false;
    for (uint32_t pixel = 0; pixel < it->pixels; pixel++) {
        if (it->states[pixel] < 0) fail("a pixel trapped", xir_state_name(it->states[pixel]));
        waits |= it->states[pixel] > 0;
    }
    return waits;
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Writes the image as `xirc run --out` does, and the time as `--time` does. */
static void finish(const job *it, double start) {
    fprintf(stderr, "run %.6f s\n", now() - start);
    FILE *file = fopen(it->output, "wb");
    if (!file || fwrite(it->image, it->image_bytes, 1, file) != 1 || fclose(file)) fail(it->output, "cannot write");
}
