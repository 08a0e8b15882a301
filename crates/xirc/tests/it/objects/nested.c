/* A host that starts an instance from inside an extern, without end. */
#include "check.h"
#include "nested.h"

static int depth, innermost;

void nested_extern_again(nested_context *outer) {
    nested_context context = {0};
    nested_frame frame;
    int state;
    context.stack_limit = outer->stack_limit;
    depth++;
    state = nested_start(&frame, &context);
    if (innermost == 0) innermost = state;
}

int main(void) {
    nested_context context = {0};
    context.stack_limit = nested_stack_limit(200000);
    nested_extern_again(&context);
    CHECK(innermost == nested_trap_stack && depth > 10);
    puts("ok");
}
