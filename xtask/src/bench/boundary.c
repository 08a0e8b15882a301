// Calls the loop of `boundary.rs` with its extern in C, and prints the result and the seconds.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "calls.h"

int64_t calls_extern_mix(calls_context *context, int64_t sum, int64_t turn) { return sum + turn; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int count, char **args) {
    calls_frame frame;
    calls_context context = {0};
    double started = now();
    int state = calls_start(&frame, &context, atoll(args[1]));
    printf("run %.9f return %lld\n", now() - started, (long long)context.result);
    return state != calls_returned;
}
