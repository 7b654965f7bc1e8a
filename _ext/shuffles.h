/* Lane shuffles, written by element so that the compiler picks the instructions. */
#include <stdint.h>
#include <string.h>

typedef uint32_t quad __attribute__((vector_size(16)));

/* Transposes a 4 x 4 block of four-byte elements. Strides are in bytes. */
static inline void transpose_block(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    quad in[4];
    for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * from_stride, sizeof(quad));
    for (int round = 0; round < 2; round++) {
        quad a = in[0], b = in[1], c = in[2], d = in[3];
        in[0] = (quad){a[0], c[0], a[1], c[1]};
        in[1] = (quad){a[2], c[2], a[3], c[3]};
        in[2] = (quad){b[0], d[0], b[1], d[1]};
        in[3] = (quad){b[2], d[2], b[3], d[3]};
    }
    for (int i = 0; i < 4; i++) memcpy(to + i * to_stride, &in[i], sizeof(quad));
}
