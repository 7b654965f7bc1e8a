"""One row times packed weights. Each weight is used once, so the time goes to fetching them."""

from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport finish, scale_of, shift_of
from tensorlet._ext.vector.gemm cimport panel_count
from tensorlet._ext.vector.lanes cimport LANES, REGISTERS, load, splat, vec

cdef struct Job:
    const float* row
    const Packed* weights
    const Epilogue* epilogue
    float* output
    bint goes_backwards


cdef inline void run_panel(const Job* job, int64_t panel, int vectors) noexcept nogil:
    """Interleaves partial sums, since one row gives too few to cover the latency of a multiply."""
    cdef int way, vector, ways = 4 if vectors <= 2 else 2
    cdef int64_t column = panel * vectors * LANES, lanes, depth = job.weights.depth
    cdef const float* weights = job.weights.data + column * depth
    cdef const float* row = job.row
    cdef vec sums[4][4]
    cdef vec total
    for way in range(ways):
        for vector in range(vectors):
            sums[way][vector] = splat(0)
    for _ in range(depth // ways):
        for way in range(ways):
            for vector in range(vectors):
                sums[way][vector] += splat(row[0]) * load(weights + vector * LANES)
            row, weights = row + 1, weights + vectors * LANES
    for _ in range(depth % ways):
        for vector in range(vectors):
            sums[0][vector] += splat(row[0]) * load(weights + vector * LANES)
        row, weights = row + 1, weights + vectors * LANES
    for vector in range(vectors):
        total, lanes = sums[0][vector], job.weights.columns - column
        for way in range(1, ways):
            total += sums[way][vector]
        if lanes > 0:
            total *= scale_of(job.epilogue, column, lanes)
            total += shift_of(job.epilogue, column, lanes)
            finish(job.epilogue, total, job.output, column, lanes)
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


cdef void multiply_row(
    Call* call, const float* row, const Packed* weights, const Epilogue* epilogue, float* output
) noexcept nogil:
    # A loop that meets the same weights again starts with those that are still in the cache.
    call.goes_backwards = not call.goes_backwards
    cdef Job job = Job(row, weights, epilogue, output, call.goes_backwards)
    parallel_for(call, run_panels, &job, panel_count(weights), weights.depth * weights.width / 32.0)
