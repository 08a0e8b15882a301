
/* A step that sends these values, if the frame waits at a `yield`. */
static inline int $_send@R@($_frame@R@ *frame@LANE_PARAM@, $_context *context@SEND_PARAMS@@STEP_PARAMS@) {
    uint64_t words[] = {0, 0, 0@STEP_WORDS@}, out[@OUT_WORDS@] = {0};
@SEND_WORDS@    return $_enter@R@_(@STEP_SYMBOL@, frame, @LANE@, context, words, out, NULL);
}
