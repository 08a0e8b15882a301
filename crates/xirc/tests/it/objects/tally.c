/* Three roots in one object: yields, throws, an arena, a binding with no handler, and a C function as an extern. */
#include "check.h"

#define tally_no_handler_Divisor
#include "tally.h"

static void generator(void) {
    static tally_context context;
    tally_frame_tally frame;
    int state = tally_start_tally(&frame, &context, 5);
    CHECK(state == tally_token_tally_Total && tally_is_yield_tally(state) && context.yielded_tally_0 == 5);
    CHECK(tally_send_tally(&frame, &context, 10) == state && context.yielded_tally_0 == 15);
    CHECK(tally_step_tally(&frame, &context) == state && context.yielded_tally_0 == 15 && !context.yielded_tally_1);
    CHECK(tally_throw_tally(&frame, &context, 20) == state && context.yielded_tally_0 == -5 && context.yielded_tally_1);
    CHECK(tally_send_tally(&frame, &context, 200) == tally_returned && context.result_tally == 195);
    CHECK(tally_throw_tally(&frame, &context, 1) == tally_trap_frame);

    tally_start_tally(&frame, &context, 9);
    CHECK(tally_throw_tally(&frame, &context, 0) == tally_threw && context.thrown == 9);
    CHECK(tally_waiting_at_tally(&frame) == 0 && strcmp(tally_state_name_tally(tally_threw), "threw") == 0);
}

static void recursion(void) {
    static tally_context context;
    static unsigned char first[1 << 16], second[1 << 17];
    tally_frame_dive frame;
    CHECK(tally_HAS_ARENA_dive && !tally_HAS_ARENA_tally);
    CHECK(tally_start_dive(&frame, &context, 100) == tally_trap_stack);
    context.arena = first, context.arena_bytes = sizeof first;
    CHECK(tally_start_dive(&frame, &context, 100) == tally_token_dive_Bottom);

    memcpy(second, first, tally_arena_used(&context));
    memset(first, 0xff, sizeof first);
    context.arena = second, context.arena_bytes = sizeof second;
    tally_set_dive_Bottom_Divisor_0(&frame, 8);
    CHECK(tally_step_dive(&frame, &context) == tally_returned && context.result_dive == 125 + 5050);

    context.arena_bytes = tally_ARENA_MIN_BYTES;
    CHECK(tally_start_dive(&frame, &context, 2000) == tally_trap_stack);
}

static void plain(void) {
    static tally_context context;
    tally_frame_span frame;
    tally_start_span(&frame, &context, 3.0, 10);
    CHECK(tally_step_span(&frame, &context) == tally_returned);
    CHECK(context.result_span_0 == 5.0 && context.result_span_1 == 100 && tally_floats_are_default());

    tally_start_span(&frame, &context, 3.0, 0);
    CHECK(tally_step_span(&frame, &context) == tally_trap_div_zero);
    CHECK(strcmp(context.trap_source, "tally.src") == 0 && context.trap_line == 2 && context.trap_column == 9);

    tally_start_span(&frame, &context, 3.0, 1);
    CHECK(tally_throw_span(&frame, &context, -4) == tally_threw && context.thrown == -4 && !context.trap_source);
    CHECK(tally_waiting_at_span(&frame) == 0);
}

int main(void) {
    generator();
    recursion();
    plain();
    puts("ok");
}
