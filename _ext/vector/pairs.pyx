"""Reduces a term of two operands that is never stored: dot products, norms, distances, variances.

As in reductions.pyx, a long axis is reduced chunk by chunk, and then the chunks' results.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport read_axis_set
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, FLOAT64, MAX_RANK, Call, Tensor, item_size
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.functions cimport exp
from tensorlet._ext.vector.lanes cimport (
    LANES, bits, choose, first_lanes, from_bits, load, load_up_to, splat, store, store_up_to, vec,
)
from tensorlet._ext.vector.reducing cimport (
    ADD, LARGEST, MULTIPLY, Fold, combine_lanes, difference, divided, filled, fold_each,
    reduced_shape, repeated,
)

cpdef enum Term:
    PRODUCT
    SQUARED_DIFFERENCE
    DISTANCE  # |x - y|, the only one whose maximum can be taken
    GROWTH  # exp(x - y), only in float32

cdef enum:
    CHUNK_RUN = 4096  # words
    CHUNK_ROWS = 128
    BAND_ROWS = 8  # rows read side by side
    STRIP = 1024  # words of a row

cdef struct Axes:  # a number each for those before, among and after the reduced ones
    int64_t outer
    int64_t length
    int64_t inner

cdef struct Method:  # constant in each copy of the loops
    int term
    Fold fold
    int words

cdef struct Job:
    # Takes (outer, length, inner) to (outer, chunks, inner).
    Method method
    const float* x
    const float* y
    float* target
    Axes sizes
    Axes y_steps  # in words; 0 where it is broadcast
    int64_t chunks
    int64_t strips
    int64_t divisor


cdef inline vec term_of(Method method, vec x, vec y) noexcept nogil:
    if method.term == PRODUCT:
        return combine_lanes(MULTIPLY, method.words, x, y)
    cdef vec gap = difference(x, y, method.words)
    if method.term == SQUARED_DIFFERENCE:
        return combine_lanes(MULTIPLY, method.words, gap, gap)
    if method.term == DISTANCE:
        return from_bits(bits(gap) & ~bits(filled(-0.0, method.words)))
    return exp(gap)


cdef inline vec fold_in(Method method, vec totals, vec terms) noexcept nogil:
    return combine_lanes(method.fold, method.words, totals, terms)


cdef inline const float* in_every_lane(float* room, const float* value, int words) noexcept nogil:
    """A vector of one value in memory, so that a step of 0 is all that tells it from a row."""
    store(room, repeated(value, words))
    return room


cdef inline vec first_terms(
    Method method, const float* x, const float* y, bint y_varies, int count
) noexcept nogil:
    cdef vec partners = load_up_to(y, count) if y_varies else repeated(y, method.words)
    return choose(first_lanes(count), term_of(method, load_up_to(x, count), partners), splat(0))


cdef inline vec fold_run(
    Method method, const float* x, const float* y, int64_t y_step, int64_t length
) noexcept nogil:
    cdef const float* end = x + length
    cdef vec totals[4]
    cdef int index
    for index in range(4):
        totals[index] = splat(0)
    while end - x >= 4 * LANES:
        for index in range(4):
            totals[index] = fold_in(method, totals[index], term_of(method, load(x), load(y)))
            x, y = x + LANES, y + y_step
    for index in range(1, 4):
        totals[0] = fold_in(method, totals[0], totals[index])
    while end - x > LANES:
        totals[0] = fold_in(method, totals[0], term_of(method, load(x), load(y)))
        x, y = x + LANES, y + y_step
    if x < end:
        return fold_in(method, totals[0], first_terms(method, x, y, y_step != 0, end - x))
    return totals[0]


cdef inline void fold_runs(
    Method method, const Job* job, int64_t start, int64_t stop
) noexcept nogil:
    """Where the reduced axes are the last. An item is one chunk."""
    cdef int64_t block = start // job.chunks, first = start % job.chunks * CHUNK_RUN
    cdef int64_t length = job.sizes.length * method.words, y_apart = job.y_steps.outer, index, count
    cdef int64_t size
    cdef bint y_varies = job.y_steps.length != 0
    cdef const float* x = job.x + block * length
    cdef const float* y = job.y + block * y_apart
    cdef const float* partner
    cdef float room[LANES]
    cdef vec totals[LANES]
    while start < stop:
        count = min(<int64_t>(LANES // method.words), stop - start)
        for index in range(count, LANES // method.words):
            totals[index] = splat(0)
        for index in range(count if length <= LANES else 0):
            totals[index] = first_terms(method, x, y, y_varies, length)
            x, y = x + length, y + y_apart
        for index in range(count if length > LANES else 0):
            partner = y + first if y_varies else in_every_lane(room, y, method.words)
            size = min(<int64_t>CHUNK_RUN, length - first)
            totals[index] = fold_run(method, x + first, partner, LANES * y_varies, size)
            first += CHUNK_RUN
            if first >= length:
                x, y, first = x + length, y + y_apart, 0
        totals[0] = divided(fold_each(method.fold, method.words, totals), job.divisor, method.words)
        store_up_to(job.target + start * method.words, totals[0], count * method.words)
        start += count


cdef inline void fold_band(
    Method method, const Job* job, float* totals, const float* x, const float* y, int64_t width,
    int rows,
) noexcept nogil:
    cdef float room[BAND_ROWS * LANES]
    cdef int64_t pitch = job.sizes.inner * method.words, down = job.y_steps.length, column = 0
    cdef int64_t across = LANES if job.y_steps.inner else 0, count, y_count
    cdef vec terms, band = splat(0)
    cdef int row
    if not across:
        for row in range(rows):
            in_every_lane(&room[row * LANES], y + row * down, method.words)
        y, down = room, LANES
    while column < width:
        count = width - column
        y_count = count if across else LANES  # a masked load would wait for the store above
        for row in range(rows):
            terms = load_up_to(x + row * pitch + column, count)
            terms = term_of(method, terms, load_up_to(y + row * down, y_count))
            band = fold_in(method, band, terms) if row else terms
        store(totals + column, fold_in(method, load(totals + column), band))
        column, y = column + LANES, y + across


cdef inline void fold_strip(Method method, const Job* job, int64_t item) noexcept nogil:
    """An item is one strip of one chunk."""
    cdef int64_t pitch = job.sizes.inner * method.words, first = item % job.strips * STRIP
    cdef int64_t block = item // job.strips // job.chunks, column = 0
    cdef int64_t row = item // job.strips % job.chunks * CHUNK_ROWS
    cdef int64_t rows = min(<int64_t>CHUNK_ROWS, job.sizes.length - row), band
    cdef int64_t width = min(<int64_t>STRIP, pitch - first)
    cdef const float* x = job.x + (block * job.sizes.length + row) * pitch + first
    cdef const float* y = job.y + block * job.y_steps.outer + row * job.y_steps.length
    cdef float* target = job.target + item // job.strips * pitch + first
    cdef float totals[STRIP]
    cdef vec results
    y += first if job.y_steps.inner else 0
    memset(totals, 0, (width + LANES - 1) // LANES * sizeof(vec))
    while rows:
        band = BAND_ROWS if rows >= BAND_ROWS else 1
        if band == 1:
            fold_band(method, job, totals, x, y, width, 1)
        else:
            fold_band(method, job, totals, x, y, width, BAND_ROWS)
        x, y, rows = x + band * pitch, y + band * job.y_steps.length, rows - band
    while column < width:
        results = divided(load(&totals[column]), job.divisor, method.words)
        store_up_to(target + column, results, width - column)
        column += LANES


cdef inline void follow(
    int term, Fold fold, int words, const Job* job, int64_t start, int64_t stop
) noexcept nogil:
    cdef Method method = Method(term, fold, words)
    cdef int64_t item
    if job.sizes.inner == 1:
        fold_runs(method, job, start, stop)
        return
    for item in range(start, stop):
        fold_strip(method, job, item)


cdef inline void fold_as(int words, const Job* job, int64_t start, int64_t stop) noexcept nogil:
    if job.method.fold == LARGEST:
        follow(DISTANCE, LARGEST, words, job, start, stop)
    elif job.method.term == DISTANCE:
        follow(DISTANCE, ADD, words, job, start, stop)
    elif job.method.term == SQUARED_DIFFERENCE:
        follow(SQUARED_DIFFERENCE, ADD, words, job, start, stop)
    else:
        follow(PRODUCT, ADD, words, job, start, stop)


cdef void fold_items(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    if job.method.term == GROWTH:
        follow(GROWTH, ADD, 1, job, start, stop)
    elif job.method.words == 1:
        fold_as(1, job, start, stop)
    else:
        fold_as(2, job, start, stop)


cdef int fold_chunks(Call* call, Job* job, Tensor* output, int64_t divisor) except -1 nogil:
    """Makes one pass, and leaves its results as the job's `x`."""
    cdef int words = job.method.words
    cdef int64_t chunk = CHUNK_RUN // words if job.sizes.inner == 1 else CHUNK_ROWS
    job.chunks = (job.sizes.length - 1) // chunk + 1
    job.strips = (job.sizes.inner * words - 1) // STRIP + 1
    job.target, job.divisor = <float*>output.data, divisor
    if job.chunks > 1:
        job.target, job.divisor = <float*>scratch(call, output.size * job.chunks, 4 * words), 1
    cdef double item_words = min(job.sizes.length, chunk) * job.sizes.inner * words // job.strips
    # Priced at the cache's speed, since two threads of one core slow each other down here.
    parallel_for(
        call, fold_items, job, job.sizes.outer * job.chunks * job.strips,
        2 + item_words * (0.3 if job.method.term == GROWTH else 0.03),
    )
    job.x, job.sizes.length = job.target, job.chunks
    return 0


cdef bint measure(Job* job, const Tensor* x, const Tensor* y, int named) noexcept nogil:
    """False unless the named axes adjoin, and `y` has all or none of each group of axes."""
    cdef Axes own = Axes(1, 1, 1)
    cdef int axis, missing = x.rank - y.rank, words = job.method.words
    cdef int64_t size, own_size
    job.sizes = own
    for axis in range(x.rank):
        size, own_size = x.shape[axis], y.shape[axis - missing] if axis >= missing else 1
        if own_size not in (1, size):
            return False
        if named >> axis & 1:
            if size > 1 and job.sizes.inner > 1:
                return False
            job.sizes.length, own.length = job.sizes.length * size, own.length * own_size
        elif named & ((1 << axis) - 1):
            job.sizes.inner, own.inner = job.sizes.inner * size, own.inner * own_size
        else:
            job.sizes.outer, own.outer = job.sizes.outer * size, own.outer * own_size
    job.y_steps.outer = words * own.length * own.inner if own.outer > 1 else 0
    job.y_steps.length = words * own.inner if own.length > 1 else 0
    job.y_steps.inner = words if own.inner > 1 else 0
    return (
        own.outer in (1, job.sizes.outer)
        and own.length in (1, job.sizes.length)
        and own.inner in (1, job.sizes.inner)
    )


@cython.final
cdef class ReducePairs(Kernel):
    """Takes `x`, the axes to reduce, and `y`, which broadcasts to `x`."""

    cdef int term
    cdef Fold fold
    cdef bint is_mean, keep_dims

    def __init__(self, int term, *, bint is_mean, bint is_max, bint keep_dims):
        if is_max and term != DISTANCE:
            raise ValueError("only distances have a maximum")
        self.term, self.is_mean, self.keep_dims = term, is_mean, keep_dims
        self.fold = LARGEST if is_max else ADD

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* y = inputs[2]
        cdef int named = read_axis_set(inputs[1], x.rank)
        cdef int64_t shape[MAX_RANK]
        cdef float neutral[LANES]
        cdef Job job
        if x.dtype != FLOAT32 and (x.dtype != FLOAT64 or self.term == GROWTH):
            return DECLINED
        job.method = Method(self.term, self.fold, item_size(x.dtype) // 4)
        if named < 0 or not x.size or y.rank > x.rank or not measure(&job, x, y, named):
            return DECLINED
        allocate(call, outputs, x.dtype, reduced_shape(shape, x, named, self.keep_dims), shape)
        job.x, job.y = <const float*>x.data, <const float*>y.data
        cdef int64_t divisor = job.sizes.length if self.is_mean else 1
        fold_chunks(call, &job, outputs, divisor)
        # Partial sums count as their products with one, and maxima as their distances from zero.
        store(neutral, filled(self.fold == ADD, job.method.words))
        job.method.term = PRODUCT if self.fold == ADD else DISTANCE
        job.y, job.y_steps = neutral, Axes(0, 0, 0)
        while job.sizes.length > 1:
            fold_chunks(call, &job, outputs, divisor)
        return DONE
