"""Ops that walk along an axis in order: running sums, and sorting values into bins."""

from libc.math cimport INFINITY, M_LN2, exp, fabs, isnan, log1p
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport is_index_scalar, read_axis, set_integer
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, Call, Tensor, extent, integer_at,
)
from tensorlet._ext.threads cimport charge, parallel_for

from array import array

ctypedef fused number:
    float
    double
    int32_t
    int64_t

ctypedef fused boundary:
    float
    double
    int32_t
    int64_t

cdef enum:
    SCAN_COLUMNS = 256  # how many neighbouring running sums advance together
    SEARCHES = 8  # and how many searches

cdef enum Work:
    SUMS
    PRODUCTS
    LOG_SUMS  # of floats' exponentials
    BUCKETS
    PLACES

cdef struct Job:
    int work
    const Tensor* x  # for a scan, seen as (outer, length, inner)
    Tensor* outputs
    int64_t length  # for a search, of a row of boundaries
    int64_t inner  # for a search, how many values each such row serves
    bint reverse
    bint exclusive  # for a search, whether boundaries equal to the value go uncounted
    const char* boundaries


cdef inline bint is_number(const Tensor* tensor) noexcept nogil:
    return tensor.dtype in (FLOAT32, FLOAT64, INT32, INT64)


cdef inline double add_logarithms(double a, double b) noexcept nogil:
    if a == b:  # as infinities may be
        return a + M_LN2
    return (a if a > b else b) + log1p(exp(-fabs(a - b)))


cdef inline void accumulate_columns(
    number* target, const number* source, int64_t length, int64_t stride, int64_t width,
    bint exclusive, int work,
) noexcept nogil:
    cdef number totals[SCAN_COLUMNS]
    cdef number before, value
    cdef int64_t row, column
    for column in range(width):
        totals[column] = work == PRODUCTS
        if (number is float or number is double) and work == LOG_SUMS:
            totals[column] = <number>-INFINITY
    for row in range(length):
        for column in range(width):
            before = totals[column]
            value = source[row * stride + column]
            if (number is float or number is double) and work == LOG_SUMS:
                totals[column] = <number>add_logarithms(before, value)
            else:
                totals[column] = before * value if work == PRODUCTS else before + value
            target[row * stride + column] = before if exclusive else totals[column]


cdef inline void accumulate(
    const Job* job, int work, const number* x, int64_t start, int64_t stop
) noexcept nogil:
    cdef number* sums = <number*>job.outputs.data
    cdef int64_t stride = -job.inner if job.reverse else job.inner
    cdef int64_t first_row = job.length - 1 if job.reverse else 0, column, width, offset
    while start < stop:
        column = start % job.inner
        width = min(job.inner - column, stop - start, <int64_t>SCAN_COLUMNS)
        offset = (start - column) * job.length + first_row * job.inner + column
        if width == 1:  # as a constant, this keeps the total in a register
            accumulate_columns(
                sums + offset, x + offset, job.length, stride, 1, job.exclusive, work
            )
        else:
            accumulate_columns(
                sums + offset, x + offset, job.length, stride, width, job.exclusive, work
            )
        start += width


cdef inline void count_boundaries(
    const Job* job, const boundary* row, const number* x, int64_t start, int64_t stop,
    bint exclusive,
) noexcept nogil:
    """Bisects without branches, which would be mispredicted half the time."""
    cdef number values[SEARCHES]
    cdef int64_t below[SEARCHES]
    cdef int64_t count, half
    cdef int index
    cdef boundary middle
    cdef bint is_after
    while start < stop:
        for index in range(SEARCHES):
            values[index], below[index] = x[min(start + index, stop - 1)], 0
        count = job.length + 1
        while count > 1:
            half = count // 2
            for index in range(SEARCHES):
                middle = row[below[index] + half - 1]
                is_after = middle < values[index] if exclusive else not values[index] < middle
                below[index] += half & -<int64_t>is_after
            count -= half
        for index in range(min(<int64_t>SEARCHES, stop - start)):
            set_integer(job.outputs, start + index, below[index])
        start += SEARCHES


cdef void find_places(const Job* job, const number* x, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t end
    cdef const number* row
    while start < stop:
        row = <const number*>job.boundaries + start // job.inner * job.length
        end = min(stop, (start // job.inner + 1) * job.inner)
        if job.exclusive:
            count_boundaries(job, row, x, start, end, True)
        else:
            count_boundaries(job, row, x, start, end, False)
        start = end


cdef inline void do_work(
    const Job* job, const number* x, int64_t start, int64_t stop
) noexcept nogil:
    if job.work == BUCKETS:
        count_boundaries(job, <const float*>job.boundaries, x, start, stop, False)
    elif job.work == PLACES:
        find_places(job, x, start, stop)
    elif job.work == LOG_SUMS:
        accumulate(job, LOG_SUMS, x, start, stop)
    elif job.work == PRODUCTS:
        accumulate(job, PRODUCTS, x, start, stop)
    else:
        accumulate(job, SUMS, x, start, stop)


cdef void run_job(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    if job.x.dtype == FLOAT32:
        do_work(job, <const float*>job.x.data, start, stop)
    elif job.x.dtype == FLOAT64:
        do_work(job, <const double*>job.x.data, start, stop)
    elif job.x.dtype == INT32:
        do_work(job, <const int32_t*>job.x.data, start, stop)
    else:
        do_work(job, <const int64_t*>job.x.data, start, stop)


cdef class Scan(Kernel):
    """`combine` is the ufunc that it accumulates."""

    cdef int work
    cdef bint exclusive
    cdef bint reverse

    def __init__(self, combine, *, bint exclusive, bint reverse):
        self.work = {"add": SUMS, "multiply": PRODUCTS, "logaddexp": LOG_SUMS}[combine.__name__]
        self.exclusive = exclusive
        self.reverse = reverse

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int axis = read_axis(inputs[1], x.rank)
        if axis < 0 or not is_number(x):
            return DECLINED
        allocate(call, outputs, x.dtype, x.rank, x.shape)
        cdef Job job = Job(
            self.work, x, outputs, x.shape[axis], extent(x, axis + 1, x.rank), self.reverse,
            self.exclusive, NULL,
        )
        cdef double cost = 30 if self.work == LOG_SUMS else 0.5
        if x.size:
            parallel_for(call, run_job, &job, x.size // job.length, cost * job.length)
        return DONE


cdef class Bucketize(Kernel):
    """The boundaries must be sorted."""

    cdef bytes storage
    cdef const char* boundaries
    cdef int64_t count

    def __init__(self, boundaries):
        self.storage = array("f", boundaries).tobytes()
        self.boundaries = self.storage
        self.count = len(boundaries)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        if not is_number(x):
            return DECLINED
        allocate(call, outputs, INT32, x.rank, x.shape)
        cdef Job job = Job(BUCKETS, x, outputs, self.count, x.size, False, False, self.boundaries)
        parallel_for(call, run_job, &job, x.size, 4)
        return DONE


cdef bint has_nan(const Tensor* x) noexcept nogil:
    cdef int64_t index
    cdef bint found = False
    for index in range(x.size if x.dtype == FLOAT32 else 0):
        found |= isnan((<const float*>x.data)[index]) != 0
    for index in range(x.size if x.dtype == FLOAT64 else 0):
        found |= isnan((<const double*>x.data)[index]) != 0
    return found


cdef class Search(Kernel):
    """LowerBound and UpperBound. Among NaN, the answer would depend on how a row is bisected."""

    cdef int index_type
    cdef bint after_equals

    def __init__(self, int index_type, *, bint after_equals):
        self.index_type, self.after_equals = index_type, after_equals

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* rows = inputs[0]
        cdef const Tensor* x = inputs[1]
        if not (is_number(x) and x.rank == rows.rank == 2 and x.shape[0] == rows.shape[0]):
            return DECLINED
        if self.index_type not in (INT32, INT64) or rows.shape[1] > INT32_MAX or has_nan(rows):
            return DECLINED
        allocate(call, outputs, self.index_type, 2, x.shape)
        cdef Job job = Job(
            PLACES, x, outputs, rows.shape[1], x.shape[1], False, not self.after_equals, rows.data
        )
        parallel_for(call, run_job, &job, x.size, 5)
        return DONE


cdef bint tally(
    const number* values, int64_t size, const number* limits, int64_t* counts, int64_t bins
) noexcept nogil:
    """Values beyond the limits go in the outer bins. False if a value or the limits are invalid."""
    cdef number low = limits[0]
    cdef double width = (<double>limits[1] - <double>low) / bins, place
    cdef int64_t index
    if not low < limits[1]:
        return False
    memset(counts, 0, bins * sizeof(int64_t))
    for index in range(size):
        place = <number>((low if values[index] < low else values[index]) - low) / width
        if not place >= 0:
            return False
        counts[<int64_t>place if place < bins - 1 else bins - 1] += 1
    return True


cdef class Histogram(Kernel):
    cdef int count_type

    def __init__(self, int count_type):
        self.count_type = count_type

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const char* limits = inputs[1].data
        if not (is_number(x) and inputs[1].rank == 1 and inputs[1].size == 2):
            return DECLINED
        if not is_index_scalar(inputs[2]) or self.count_type not in (INT32, INT64):
            return DECLINED
        cdef int64_t bins = integer_at(inputs[2], 0), index
        if bins < 1:
            return DECLINED
        cdef int64_t* counts = <int64_t*>scratch(call, bins, sizeof(int64_t))
        cdef bint is_valid
        charge(call, 2 * x.size + bins)
        if x.dtype == FLOAT32:
            is_valid = tally(<float*>x.data, x.size, <float*>limits, counts, bins)
        elif x.dtype == FLOAT64:
            is_valid = tally(<double*>x.data, x.size, <double*>limits, counts, bins)
        elif x.dtype == INT32:
            is_valid = tally(<int32_t*>x.data, x.size, <int32_t*>limits, counts, bins)
        else:
            is_valid = tally(<int64_t*>x.data, x.size, <int64_t*>limits, counts, bins)
        if not is_valid:
            return DECLINED
        allocate(call, outputs, self.count_type, 1, &bins)
        for index in range(bins):
            set_integer(outputs, index, counts[index])
        return DONE
