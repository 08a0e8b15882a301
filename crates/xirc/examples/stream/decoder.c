/* A streaming LZSS decoder, written as if `read` could block. Nothing in it knows about suspension.
 *
 * The input is a stream of bits, low bit first: 0 and a byte, or 1, a distance and a length.
 * A distance of 0 ends it.
 */
#include <stdint.h>

#define IMPORT(name) __attribute__((import_module("env"), import_name(name)))
/* So that the calls are still there in the module. */
#define LEVEL static __attribute__((noinline))

IMPORT("read") int read(uint8_t *to, int room);
IMPORT("write") void write(const uint8_t *from, int count);

enum { DISTANCE_BITS = 12, LENGTH_BITS = 4, SHORTEST = 3, WINDOW = 1 << DISTANCE_BITS };

struct reader {
    uint8_t bytes[256];
    int next, end;
    uint32_t bits;
    int bit_count;
};

static uint8_t window[WINDOW];
static uint32_t written;

LEVEL void refill(struct reader *in) {
    in->next = 0;
    in->end = read(in->bytes, sizeof in->bytes);
    if (in->end <= 0) __builtin_trap();
}

LEVEL uint32_t take_byte(struct reader *in) {
    if (in->next == in->end) refill(in);
    return in->bytes[in->next++];
}

LEVEL uint32_t take_bits(struct reader *in, int count) {
    for (; in->bit_count < count; in->bit_count += 8) in->bits |= take_byte(in) << in->bit_count;
    uint32_t taken = in->bits & ((1u << count) - 1);
    in->bits >>= count;
    in->bit_count -= count;
    return taken;
}

static void put(uint8_t byte) {
    window[written++ % WINDOW] = byte;
    if (written % WINDOW == 0) write(window, WINDOW);
}

/* Gives 0 at the end of the stream. */
LEVEL int decode_item(struct reader *in) {
    if (!take_bits(in, 1)) {
        put(take_bits(in, 8));
        return 1;
    }
    uint32_t distance = take_bits(in, DISTANCE_BITS);
    if (!distance) return 0;
    for (int left = take_bits(in, LENGTH_BITS) + SHORTEST; left; left--) put(window[(written - distance) % WINDOW]);
    return 1;
}

/* Gives the length of the output. */
__attribute__((export_name("decode"))) uint32_t decode(void) {
    struct reader in = {0};
    while (decode_item(&in)) {}
    write(window, written % WINDOW);
    return written;
}
