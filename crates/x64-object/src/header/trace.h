
/* The tables of $_trace@R@. A selector is a number in a frame that chooses among stops: a token, or a call. */
static const struct { uint32_t bit, width, first, end; } $_selectors@R@_[] = {@SELECTORS@{0, 0, 0, 0}};
static const struct { uint32_t coro, first, end; } $_stops@R@_[] = {@STOPS@{0, 0, 0}};
static const struct { uint32_t name, source, line, column, first, end; } $_places@R@_[] = {@PLACES@{0, 0, 0, 0, 0, 0}};
static const struct { uint32_t child, offset, stride, count; } $_slots@R@_[] = {@SLOTS@{0, 0, 0, 0}};
static const struct { uint32_t place, precedes_callee; } $_records@R@_[] = {{0, 0}, @RECORDS@};
static const char *const $_functions@R@_[] = {@FUNCTIONS@""};

typedef struct {
    $_tracer *see;
    void *user;
    const unsigned char *arena;
    size_t arena_bytes, steps_left;
} $_walk@R@_;

static inline void $_trace_frame@R@_($_walk@R@_ *walk, uint32_t token, const unsigned char *frame, unsigned depth);

static inline void $_trace_place@R@_($_walk@R@_ *walk, uint32_t at, const unsigned char *bytes, size_t size, unsigned depth) {
    static const char *const sources[] = {NULL@SOURCES@};
    $_level level = {$_functions@R@_[$_places@R@_[at].name], sources[$_places@R@_[at].source], $_places@R@_[at].line,
        $_places@R@_[at].column, depth};
    walk->see(walk->user, &level);
    for (uint32_t slot = $_places@R@_[at].first; slot < $_places@R@_[at].end; slot++) {
        size_t offset = $_slots@R@_[slot].offset, stride = $_slots@R@_[slot].stride;
        for (uint32_t left = $_slots@R@_[slot].count; left > 0 && offset + stride <= size; left--, offset += stride)
            $_trace_frame@R@_(walk, $_slots@R@_[slot].child, bytes + offset, depth + 1);
    }
}

/* The stop that a selector chooses in `frame`, counting from `first`; or -1. */
static inline int64_t $_select@R@_(uint32_t selector, const unsigned char *frame, uint32_t first) {
    uint32_t number = 0, bit = $_selectors@R@_[selector].bit;
    for (uint32_t at = 0; at < $_selectors@R@_[selector].width; at++, bit++) number |= (uint32_t)(frame[bit / 8] >> bit % 8 & 1) << at;
    int64_t stop = (int64_t)$_selectors@R@_[selector].first + number - first;
    return number >= first && stop < $_selectors@R@_[selector].end ? stop : -1;
}

/* Shows the coros from the one that has the stop `last` out to `coro`. */
static inline void $_trace_calls@R@_($_walk@R@_ *walk, uint32_t coro, int64_t last, const unsigned char *frame, unsigned depth) {
    int64_t stop = coro == $_stops@R@_[last].coro ? last : $_select@R@_(coro, frame, 0);
    if (stop < 0) return;
    if (stop != last) $_trace_calls@R@_(walk, $_stops@R@_[stop].coro, last, frame, depth);
    for (uint32_t at = $_stops@R@_[stop].first; at < $_stops@R@_[stop].end; at++) $_trace_place@R@_(walk, at, frame, SIZE_MAX, depth);
}

static inline void $_trace_frame@R@_($_walk@R@_ *walk, uint32_t token, const unsigned char *frame, unsigned depth) {
    int64_t last = $_select@R@_(token, frame, 1);
    if (last >= 0) $_trace_calls@R@_(walk, token + 1, last, frame, depth);
}

/* Shows the record at `offset`, after the callees that follow it, and gives the offset of the next one, or 0. */
static inline uint32_t $_trace_record@R@_($_walk@R@_ *walk, uint32_t offset, unsigned callers) {
    uint32_t header[2], records = sizeof $_records@R@_ / sizeof $_records@R@_[0];
    if (offset == 0 || (size_t)offset + sizeof header > walk->arena_bytes || walk->steps_left == 0 || callers == records) return 0;
    walk->steps_left--;
    memcpy(header, walk->arena + offset, sizeof header);
    if (header[1] == 0 || header[1] >= records) return 0;
    if ($_records@R@_[header[1]].precedes_callee) header[0] = $_trace_record@R@_(walk, header[0], callers + 1);
    $_trace_place@R@_(walk, $_records@R@_[header[1]].place, walk->arena + offset, walk->arena_bytes - offset, 0);
    return header[0];
}

/* Calls `see` with `user` and each level of a waiting instance, innermost first. `context` has its arena. */
static inline void $_trace@R@(const $_frame@R@ *frame, const $_context *context, $_tracer *see, void *user) {
    $_walk@R@_ walk = {see, user, (const unsigned char *)context->arena, context->arena_bytes, context->arena_bytes / 8};
    uint32_t offset = 0;
    if ($_HAS_ARENA@R@ && walk.arena_bytes >= $_ARENA_MIN_BYTES && $_waiting_at@R@(frame) != 0)
        memcpy(&offset, walk.arena + @CHAIN@, sizeof offset);
    while (offset != 0) offset = $_trace_record@R@_(&walk, offset, 0);
    $_trace_frame@R@_(&walk, @ROOT_TOKEN@, frame->bytes, 0);
}
