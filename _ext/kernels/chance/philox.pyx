"""Philox 4x32-10 (Salmon et al., 2011), and the samples that TensorFlow makes of its words.

A block is the four words of one counter value. A group is the 16 bytes of samples that one block
gives, so any range of groups can be drawn independently.
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t, uint64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, MAX_RANK, Call, Tensor, integer_at, is_index, item_size,
)
from tensorlet._ext.threads cimport parallel_for

cdef extern from "<sys/random.h>" nogil:
    int getentropy(void* buffer, size_t size)

cpdef enum Distribution:
    BITS
    UNIFORM
    NORMAL
    TRUNCATED_NORMAL

cdef enum:
    GROUP_BYTES = 16
    BATCH = 32  # blocks computed side by side, which lets the compiler vectorise the rounds
    PHILOX = 1  # TensorFlow's algorithm numbers
    AUTOMATIC = 3

cdef struct Draw:
    Stream stream
    Distribution distribution
    bint is_double
    char* samples


cdef void draw_truncated(const Stream* stream, int64_t group, real* samples) noexcept nogil:
    """Rejects samples beyond two deviations. Each sample has 64 blocks reserved for its retries."""
    cdef int size = GROUP_BYTES // sizeof(real), accepted = 0, index
    cdef uint64_t block = group * size * 64
    cdef real candidates[4]
    while accepted < size:
        compute_blocks(stream, block, 1, <uint32_t*>candidates)
        to_uniform(&candidates[0], size)
        to_normal(&candidates[0], size)
        for index in range(size):
            if accepted < size and fabs(candidates[index]) < 2:
                samples[accepted] = candidates[index]
                accepted += 1
        block += 1


cdef void draw_as(const Draw* draw, real* samples, int64_t start, int64_t stop) noexcept nogil:
    cdef int size = GROUP_BYTES // sizeof(real), count
    cdef int64_t group
    if draw.distribution == TRUNCATED_NORMAL:
        for group in range(start, stop):
            draw_truncated(&draw.stream, group, samples + group * size)
        return
    while start < stop:
        count = min(stop - start, BATCH)
        compute_blocks(&draw.stream, start, count, <uint32_t*>(samples + start * size))
        if draw.distribution != BITS:
            to_uniform(samples + start * size, count * size)
        if draw.distribution == NORMAL:
            to_normal(samples + start * size, count * size)
        start += count


cdef void draw_groups(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Draw* draw = <const Draw*>context
    if draw.is_double:
        draw_as(draw, <double*>draw.samples, start, stop)
    else:
        draw_as(draw, <float*>draw.samples, start, stop)


def fill(samples, Distribution distribution, uint64_t key, uint64_t low, uint64_t high):
    """Fills the whole groups of a contiguous array, starting at the given counter."""
    cdef Py_buffer view
    PyObject_GetBuffer(samples, &view, PyBUF_WRITABLE)
    cdef Draw draw
    draw.stream, draw.distribution = Stream(key, low, high), distribution
    draw.is_double, draw.samples = view.itemsize == 8, <char*>view.buf
    with nogil:
        draw_groups(&draw, 0, view.len // GROUP_BYTES, 0)
    PyBuffer_Release(&view)


def shuffle(order, uint64_t key, uint64_t low, uint64_t high):
    """The Fisher-Yates shuffle of an int64 array, in place, at one word a swap."""
    cdef Stream stream = Stream(key, low, high)
    cdef uint32_t words[4]
    cdef Py_buffer view
    PyObject_GetBuffer(order, &view, PyBUF_WRITABLE)
    cdef int64_t* items = <int64_t*>view.buf
    cdef int64_t count = view.len // sizeof(int64_t), index, other
    with nogil:
        for index in range(count - 1):
            if index % 4 == 0:
                compute_blocks(&stream, index // 4, 1, words)
            other = index + words[index % 4] % (count - index)
            items[index], items[other] = items[other], items[index]
    PyBuffer_Release(&view)


cdef bint read_stream(
    Stream* stream, const Tensor* key, const Tensor* counter, const Tensor* algorithm
) noexcept nogil:
    if key.rank != 1 or key.size != 1 or counter.rank != 1 or counter.size != 2:
        return False
    stream.key = (<const uint64_t*>key.data)[0]
    stream.low, stream.high = (<const uint64_t*>counter.data)[0], (<const uint64_t*>counter.data)[1]
    return algorithm.rank == 0 and integer_at(algorithm, 0) in (PHILOX, AUTOMATIC)


cdef class Sample(Kernel):
    """Draws a shape of samples on all threads, from a new stream unless the node takes a key."""

    cdef Distribution distribution
    cdef int dtype
    cdef bint is_keyed

    def __init__(self, Distribution distribution, bint is_double, bint is_keyed):
        self.distribution = distribution
        self.dtype = FLOAT64 if is_double else FLOAT32
        self.is_keyed = is_keyed

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* sizes = inputs[0]
        cdef Draw draw
        cdef int64_t shape[MAX_RANK]
        cdef int axis
        if not is_index(sizes) or sizes.rank != 1 or sizes.size > MAX_RANK:
            return DECLINED
        if self.is_keyed:
            if not read_stream(&draw.stream, inputs[1], inputs[2], inputs[3]):
                return DECLINED
        elif getentropy(&draw.stream, sizeof(Stream)) != 0:
            return DECLINED
        for axis in range(sizes.size):
            shape[axis] = integer_at(sizes, axis)
        allocate(call, outputs, self.dtype, sizes.size, shape)

        draw.distribution = self.distribution
        draw.is_double = self.dtype == FLOAT64
        draw.samples = outputs.data
        # The last group may spill into the buffer's padding.
        cdef int64_t groups = (outputs.size * item_size(self.dtype) + 15) // GROUP_BYTES
        parallel_for(call, draw_groups, &draw, groups, 8 if self.distribution == UNIFORM else 40)
        return DONE
