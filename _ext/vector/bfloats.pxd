# Products in bfloat16, for `cpu.has_bfloat_dots`. They need no scales, so rounding costs next to
# nothing: that suits operands that are both computed, and used a few times.

from libc.stdint cimport int64_t

from tensorlet._ext.vector.dots cimport bfloats_in_turn, bfloats_side_by_side
from tensorlet._ext.vector.gemm cimport SHORTS, Packed, packed_layout
from tensorlet._ext.vector.lanes cimport LANES, load, load_up_to, splat, store, vec


cdef inline Packed bfloat_layout(const Packed* floats) noexcept nogil:
    cdef Packed words = packed_layout(floats.data, (floats.depth + 1) // 2, floats.columns)
    words.format = SHORTS
    return words


cdef inline void round_panels_in_place(const Packed* floats) noexcept nogil:
    """Leaves them in `bfloat_layout`."""
    cdef const float* source
    cdef float* target = floats.data
    cdef int64_t panel, row, width = floats.width
    cdef vec second
    for panel in range(floats.panels):
        for row in range(0, floats.depth, 2):
            source = floats.data + (panel * floats.depth + row) * width
            for _ in range(width // LANES):
                second = load(source + width) if row + 1 < floats.depth else splat(0)
                store(target, bfloats_side_by_side(load(source), second))
                source, target = source + LANES, target + LANES


cdef inline void round_to_bfloats(const float* source, int64_t count, float* target) noexcept nogil:
    """Fills the last vector with zeros."""
    cdef vec second
    while count > 0:
        second = load_up_to(source + LANES, count - LANES) if count > LANES else splat(0)
        store(target, bfloats_in_turn(load_up_to(source, count), second))
        source, target, count = source + 2 * LANES, target + LANES, count - 2 * LANES
