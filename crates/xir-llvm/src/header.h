/* Generated from the XIR function `@ROOT@`. Do not edit: it fits only the LLVM IR that was written with it.
 *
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

#define $_FRAME_SIZE @FRAME_SIZE@
#define $_FRAME_ALIGN @FRAME_ALIGN@
#define $_LANES @LANES@
#define $_OUT_WORDS @OUT_WORDS@
@ARENA@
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

/* An instance's state: above 0 the token that it waits at, else why it is finished. Only a kernel gives a trap
 * as a state. */
enum $_state {
@STATES@    $_returned = 0
};

@ENTRIES@
/* You define these. Each returns at once; it cannot suspend. Several results are written as zero-extended bits. */
@SUPPLIED@
/* The name of a state. */
static inline const char *$_state_name(int state) {
    switch (state) {
@STATE_NAMES@    case $_returned: return "returned";
    default: return "invalid";
    }
}

@WORDS@
/* The token that the frame holds, valid or not; 0 if it is finished. */
static inline int $_waiting_at(const $_frame *frame@LANE_PARAM@) {
    return @WAITING_AT@;
}

/* What `out` holds: the results after $_returned, the value after $_threw, and a kernel's code after a trap. */
@RESULTS@static inline int64_t $_thrown(const uint64_t *out) { return (int64_t)out[@PAYLOAD@]; }
static inline uint32_t $_trap_code(const uint64_t *out) { return (uint32_t)out[@PAYLOAD@]; }

@PORT@/* The fields of a waiting frame. Each means something only while the frame waits at its token. */
@ACCESSORS@
#ifdef __cplusplus
}
#endif

#endif
