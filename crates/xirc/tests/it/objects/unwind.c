/* Single-steps through the generated code, and unwinds from every instruction, those of the extern too.
 * Each time the unwinder must reach `traced`, and find there the registers that it set before the call. */
#include <signal.h>
#include <unwind.h>

#include "check.h"
#include "deep.h"

static deep_frame frame;
static deep_context context;
static volatile int tracing, steps, failures, deepest;
static int depth, found;

int64_t deep_extern_probe(deep_context *unused, int64_t value) {
    (void)unused;
    return value + 1;
}

/* Calls `work` with 1 to 6 in the saved registers, and the processor's trap flag set. */
int traced(int (*work)(void));
extern char back_in_traced[];
__asm__(".text; traced: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; push %rax\n"
        "mov $1, %rbx; mov $2, %rbp; mov $3, %r12; mov $4, %r13; mov $5, %r14; mov $6, %r15\n"
        "pushf; orl $256, (%rsp); popf; call *%rdi; back_in_traced: pushf; andl $-257, (%rsp); popf\n"
        "pop %rcx; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static _Unwind_Reason_Code visit(struct _Unwind_Context *at, void *unused) {
    static const int saved[] = {3, 6, 12, 13, 14, 15};
    (void)unused;
    depth++;
    if (_Unwind_GetIP(at) != (uintptr_t)back_in_traced) return _URC_NO_REASON;
    for (int n = 0; n < 6; n++) found += _Unwind_GetGR(at, saved[n]) == (unsigned)n + 1;
    return _URC_END_OF_STACK;
}

static void on_step(int signal) {
    (void)signal;
    if (!tracing) return;
    depth = found = 0;
    _Unwind_Backtrace(visit, NULL);
    steps++;
    failures += found != 6;
    if (depth > deepest) deepest = depth;
}

static int step(void) {
    tracing = 1;
    int state = deep_step(&frame, &context);
    tracing = 0;
    return state;
}

static int run(int64_t levels, int64_t divisor) {
    CHECK(deep_start(&frame, &context, levels, divisor) == deep_token_Ready);
    return traced(step);
}

int main(void) {
    struct sigaction action = {.sa_handler = on_step};
    sigaction(SIGTRAP, &action, NULL);
    CHECK(run(4, 2) == deep_returned);
    CHECK(run(3, 0) == deep_trap_div_zero);
    CHECK(run(7, 2) == deep_trap_user);
    context.stack_bytes = 1024;
    CHECK(run(-1, 2) == deep_trap_stack);
    CHECK(steps > 500 && deepest > 8);
    CHECK(failures == 0);

    /* The default limit ends a runaway recursion well within the main thread's stack. */
    context.stack_bytes = 0;
    CHECK(deep_start(&frame, &context, -1, 2) == deep_token_Ready && deep_step(&frame, &context) == deep_trap_stack);
    puts("ok");
}
