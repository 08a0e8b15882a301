static inline uint64_t $_load_(const unsigned char *at, unsigned shift, unsigned bits) {
    uint64_t word = 0;
    memcpy(&word, at, (bits + 7) / 8);
    return (word >> shift) & (UINT64_MAX >> (64 - bits));
}

static inline void $_store_(unsigned char *at, unsigned shift, unsigned bits, uint64_t value) {
    uint64_t mask = (UINT64_MAX >> (64 - bits)) << shift;
    uint64_t word = (*at & ~mask) | ((value << shift) & mask);
    memcpy(at, &word, (bits + 7) / 8);
}

static inline float $_f32_(uint64_t bits) { float value; memcpy(&value, &bits, 4); return value; }
static inline double $_f64_(uint64_t bits) { double value; memcpy(&value, &bits, 8); return value; }
static inline uint64_t $_f32_bits_(float value) { uint32_t bits; memcpy(&bits, &value, 4); return bits; }
static inline uint64_t $_f64_bits_(double value) { uint64_t bits; memcpy(&bits, &value, 8); return bits; }
