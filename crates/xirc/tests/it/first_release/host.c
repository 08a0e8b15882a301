/* A host that was written against the header of release 0.1.0. It must build as it is, so do not update it. */
#include <stdio.h>

#include "shop.h"

int64_t shop_extern_tax(shop_context *context, int64_t total) {
    (void)context;
    return total + total / 10;
}

void shop_handler_Seen(shop_context *context, int64_t total) {
    printf("seen %d\n", (int)total);
    context->stop = total > 1000;
}

void shop_handler_Order(shop_context *context, int64_t *count) { *count = *(int64_t *)context->user; }

static void run(int64_t count) {
    int64_t prices[] = {30, 70};
    shop_frame frame, copy;
    shop_context context = {0};
    int state;
    context.user = &count, context.stack_bytes = shop_DEFAULT_STACK_BYTES / 2;
    for (state = shop_start(&frame, &context, 0, prices, 2); state > 0; state = shop_step(&copy, &context, prices, 2), frame = copy) {
        if (state == shop_token_Offer && shop_waiting_at(&frame) == state) printf("offer %d\n", (int)shop_get_Offer_price(&frame));
        memcpy(&copy, &frame, shop_FRAME_SIZE * shop_LANES);
    }
    printf("%s", shop_state_name(state));
    if (state == shop_returned) printf(" %d", (int)context.result);
    if (state == shop_trap_user) printf(" %u at %u", context.trap_code, context.trap_line);
    printf("%s\n", state == shop_stopped ? " by the host" : "");
}

int main(void) {
    run(2);
    run(-1);
    run(100);
}
