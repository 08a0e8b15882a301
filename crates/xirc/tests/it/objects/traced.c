#include <stdio.h>

#include "traced.h"

static void print(void *user, const traced_level *level) {
    (void)user;
    printf("%*sat %s", 2 * (int)level->depth, "", level->function);
    if (level->source) printf(" %s:%u", level->source, (unsigned)level->line);
    if (level->column) printf(":%u", (unsigned)level->column);
    printf("\n");
}

int main(void) {
    static uint64_t arena[4096];
    static traced_frame frame;
    static traced_context context;
    context.arena = arena, context.arena_bytes = sizeof arena;
    traced_trace(&frame, &context, print, NULL);
    traced_start(&frame, &context);
    traced_step(&frame, &context);
    traced_trace(&frame, &context, print, NULL);
    return traced_step(&frame, &context);
}
