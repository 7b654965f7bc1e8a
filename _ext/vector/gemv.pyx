"""One row times packed weights. Each weight is used once, so the time goes to fetching them."""

from libc.stdint cimport int64_t, uint64_t

from tensorlet._ext.bits cimport count_bits, lowest_bit
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport Epilogue, complete, finish_sums
from tensorlet._ext.vector.gemm cimport Packed
from tensorlet._ext.vector.lanes cimport LANES, REGISTERS, load, splat, vec
from tensorlet._ext.vector.skipping cimport nonzero_bits

cdef struct Job:
    const float* row
    const Packed* weights
    const Epilogue* epilogue
    float* output
    bint goes_backwards
    bint skips_zeros


cdef inline void add_row(vec* sums, float factor, const float* weights, int vectors) noexcept nogil:
    cdef int vector
    for vector in range(vectors):
        sums[vector] += splat(factor) * load(weights + vector * LANES)


cdef inline void add_all(
    const Job* job, const float* weights, vec* sums, int vectors
) noexcept nogil:
    """Interleaves partial sums, since one row gives too few to cover the latency of a multiply."""
    cdef int way, vector, ways = 4 if vectors <= 2 else 2
    cdef const float* row = job.row
    cdef vec partial[4][4]
    for way in range(ways):
        for vector in range(vectors):
            partial[way][vector] = splat(0)
    for _ in range(job.weights.depth // ways):
        for way in range(ways):
            add_row(partial[way], row[0], weights, vectors)
            row, weights = row + 1, weights + vectors * LANES
    for _ in range(job.weights.depth % ways):
        add_row(sums, row[0], weights, vectors)
        row, weights = row + 1, weights + vectors * LANES
    for way in range(ways):
        for vector in range(vectors):
            sums[vector] += partial[way][vector]


cdef inline void add_nonzero(
    const Job* job, const float* weights, vec* sums, int vectors
) noexcept nogil:
    cdef int64_t index, start = 0
    cdef uint64_t remaining
    while start < job.weights.depth:
        remaining = nonzero_bits(job.row + start, job.weights.depth - start)
        while remaining:
            index = start + lowest_bit(remaining)
            add_row(sums, job.row[index], weights + index * vectors * LANES, vectors)
            remaining &= remaining - 1
        start += 64


cdef inline void run_panel(const Job* job, int64_t panel, int vectors) noexcept nogil:
    cdef int64_t column = panel * vectors * LANES, lanes
    cdef const float* weights = job.weights.data + column * job.weights.depth
    cdef vec sums[4]
    cdef int vector
    for vector in range(vectors):
        sums[vector] = splat(0)
    if job.skips_zeros:
        add_nonzero(job, weights, sums, vectors)
    else:
        add_all(job, weights, sums, vectors)
    for vector in range(vectors):
        lanes = job.weights.columns - column
        finish_sums(job.epilogue, sums[vector], job.output, 0, column, lanes)
        column += LANES


cdef void run_panels(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t index, panel, vectors = job.weights.width // LANES
    for index in range(start, stop):
        panel = start + stop - 1 - index if job.goes_backwards else index
        if vectors == 1:
            run_panel(job, panel, 1)
        elif vectors == 2 or REGISTERS == 16:
            run_panel(job, panel, 2)
        elif vectors == 3:
            run_panel(job, panel, 3)
        else:
            run_panel(job, panel, 4)


cdef void multiply_row(Call* call, const Product* product) noexcept nogil:
    cdef const Packed* weights = &product.right
    cdef int nonzero
    # A loop that meets the same weights again starts with those that are still in the cache.
    call.goes_backwards = not call.goes_backwards
    cdef Job job = Job(
        product.left, weights, &product.epilogue, product.output, call.goes_backwards, False
    )
    # After a ReLU about half the row is zero, and the weights that it meets need no fetching.
    if weights.width > LANES and weights.is_finite:
        nonzero = count_bits(nonzero_bits(job.row, weights.depth))
        job.skips_zeros = 3 * nonzero < 2 * min(weights.depth, 64)
    parallel_for(call, run_panels, &job, weights.panels, weights.depth * weights.width / 32.0)
    complete(job.epilogue, job.output, weights.columns)
