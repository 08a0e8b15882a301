/* The host of a built program. The build defines COUNT, ARGS, MEMORY_WORDS and ARENA_BYTES. */
#include <stdio.h>
#include <stdlib.h>

#include "program.h"

void program_extern_print(program_context *context, int64_t value) {
    (void)context;
    printf("%lld\n", (long long)value);
}

int main(int argc, char **argv) {
    static int64_t memory[MEMORY_WORDS];
    static program_frame frame;
    program_context context = {0};
    if (argc != COUNT + 1) return fprintf(stderr, "expected %d argument(s)\n", COUNT), 2;
#if program_HAS_ARENA
    context.arena = malloc(ARENA_BYTES);
    context.arena_bytes = context.arena ? ARENA_BYTES : 0;
#endif
    int state = program_start(&frame, &context, ARGS memory, MEMORY_WORDS);
    for (; state > 0; state = program_step(&frame, &context, memory, MEMORY_WORDS))
        program_extern_print(&context, context.yielded);
    if (state < 0) fprintf(stderr, "%s at line %u\n", program_state_name(state), (unsigned)context.trap_line);
    return state < 0;
}
