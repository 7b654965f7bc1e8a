# Where the pixels of a resized or cropped image come from.

from libc.math cimport ceilf, floorf, isfinite, roundf
from libc.stdint cimport int32_t, int64_t

from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport Call, Tensor, floats

cdef enum:
    OUTSIDE = -1

cdef struct Tap:  # where one output row or column reads
    int64_t lower  # or OUTSIDE
    int64_t upper
    float fraction


cdef inline Tap tap_at(float position, int64_t size) noexcept nogil:
    cdef float floor = floorf(position)
    return Tap(
        min(max(<int64_t>floor, 0), size - 1),
        min(max(<int64_t>ceilf(position), 0), size - 1),
        position - floor,
    )


cdef inline void span_taps(
    Tap* taps, float start, float end, int64_t size, int64_t count, bint nearest
) noexcept nogil:
    """Evenly spaced between two fractions of an axis."""
    cdef float last = size - 1, position
    cdef float step = (end - start) * last / (count - 1)
    cdef int64_t index
    for index in range(count):
        position = start * last + index * step if count > 1 else 0.5 * (start + end) * last
        if 0 <= position <= last:
            taps[index] = tap_at(roundf(position) if nearest else position, size)
        else:
            taps[index] = Tap(OUTSIDE, OUTSIDE, 0)


cdef inline bint are_boxes(const Tensor* boxes, const Tensor* which, int64_t images) noexcept nogil:
    """Whether each is finite, and belongs to one of the images."""
    cdef int64_t index
    if which.rank != 1 or boxes.rank != 2 or boxes.shape[0] != which.size or boxes.shape[1] != 4:
        return False
    for index in range(boxes.size):
        if not isfinite(floats(boxes)[index]):
            return False
        if not 0 <= (<const int32_t*>which.data)[index // 4] < images:
            return False
    return True


cdef inline bint can_sample(const Tensor* images, const Tensor* size) noexcept nogil:
    cdef const int32_t* lengths = <const int32_t*>size.data
    return (images.rank == 4 and images.size > 0 and size.rank == 1 and size.size == 2
            and lengths[0] > 0 and lengths[1] > 0)


cdef inline int allocate_result(
    Call* call, Tensor* result, int dtype, int64_t count, const Tensor* size, int64_t channels
) except -1 nogil:
    cdef const int32_t* lengths = <const int32_t*>size.data
    cdef int64_t[4] shape = [count, lengths[0], lengths[1], channels]
    return allocate(call, result, dtype, 4, shape)
