/* Generated from the XIR function `@ROOT@`. Do not edit: it fits only the object that was written with it.
 *
 *     $_frame frame;
 *     $_context context = {0};
 *     int state = $_start(&frame, &context, ...);
 *     while (state > 0) state = $_step(&frame, &context, ...);
 *
 * The code needs x86-64 with SSE4.1 and POPCNT. A name that ends in an underscore is private. */
#ifndef $_H_
#define $_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define $_FRAME_SIZE @FRAME_SIZE@
#define $_FRAME_ALIGN @FRAME_ALIGN@
#define $_LANES @LANES@
#define $_DEFAULT_STACK_BYTES 1048576

/* The state of $_LANES instance(s). It is yours, and holds no address: copy it, move it or drop it between
 * steps. Starting needs no particular content, and a zeroed frame is finished. */
typedef struct $_frame {
#ifdef __cplusplus
    alignas($_FRAME_ALIGN)
#else
    _Alignas($_FRAME_ALIGN)
#endif
    unsigned char bytes[$_FRAME_SIZE * $_LANES];
} $_frame;

/* What starting and stepping return: above 0 the token now waited at, else why the frame is finished. */
enum $_state {
@STATES@    $_stopped = -255,
    $_returned = 0
};

/* What a step works with besides its frame. Zero it before use; it may serve many frames, one at a time. */
typedef struct $_context {
    void *user; /* Yours, for externs and handlers. */
    /* How much of the caller's stack the code may use before it traps; 0 means the default. The thread
     * must have this much left, and 4 KiB more, and whatever the functions that you supply need. */
    size_t stack_bytes;
    bool stop; /* An extern or handler sets this to end the instance with $_stopped. */
    uint32_t trap_code, trap_line; /* After a trap, its code and source line, or 0. */
@RESULTS@} $_context;

/* You define these. Each returns at once; it cannot suspend. */
@SUPPLIED@
/* The name of a state. */
static inline const char *$_state_name(int state) {
    switch (state) {
@STATE_NAMES@    case $_stopped: return "stopped";
    case $_returned: return "returned";
    default: return "invalid";
    }
}

@WORDS@
/* The token that the frame holds, valid or not; 0 if it is finished. */
static inline int $_waiting_at(const $_frame *frame@LANE_PARAM@) {
    return @WAITING_AT@;
}

/* Exports and bindings. Each means something only while the frame waits at its token. */
@ACCESSORS@
/* The environment of the code, and the hooks in it. */
typedef struct $_env_ {
    uintptr_t stack_limit;
    const uint64_t *words;
    uint32_t (*call)(uint64_t *, size_t, struct $_env_ *);
    uint32_t (*copy)(void *, const void *, size_t, size_t, size_t, size_t);
    uint32_t (*fill)(void *, int, size_t, size_t, size_t, size_t);
    int64_t thrown;
    void *arena;
    size_t arena_bytes;
    uint64_t scratch[2];
    $_context *context;
} $_env_;

typedef struct $_exit_ { uint32_t status; uint64_t token; } $_exit_;
typedef $_exit_ $_entry_($_frame *, size_t, $_env_ *, size_t, size_t, uint64_t *);

$_entry_ $_start_@STAMP@, $_step_@STAMP@;
extern const uint32_t $_traps_@STAMP@[][2];

static inline uint32_t $_call_(uint64_t *words, size_t number, $_env_ *env) {
    $_context *context = env->context;
    (void)words;
    switch (number) {
@CALLS@    default: break;
    }
    return context->stop ? 255u : 0u;
}

static inline uint32_t $_copy_(void *to, const void *from, size_t a, size_t b, size_t c, size_t bytes) {
    (void)a, (void)b, (void)c;
    if (bytes != 0) memmove(to, from, bytes);
    return 0;
}

static inline uint32_t $_fill_(void *to, int byte, size_t a, size_t b, size_t c, size_t bytes) {
    (void)a, (void)b, (void)c;
    if (bytes != 0) memset(to, byte, bytes);
    return 0;
}

/* Runs the `queued` or the `resumed` handlers of the frame's token, and says whether to go on. */
static inline bool $_handle_($_frame *frame, size_t lane, $_context *context, bool queued) {
    (void)lane, (void)queued;
    switch ($_waiting_at(frame@LANE_ARG@)) {
@HANDLERS@    default: break;
    }
    return !context->stop;
}

static inline int $_enter_($_entry_ *entry, $_frame *frame, size_t lane, $_context *context, uint64_t *words) {
    uint64_t out[@OUT_WORDS@] = {0};
    $_env_ env = {0, words, $_call_, $_copy_, $_fill_, 0, 0, 0, {0, 0}, context};
    $_exit_ left = {255, 0};
#ifdef __GNUC__
    uintptr_t here = (uintptr_t)__builtin_frame_address(0); /* A sanitizer may move locals off the stack. */
#else
    uintptr_t here = (uintptr_t)&env;
#endif
    size_t room = context->stack_bytes != 0 ? context->stack_bytes : $_DEFAULT_STACK_BYTES;
    env.stack_limit = here > room ? here - room : 0;
    context->stop = false;
    context->trap_code = context->trap_line = 0;
    if (lane >= $_LANES) return $_trap_frame;
    if (entry == $_start_@STAMP@ || $_handle_(frame, lane, context, false)) left = entry(frame, lane, &env, 0, 0, out);
@COUNT@    if (left.status == 0 && (uint32_t)left.token == 0) {
@RETURN@        return $_returned;
    }
    if (left.status == 0 && $_handle_(frame, lane, context, true)) return (int)left.token;
    @FINISH@;
    if (context->stop) return $_stopped;
    context->trap_code = $_traps_@STAMP@[left.status >> 8][0];
    context->trap_line = $_traps_@STAMP@[left.status >> 8][1];
    return -(int)(left.status & 255);
}

/* Starts an instance, runs it to its first suspension, and runs that token's `queued` handlers. */
static inline int $_start($_frame *frame@LANE_PARAM@, $_context *context@START_PARAMS@) {
    uint64_t words[] = {0, 0, 0@START_WORDS@};
    return $_enter_($_start_@STAMP@, frame, @LANE@, context, words);
}

/* Runs the `resumed` handlers, continues to the next suspension, and runs its `queued` handlers.
 * A frame that is finished or invalid gives $_trap_frame. */
static inline int $_step($_frame *frame@LANE_PARAM@, $_context *context@STEP_PARAMS@) {
    uint64_t words[] = {0, 0, 0@STEP_WORDS@};
    return $_enter_($_step_@STAMP@, frame, @LANE@, context, words);
}

#ifdef __cplusplus
}
#endif

#endif
