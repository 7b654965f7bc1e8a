"""Correlates rows with one short or long filter. Each lane takes a result of its own."""

cimport cython
from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport FLOAT32, FLOAT64, Call, Tensor, floats, item_size
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport LANES, load_up_to, splat, store_up_to, vec
from tensorlet._ext.vector.reducing cimport ADD, MULTIPLY, combine_lanes, repeated

cdef enum:
    VECTORS = 8  # of results that advance together
    CHUNK = 256  # words of the filter, which are summed apart to keep a long one accurate
    FEW_RESULTS = 8  # with fewer in a row, a dot product for each is faster

cdef struct Job:  # Lengths are in words.
    int words
    const float* source
    const float* taps
    float* target
    int64_t source_length
    int64_t taps_length
    int64_t target_length
    int64_t pieces  # of a row


cdef inline void correlate(
    const Job* job, int words, const float* source, float* target, int vectors, int64_t width
) noexcept nogil:
    """Fills some vectors of results, each up to `width`."""
    cdef vec totals[VECTORS]
    cdef vec sums[VECTORS]
    cdef vec weight, terms
    cdef int64_t at = 0, stop
    cdef int index
    for index in range(vectors):
        totals[index] = splat(0)
    while at < job.taps_length:
        stop = min(at + CHUNK, job.taps_length)
        for index in range(vectors):
            sums[index] = splat(0)
        while at < stop:
            weight = repeated(job.taps + at, words)
            for index in range(vectors):
                terms = load_up_to(source + at + index * LANES, width)
                terms = combine_lanes(MULTIPLY, words, terms, weight)
                sums[index] = combine_lanes(ADD, words, sums[index], terms)
            at += words
        for index in range(vectors):
            totals[index] = combine_lanes(ADD, words, totals[index], sums[index])
    for index in range(vectors):
        store_up_to(target + index * LANES, totals[index], width)


cdef inline void fill_piece(const Job* job, int words, int64_t piece) noexcept nogil:
    cdef int64_t row = piece // job.pieces, at = piece % job.pieces * VECTORS * LANES
    cdef const float* source = job.source + row * job.source_length
    cdef float* target = job.target + row * job.target_length
    if at + VECTORS * LANES <= job.target_length:
        correlate(job, words, source + at, target + at, VECTORS, LANES)
        return
    while at < job.target_length:
        correlate(job, words, source + at, target + at, 1, job.target_length - at)
        at += LANES


cdef void fill_pieces(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Job job = (<const Job*>context)[0]
    cdef int64_t piece
    for piece in range(start, stop):
        if job.words == 1:
            fill_piece(&job, 1, piece)
        else:
            fill_piece(&job, 2, piece)


@cython.final
cdef class FilterRows(Kernel):
    """Conv2D, unpadded, of images with one channel and a filter of shape (1, taps, 1, 1)."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor x = inputs[0][0]
        cdef const Tensor* taps = inputs[1]
        if x.dtype not in (FLOAT32, FLOAT64) or not (x.size and taps.size):
            return DECLINED
        if not (x.rank == taps.rank == 4 and x.shape[3] == 1 and taps.shape[1] == taps.size):
            return DECLINED
        cdef int64_t length = x.shape[2], results = length - taps.size + 1
        if results < 1 or (results < FEW_RESULTS and taps.size > CHUNK):
            return DECLINED
        x.shape[2] = results
        allocate(call, outputs, x.dtype, 4, x.shape)
        cdef int words = item_size(x.dtype) // 4
        cdef Job job = Job(
            words, floats(&x), floats(taps), floats(outputs), length * words, taps.size * words,
            results * words, (results * words - 1) // (VECTORS * LANES) + 1,
        )
        parallel_for(call, fill_pieces, &job, x.size // length * job.pieces, 8 + 2 * taps.size)
        return DONE
