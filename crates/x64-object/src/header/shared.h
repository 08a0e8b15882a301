/* Generated from the XIR function@ROOTS@. Do not edit: it fits only the object that was written with it.
 *
 *     $_frame@R@ frame;
 *     $_context context = {0};
 *     int state = $_start@R@(&frame, &context, ...);
 *     while (state > 0) state = $_step@R@(&frame, &context, ...);
 *
 * The code needs x86-64 with SSE4.1 and POPCNT, and the floating-point modes that $_floats_are_default tests.
 * A name that ends in an underscore is private. */
#ifndef $_H_
#define $_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define $_DEFAULT_STACK_BYTES 1048576
#define $_ARENA_MIN_BYTES @ARENA_MIN_BYTES@

/* What starting and stepping return: above 0 the token now waited at, else why the frame is finished. */
enum $_state {
@STATES@    $_threw = -@THROWN@,
    $_stopped = -255,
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
@RESULTS@    uint32_t trap_column; /* After a trap, its column or 0, */
    const char *trap_source; /* and the name of its source or NULL. */
    int64_t thrown; /* Set with $_threw. */
    /* Unless it is 0, the lowest address that the stack may reach, in place of stack_bytes. Calls that nest
     * through an extern share it. See $_stack_limit. */
    uintptr_t stack_limit;
    /* The instance's own arena, if its root has one, of at least $_ARENA_MIN_BYTES. It needs no particular
     * content at the start. Between steps it may move and grow: keep its first $_arena_used bytes. */
    void *arena;
    size_t arena_bytes;
} $_context;

/* You define these. Each returns at once; it cannot suspend. */
@SUPPLIED@
/* The limit that allows `bytes` of stack below the caller. */
static inline uintptr_t $_stack_limit(size_t bytes) {
#ifdef __GNUC__
    uintptr_t here = (uintptr_t)__builtin_frame_address(0); /* A sanitizer may move locals off the stack. */
#else
    uintptr_t here = (uintptr_t)&bytes;
#endif
    return here > bytes ? here - bytes : 1;
}

/* How many of the arena's first bytes a waiting instance uses. */
static inline size_t $_arena_used(const $_context *context) {
    uint64_t used = 0;
    if (context->arena_bytes >= sizeof used) memcpy(&used, context->arena, sizeof used);
    return used < context->arena_bytes ? (size_t)used : context->arena_bytes;
}

#ifdef __GNUC__
/* Whether this thread rounds to nearest, keeps denormals and masks floating-point exceptions. Linking with
 * -Ofast or -ffast-math turns denormals off; fesetenv(FE_DFL_ENV) turns them on again. */
static inline bool $_floats_are_default(void) {
    uint32_t modes;
    __asm__ __volatile__("stmxcsr %0" : "=m"(modes));
    return (modes & 0xffc0) == 0x1f80;
}
#endif

static inline const char *$_ending_name_(int state) {
    switch (state) {
@ENDING_NAMES@    case $_threw: return "threw";
    case $_stopped: return "stopped";
    case $_returned: return "returned";
    default: return "invalid";
    }
}

@WORDS@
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
typedef $_exit_ $_entry_(void *, size_t, $_env_ *, size_t, size_t, uint64_t *);

/* Each trap's code, line, column and source. */
extern const uint32_t $_traps_@STAMP@[][4];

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

/* Prepares the environment and the context for one call of an entry. */
static inline void $_begin_($_env_ *env, $_context *context, const uint64_t *words) {
    size_t room = context->stack_bytes != 0 ? context->stack_bytes : $_DEFAULT_STACK_BYTES;
    env->stack_limit = context->stack_limit != 0 ? context->stack_limit : $_stack_limit(room);
    env->words = words;
    env->call = $_call_, env->copy = $_copy_, env->fill = $_fill_;
    env->context = context;
    context->stop = false;
    context->trap_code = context->trap_line = context->trap_column = 0;
    context->trap_source = NULL;
}

/* The state of an instance that a status other than 0, or a handler, has ended. */
static inline int $_ending_(const $_env_ *env, uint32_t status) {
    static const char *const sources[] = {NULL@SOURCES@};
    $_context *context = env->context;
    const uint32_t *trap;
    if (context->stop) return $_stopped;
    if (status == @THROWN@) return context->thrown = env->thrown, $_threw;
    trap = $_traps_@STAMP@[status >> 8];
    context->trap_code = trap[0], context->trap_line = trap[1], context->trap_column = trap[2];
    context->trap_source = sources[trap[3]];
    return -(int)(status & 255);
}
@EACH_ROOT@
#ifdef __cplusplus
}
#endif

#endif
