/* Two objects in one program, as C or as C++. */
#include "check.h"
#include "hosted.h"
#include "squares.h"

static char order[16];
static bool votes_against, stops_at_note;

static void ran(char who) { order[strlen(order)] = who; }

float hosted_extern_mix(hosted_context *context, int8_t a, float b, bool c, double d, void *cell, int16_t *data, size_t len) {
    CHECK(context->user == order && a == -3 && b == 1.5f && c && d == 0.25);
    CHECK(len == 300 && data[0] == 7 && data[1] == 7 && data[2] == -1 && data[299] == -1);
    *(int64_t *)cell = 40;
    return 2.5f;
}

void hosted_extern_divide(hosted_context *context, int32_t a, int32_t b, int32_t *quotient, int16_t *rest) {
    (void)context;
    *quotient = a / b;
    *rest = (int16_t)(a % b);
}

void hosted_handler_pick(hosted_context *context, int16_t rest, float *real, bool *flag) {
    (void)context;
    CHECK(rest == -2 && *real == 2.5f && !*flag);
    *real = -8.0f, *flag = true;
    ran('p');
}

void hosted_handler_note(hosted_context *context, int64_t *cell) {
    context->stop = stops_at_note;
    ++*cell;
    ran('n');
}

void hosted_handler_vote(hosted_context *context, int32_t quotient, bool *flag) {
    (void)context;
    CHECK(quotient == -3 && *flag);
    *flag = votes_against;
    ran('v');
}

static void generator(void) {
    static squares_context context;
    squares_frame frame, moved;
    int64_t out[4] = {0};
    int count = 0, state;
    CHECK(sizeof frame == squares_FRAME_SIZE && __alignof__(frame) == squares_FRAME_ALIGN);
    memset(&frame, 0xa5, sizeof frame);
    for (state = squares_start(&frame, &context, 4, 0.5, out, 4); state > 0; count++) {
        CHECK(state == squares_token_Item && squares_waiting_at(&frame) == state);
        CHECK(squares_get_Item_value(&frame) == 0.5 * count * count && out[count] == count * count);
        CHECK(squares_get_Item_odd(&frame) == (count % 2 == 1) && squares_get_Item_kind(&frame) == -7);
        moved = frame;
        state = squares_step(&moved, &context, out, 4);
        frame = moved;
    }
    CHECK(state == squares_returned && count == 4 && context.result == 14);
    CHECK(squares_step(&frame, &context, out, 4) == squares_trap_frame);

    CHECK(squares_start(&frame, &context, 4, 0.5, out, 1) == squares_token_Item);
    CHECK(squares_step(&frame, &context, out, 1) == squares_trap_bounds && squares_waiting_at(&frame) == 0);
    CHECK(squares_start(&frame, &context, 4, 0.5, NULL, 0) == squares_trap_bounds);
    memset(&frame, 0xff, sizeof frame);
    CHECK(strcmp(squares_state_name(squares_step(&frame, &context, out, 4)), "frame") == 0);
}

static int start(hosted_frame *frame, hosted_context *context) {
    int16_t data[300] = {0};
    memset(order, 0, sizeof order);
    return hosted_start(frame, context, -3, data, 300, 299);
}

static void hosted(void) {
    static hosted_context context;
    hosted_frame frame;
    context.user = order;
    CHECK(start(&frame, &context) == hosted_token_Ask && strcmp(order, "pnv") == 0);
    CHECK(hosted_get_Ask_note_0(&frame) == 41 && !hosted_get_Ask_vote_1(&frame));
    hosted_set_Ask_note_0(&frame, 99);
    CHECK(hosted_step(&frame, &context, NULL, 0) == hosted_returned && strcmp(order, "pnvn") == 0);
    CHECK(context.result_0 == -8.0f && context.result_1 == 100);

    votes_against = true;
    CHECK(start(&frame, &context) == hosted_token_Ask);
    CHECK(hosted_step(&frame, &context, NULL, 0) == hosted_trap_user);
    CHECK(context.trap_code == 77 && context.trap_line == 12);

    stops_at_note = true;
    CHECK(start(&frame, &context) == hosted_stopped && strcmp(order, "pn") == 0);
    CHECK(hosted_step(&frame, &context, NULL, 0) == hosted_trap_frame && strcmp(order, "pn") == 0);
}

int main(void) {
    generator();
    hosted();
    puts("ok");
}
