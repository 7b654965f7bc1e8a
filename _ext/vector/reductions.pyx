"""Sum, Mean, Prod, Max, Min, All and Any.

Each run of adjacent axes is reduced in turn, the longest first: chunk by chunk, and then the
chunks' results. That keeps sums accurate and gives threads their work, whose number has no
effect on the result.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport read_axis_set
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    BOOL, FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, UINT8, UINT32, UINT64, Call, Tensor, extent,
    item_size, share,
)
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport (
    LANES, choose, first_lanes, load_part, load_up_to, store_up_to, swap_lanes, vec,
)
from tensorlet._ext.vector.reducing cimport (
    ADD, LARGEST, MULTIPLY, SMALLEST, Fold, combine_lanes, divided, filled, fold_each,
    reduced_shape,
)

cpdef enum Reduction:
    SUM
    MEAN
    PRODUCT
    MAXIMUM
    MINIMUM

ctypedef fused number:
    float
    double
    int32_t
    int64_t
    uint8_t

cdef enum:
    BAND_ROWS = 9  # rows read side by side: few enough for the prefetcher to follow
    SHORT_RUN = 128
    CHUNK_RUN = 4096
    CHUNK_ROWS = 128
    CHUNK_COLUMNS = 1024
    NARROW = 16  # columns
    GROUP_BYTES = 128

cdef struct Pass:
    # Takes (outer, length, inner) to (outer, chunks, inner).
    Reduction reduction
    int dtype
    const char* source
    char* target
    int64_t length
    int64_t inner
    int64_t chunk_length
    int64_t chunks
    int64_t strips  # of CHUNK_COLUMNS columns
    int64_t divisor
    bint has_short_runs


cdef inline int words_of(const number* _) noexcept nogil:
    """0 for integers, whose loops the compiler turns into vectors by itself."""
    return 1 if number is float else 2 if number is double else 0


cdef inline number combine(Fold fold, number a, number b) noexcept nogil:
    """For integers, since it does not keep NaN."""
    if fold == ADD:
        return a + b
    if fold == MULTIPLY:
        return a * b
    return max(a, b) if fold == LARGEST else min(a, b)


cdef inline vec fold_lanes(
    Fold fold, int words, const float* row, int64_t rows, int64_t stride, int64_t width
) noexcept nogil:
    """Reduces up to a vector of columns, four rows at a time so that the operations overlap."""
    cdef vec total = load_up_to(row, width), first, second
    cdef int64_t _
    for _ in range((rows - 1) % 4):
        row += stride
        total = combine_lanes(fold, words, total, load_up_to(row, width))
    for _ in range((rows - 1) // 4):
        first = combine_lanes(
            fold, words, load_up_to(row + stride, width), load_up_to(row + 2 * stride, width)
        )
        second = combine_lanes(
            fold, words, load_up_to(row + 3 * stride, width), load_up_to(row + 4 * stride, width)
        )
        total = combine_lanes(fold, words, total, combine_lanes(fold, words, first, second))
        row += 4 * stride
    return total


cdef inline void fold_band(
    Fold fold, int words, float* totals, const float* source, int64_t rows, int64_t stride,
    int64_t width, bint is_first,
) noexcept nogil:
    cdef vec total = fold_lanes(fold, words, source, rows, stride, width)
    if not is_first:
        total = combine_lanes(fold, words, load_up_to(totals, width), total)
    store_up_to(totals, total, width)


cdef inline void fold_bands(
    Fold fold, int words, float* totals, const float* source, int64_t rows, int64_t stride,
    int64_t width,
) noexcept nogil:
    cdef int64_t row = 0, column, index, band, rest = width % LANES
    while row < rows:
        band = min(<int64_t>BAND_ROWS, rows - row)
        for index in range(width // LANES):
            column = index * LANES
            fold_band(fold, words, totals + column, source + column, band, stride, LANES, not row)
        if rest:
            column = width - rest
            fold_band(fold, words, totals + column, source + column, band, stride, rest, not row)
        row, source = row + band, source + band * stride


cdef inline void fold_rows(
    Fold fold, number* totals, const number* source, int64_t rows, int64_t stride, int64_t width
) noexcept nogil:
    cdef int64_t row, column
    cdef int words = words_of(source)
    if words:
        fold_bands(
            fold, words, <float*>totals, <const float*>source, rows, stride * words, width * words
        )
        return
    memcpy(totals, source, width * sizeof(number))
    for row in range(1, rows):
        for column in range(width):
            totals[column] = combine(fold, totals[column], source[row * stride + column])


cdef inline void fold_narrow(
    Fold fold, number* totals, const number* source, int64_t rows, int64_t width
) noexcept nogil:
    """Reads a group of short rows as one long row, which fills the compiler's vectors."""
    cdef number partial[NARROW * GROUP_BYTES]
    cdef int64_t group = GROUP_BYTES // sizeof(number), span = group * width, index
    cdef int64_t groups = rows // group, rest = rows % group * width
    if groups < 2:
        fold_rows(fold, totals, source, rows, width, width)
        return
    fold_rows(fold, partial, source, groups, span, span)
    for index in range(rest):
        partial[index] = combine(fold, partial[index], source[groups * span + index])
    while group > 1:
        group //= 2
        for index in range(group * width):
            partial[index] = combine(fold, partial[index], partial[group * width + index])
    memcpy(totals, partial, width * sizeof(number))


cdef inline vec fold_along(Fold fold, const number* run, int64_t count) noexcept nogil:
    cdef const float* source = <const float*>run
    cdef int words = words_of(run)
    cdef int64_t length = count * words, rest = length % LANES
    # What changes no total: for an extreme, any of the elements.
    cdef vec totals = filled(0 if fold == ADD else 1 if fold == MULTIPLY else run[0], words)
    if rest:
        totals = choose(first_lanes(rest), load_part(source + length - rest, rest), totals)
    if length >= LANES:
        totals = combine_lanes(
            fold, words, totals, fold_lanes(fold, words, source, length // LANES, LANES, LANES)
        )
    return totals


cdef inline void fold_short_runs(
    Fold fold, const Pass* job, number* target, int64_t start, int64_t stop
) noexcept nogil:
    """Many at a time, since folding a single vector across takes longer than reading a run."""
    cdef const number* source = <const number*>job.source
    cdef int64_t length = job.length
    cdef vec totals[LANES]
    cdef int index, words = words_of(source), count = LANES // max(words, 1)
    while start < stop:
        for index in range(count):
            totals[index] = fold_along(fold, source + min(start + index, stop - 1) * length, length)
        totals[0] = divided(fold_each(fold, words, totals), job.divisor, words)
        store_up_to(<float*>(target + start), totals[0], (stop - start) * words)
        start += count


cdef inline number fold_run(Fold fold, const number* run, int64_t length) noexcept nogil:
    cdef number total = run[0]
    cdef int words = words_of(run), level
    cdef int64_t index
    cdef vec totals
    if words:
        totals = fold_along(fold, run, length)
        for level in range(4):
            if words <= 8 >> level < LANES:
                totals = combine_lanes(fold, words, totals, swap_lanes(totals, 8 >> level))
        memcpy(&total, &totals, sizeof(total))
    elif length * sizeof(number) >= 2 * GROUP_BYTES:
        fold_narrow(fold, &total, run, length, 1)
    else:
        for index in range(1, length):
            total = combine(fold, total, run[index])
    return total


cdef inline void fold_pieces(
    Fold fold, const Pass* job, number* target, int64_t start, int64_t stop
) noexcept nogil:
    """A piece is one strip of one chunk."""
    cdef int64_t strip = start % job.strips, chunk = start // job.strips % job.chunks
    cdef int64_t outer = start // (job.strips * job.chunks), inner = job.inner
    cdef int64_t row, rows, column, width, index, _
    cdef const number* source
    cdef number* totals
    if words_of(target) and job.has_short_runs:
        fold_short_runs(fold, job, target, start, stop)
        return
    for _ in range(start, stop):
        row, column = chunk * job.chunk_length, strip * CHUNK_COLUMNS
        rows = min(job.chunk_length, job.length - row)
        width = min(<int64_t>CHUNK_COLUMNS, inner - column)
        source = <const number*>job.source + (outer * job.length + row) * inner + column
        totals = target + (outer * job.chunks + chunk) * inner + column
        if inner == 1:
            totals[0] = fold_run(fold, source, rows)
        elif not words_of(target) and inner <= NARROW:
            fold_narrow(fold, totals, source, rows, inner)
        else:
            fold_rows(fold, totals, source, rows, inner, width)
        if number is float or number is double or number is int64_t:
            if job.divisor != 1:
                for index in range(width):
                    totals[index] /= <number>job.divisor
        strip += 1
        if strip == job.strips:
            strip, chunk = 0, chunk + 1
            if chunk == job.chunks:
                chunk, outer = 0, outer + 1


cdef void fold_as(const Pass* job, number* target, int64_t start, int64_t stop) noexcept nogil:
    if job.reduction == MAXIMUM:
        fold_pieces(LARGEST, job, target, start, stop)
    elif job.reduction == MINIMUM:
        fold_pieces(SMALLEST, job, target, start, stop)
    elif job.reduction == PRODUCT:
        fold_pieces(MULTIPLY, job, target, start, stop)
    else:
        fold_pieces(ADD, job, target, start, stop)


cdef void run_pass(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Pass* job = <const Pass*>context
    if job.dtype == FLOAT32:
        fold_as(job, <float*>job.target, start, stop)
    elif job.dtype == FLOAT64:
        fold_as(job, <double*>job.target, start, stop)
    elif job.dtype in (INT32, UINT32):
        fold_as(job, <int32_t*>job.target, start, stop)
    elif job.dtype in (INT64, UINT64):
        fold_as(job, <int64_t*>job.target, start, stop)
    else:
        fold_as(job, <uint8_t*>job.target, start, stop)


cdef int reduce_middle(
    Call* call, Pass* job, int64_t outer, Tensor* output, int64_t divisor
) except -1 nogil:
    """Takes `job.length` down to 1. The pass that leaves as much as `output` holds writes it."""
    cdef int64_t size = item_size(job.dtype), left
    cdef double piece_bytes
    cdef bint is_narrow = job.inner <= (1 if job.dtype in (FLOAT32, FLOAT64) else NARROW)
    cdef int64_t longest = CHUNK_RUN if is_narrow else CHUNK_ROWS
    job.strips = (job.inner + CHUNK_COLUMNS - 1) // CHUNK_COLUMNS
    while job.length > 1:
        job.chunks = (job.length - 1) // longest + 1
        # Rows go in even chunks, so that a thread reads the ones that it wrote in the step before.
        job.chunk_length = longest if is_narrow else (job.length - 1) // job.chunks + 1
        left = outer * job.chunks * job.inner
        job.target = output.data if left == output.size else <char*>scratch(call, left, size)
        job.divisor = divisor if left == output.size else 1
        job.has_short_runs = job.inner == 1 and job.length <= SHORT_RUN and outer > 4
        piece_bytes = min(job.length, job.chunk_length) * job.inner * size / <double>job.strips
        parallel_for(call, run_pass, job, outer * job.chunks * job.strips, 4 + 0.025 * piece_bytes)
        job.source = job.target
        job.length = job.chunks
    return 0


cdef void take_longest_run(Pass* job, Tensor* remaining, int named) noexcept nogil:
    """Sets up the pass that shrinks a shape most, and shrinks it."""
    cdef int axis, start = 0, best_start = 0, best_stop = 0
    job.length = 1
    for axis in range(remaining.rank):
        if remaining.shape[axis] > 1 and not named & (1 << axis):
            start = axis + 1
        elif extent(remaining, start, axis + 1) >= job.length:
            job.length, best_start, best_stop = extent(remaining, start, axis + 1), start, axis + 1
    job.inner = extent(remaining, best_stop, remaining.rank)
    remaining.size //= job.length
    for axis in range(best_start, best_stop):
        remaining.shape[axis] = 1


cdef class Reduce(Kernel):
    """On booleans, MINIMUM is All and MAXIMUM is Any."""

    cdef Reduction reduction
    cdef bint keep_dims

    def __init__(self, Reduction reduction, bint keep_dims):
        self.reduction = reduction
        self.keep_dims = keep_dims

    cdef inline bint handles(self, int dtype) noexcept nogil:
        if dtype in (FLOAT32, FLOAT64, INT64):
            return True
        if dtype in (UINT32, UINT64):  # whose bits wrap around as signed ones do
            return self.reduction in (SUM, PRODUCT)
        return self.reduction != MEAN and dtype in (INT32, UINT8, BOOL)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int named = read_axis_set(inputs[1], x.rank), axis
        cdef int64_t shape[MAX_RANK]
        cdef int64_t count = 1
        if named < 0 or x.size == 0 or not self.handles(x.dtype):
            return DECLINED
        cdef int rank = reduced_shape(shape, x, named, self.keep_dims)
        for axis in range(x.rank):
            count *= x.shape[axis] if named >> axis & 1 else 1
        if count == 1:
            share(outputs, x)
            outputs.rank = rank
            for axis in range(rank):
                outputs.shape[axis] = shape[axis]
            return DONE

        allocate(call, outputs, x.dtype, rank, shape)
        cdef int64_t divisor = count if self.reduction == MEAN else 1
        cdef Pass job
        job.reduction = self.reduction
        job.dtype = x.dtype
        job.source = x.data
        cdef Tensor remaining = x[0]
        while remaining.size > outputs.size:
            take_longest_run(&job, &remaining, named)
            reduce_middle(call, &job, remaining.size // job.inner, outputs, divisor)
        return DONE
