
/* The root `@ROOT@`. */

#define $_FRAME_SIZE@R@ @FRAME_SIZE@
#define $_FRAME_ALIGN@R@ @FRAME_ALIGN@
#define $_LANES@R@ @LANES@
#define $_HAS_ARENA@R@ @HAS_ARENA@

/* The state of $_LANES@R@ instance(s). It is yours, and holds no address: copy it, move it or drop it between
 * steps. Starting needs no particular content, and a zeroed frame is finished. */
typedef struct $_frame@R@ {
#ifdef __cplusplus
    alignas($_FRAME_ALIGN@R@)
#else
    _Alignas($_FRAME_ALIGN@R@)
#endif
    unsigned char bytes[$_FRAME_SIZE@R@ * $_LANES@R@];
} $_frame@R@;

/* The name of a state. */
static inline const char *$_state_name@R@(int state) {
    switch (state) {
@TOKEN_NAMES@    default: return $_ending_name_(state);
    }
}

/* Whether a state is the token of a `yield`, whose values are then in the context. */
static inline bool $_is_yield@R@(int state) {
    switch (state) {
@YIELDS@    default: return false;
    }
}

static inline bool $_catches@R@_(int state) {
    switch (state) {
@CATCHES@    default: return false;
    }
}

/* The token that the frame holds, valid or not; 0 if it is finished. */
static inline int $_waiting_at@R@(const $_frame@R@ *frame@LANE_PARAM@) {
    return @WAITING_AT@;
}

/* Exports and bindings. Each means something only while the frame waits at its token. */
@ACCESSORS@
$_entry_ @START_SYMBOL@, @STEP_SYMBOL@;

/* Runs the `queued` or the `resumed` handlers of the frame's token, and says whether to go on. */
static inline bool $_handle@R@_($_frame@R@ *frame, size_t lane, $_context *context, bool queued) {
    (void)lane, (void)queued;
    switch ($_waiting_at@R@(frame@LANE_ARG@)) {
@HANDLERS@    default: break;
    }
    return !context->stop;
}

/* Calls an entry. `out` has what is sent, and `thrown` is the value to throw, if there is one. */
static inline int $_enter@R@_($_entry_ *entry, $_frame@R@ *frame, size_t lane, $_context *context,
        const uint64_t *words, uint64_t *out, const int64_t *thrown) {
    $_env_ env;
    $_exit_ left = {255, 0};
    bool runs;
    $_begin_(&env, context, words);
    if (lane >= $_LANES@R@) return $_trap_frame;
@ARENA@    runs = entry == @START_SYMBOL@ || $_handle@R@_(frame, lane, context, false);
    if (runs && thrown != NULL) {
        int token = $_waiting_at@R@(frame@LANE_ARG@);
        if ($_catches@R@_(token)) {
@RAISE@        } else if (token >= 1 && token <= @TOKENS@) {
            runs = false, left.status = @THROWN@, env.thrown = *thrown;
        }
    }
    if (runs) left = entry(frame, lane, &env, 0, 0, out);
@COUNT@    if (left.status == 0 && (uint32_t)left.token == 0) {
@RETURN@        return $_returned;
    }
@YIELD@    if (left.status == 0 && $_handle@R@_(frame, lane, context, true)) return (int)left.token;
    @FINISH@;
    return $_ending_(&env, left.status);
}

/* Starts an instance, runs it to its first suspension, and runs that token's `queued` handlers. */
static inline int $_start@R@($_frame@R@ *frame@LANE_PARAM@, $_context *context@START_PARAMS@) {
    uint64_t words[] = {0, 0, 0@START_WORDS@}, out[@OUT_WORDS@] = {0};
    return $_enter@R@_(@START_SYMBOL@, frame, @LANE@, context, words, out, NULL);
}

/* Runs the `resumed` handlers, continues to the next suspension, and runs its `queued` handlers.
 * A `yield` is sent zeros. A frame that is finished or invalid gives $_trap_frame. */
static inline int $_step@R@($_frame@R@ *frame@LANE_PARAM@, $_context *context@STEP_PARAMS@) {
    uint64_t words[] = {0, 0, 0@STEP_WORDS@}, out[@OUT_WORDS@] = {0};
    return $_enter@R@_(@STEP_SYMBOL@, frame, @LANE@, context, words, out, NULL);
}

/* A step in which the `resume` throws `thrown`: this cancels an instance. If nothing catches it, $_threw. */
static inline int $_throw@R@($_frame@R@ *frame@LANE_PARAM@, $_context *context, int64_t thrown@STEP_PARAMS@) {
    uint64_t words[] = {0, 0, 0@STEP_WORDS@}, out[@OUT_WORDS@] = {0};
    return $_enter@R@_(@STEP_SYMBOL@, frame, @LANE@, context, words, out, &thrown);
}
@SEND@