"""ArgMax and ArgMin, in loops that the compiler turns into vectors."""

cimport cython
from libc.float cimport DBL_MAX, FLT_MAX
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t, int64_t
from libc.string cimport memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport read_axis, set_integer, splice_shape
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Call, Tensor, extent, integer_at, item_size,
)
from tensorlet._ext.threads cimport WORTH_SHARING, even_parts, parallel_for, part_start

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef enum:
    GROUP = 32  # elements of a run that are compared side by side
    CHUNK = 1024  # of a run; only the best chunk is read again, to find the position
    STRIP = 256  # columns
    BAND = 128  # rows, at most

cdef enum:  # the bits of a goal
    SMALLEST = 1
    NAN_WINS = 2

cdef struct Job:
    # Takes (outer, length, inner) to (outer, bands, inner).
    int goal
    int dtype
    const char* source
    int64_t length
    int64_t inner
    int64_t bands
    Tensor* positions
    char* bests  # the values at those positions, or NULL


cdef inline number first_best(int goal, const number* _) noexcept nogil:
    """TensorFlow starts from the most extreme finite number, at position 0."""
    if number is float:
        return FLT_MAX if goal & SMALLEST else -FLT_MAX
    elif number is double:
        return DBL_MAX if goal & SMALLEST else -DBL_MAX
    elif number is int32_t:
        return INT32_MAX if goal & SMALLEST else INT32_MIN
    else:
        return INT64_MAX if goal & SMALLEST else INT64_MIN


cdef inline bint is_nan(number value) noexcept nogil:
    if number is float or number is double:
        return value != value
    else:
        return False


cdef inline bint beats(int goal, number value, number best) noexcept nogil:
    if goal & NAN_WINS:
        return (not (value >= best if goal & SMALLEST else value <= best)) & (not is_nan(best))
    return value < best if goal & SMALLEST else value > best


cdef inline void keep_best(int goal, number* bests, const number* values, int count) noexcept nogil:
    cdef int index
    for index in range(count):
        bests[index] = values[index] if beats(goal, values[index], bests[index]) else bests[index]


cdef inline number best_of(int goal, const number* run, int64_t start, int64_t stop) noexcept nogil:
    """The last group ends at `stop`, even if it then starts before `start`."""
    cdef number bests[GROUP]
    cdef int index
    for index in range(GROUP):
        bests[index] = first_best(goal, run)
    while start < stop:
        keep_best(goal, &bests[0], run + min(start, stop - GROUP), GROUP)
        start += GROUP
    keep_best(goal, &bests[0], &bests[16], 16)
    keep_best(goal, &bests[0], &bests[8], 8)
    keep_best(goal, &bests[0], &bests[4], 4)
    keep_best(goal, &bests[0], &bests[2], 2)
    return bests[1] if beats(goal, bests[1], bests[0]) else bests[0]


cdef inline int first_place(number wanted, const number* values, int count) noexcept nogil:
    cdef int index, place, first = count
    cdef bint matches
    for index in range(count):
        matches = (values[index] == wanted) | (is_nan(values[index]) & is_nan(wanted))
        place = index if matches else count
        first = min(first, place)
    return first


cdef inline int64_t search_run(int goal, const number* run, int64_t length) noexcept nogil:
    cdef number best = first_best(goal, run), found
    cdef int64_t start = 0, position = -1
    cdef bint is_better
    if length < GROUP:
        position = 0
        for start in range(length):
            is_better = beats(goal, run[start], best)
            position += (start - position) * is_better
            best = run[start] if is_better else best
        return position
    while start < length:
        found = best_of(goal, run, start, min(start + CHUNK, length))
        if beats(goal, found, best):
            best, position = found, start
        start += CHUNK
    if position < 0:
        return 0
    return position + first_place(best, run + position, min(<int64_t>CHUNK, length - position))


cdef inline int64_t strip_count(const Job* job) noexcept nogil:
    return (job.inner - 1) // STRIP + 1


cdef inline void search_strip(
    int goal, const Job* job, const number* x, int64_t item
) noexcept nogil:
    cdef int64_t line = item // strip_count(job), left = item % strip_count(job) * STRIP
    cdef int64_t block = line // job.bands, band = line % job.bands
    cdef int64_t top = part_start(job.length, band, job.bands), first = line * job.inner + left
    cdef int64_t width = min(<int64_t>STRIP, job.inner - left)
    cdef const number* values = x + (block * job.length + top) * job.inner + left
    cdef number bests[STRIP]
    cdef int32_t positions[STRIP]
    cdef int32_t row
    cdef int64_t column
    cdef bint is_better
    for column in range(width):
        bests[column], positions[column] = first_best(goal, values), 0
    for row in range(top, part_start(job.length, band + 1, job.bands)):
        for column in range(width):
            is_better = beats(goal, values[column], bests[column])
            positions[column] = row if is_better else positions[column]
            bests[column] = values[column] if is_better else bests[column]
        values += job.inner
    for column in range(width):
        set_integer(job.positions, first + column, positions[column])
    if job.bests:
        memcpy(<number*>job.bests + first, bests, width * sizeof(number))


cdef inline void search_for(
    int goal, const Job* job, const number* x, int64_t start, int64_t stop
) noexcept nogil:
    """An item is a run, or one strip of one band."""
    cdef int64_t item
    for item in range(start, stop):
        if job.inner == 1:
            set_integer(job.positions, item, search_run(goal, x + item * job.length, job.length))
        else:
            search_strip(goal, job, x, item)


cdef void search_as(const Job* job, const number* x, int64_t start, int64_t stop) noexcept nogil:
    if (number is float or number is double) and job.goal & NAN_WINS:
        if job.goal & SMALLEST:
            search_for(SMALLEST | NAN_WINS, job, x, start, stop)
        else:
            search_for(NAN_WINS, job, x, start, stop)
    elif job.goal & SMALLEST:
        search_for(SMALLEST, job, x, start, stop)
    else:
        search_for(0, job, x, start, stop)


cdef void search(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    if job.dtype == FLOAT32:
        search_as(job, <const float*>job.source, start, stop)
    elif job.dtype == FLOAT64:
        search_as(job, <const double*>job.source, start, stop)
    elif job.dtype == INT32:
        search_as(job, <const int32_t*>job.source, start, stop)
    else:
        search_as(job, <const int64_t*>job.source, start, stop)


cdef inline double block_cost(const Job* job) noexcept nogil:
    return 0.04 * item_size(job.dtype) * job.length * job.inner


cdef void search_blocks(Call* call, Job* job, int64_t outer) noexcept nogil:
    cdef int64_t pieces = job.bands * strip_count(job)
    parallel_for(call, search, job, outer * pieces, 15 + block_cost(job) / pieces)


cdef int search_in_bands(Call* call, Job* job, int64_t outer) except -1 nogil:
    """Shares rows among threads, as the step that wrote them did, then picks among the bands."""
    cdef int64_t bands = even_parts(job.length, BAND, call.threads), inner = job.inner, index, line
    cdef Tensor* output = job.positions
    cdef Tensor rows = output[0]
    rows.data = <char*>scratch(call, bands * output.size, item_size(rows.dtype))
    job.bests = <char*>scratch(call, bands * output.size, item_size(job.dtype))
    job.bands, job.positions = bands, &rows
    search_blocks(call, job, outer)
    job[0] = Job(job.goal, job.dtype, job.bests, bands, inner, 1, output, NULL)
    search_blocks(call, job, outer)
    for index in range(output.size):
        line = index // inner * bands + integer_at(output, index)
        set_integer(output, index, integer_at(&rows, line * inner + index % inner))
    return 0


@cython.final
cdef class ArgExtreme(Kernel):
    """Finds the first of equals. NaN is passed over, unless it wins as it does in NumPy."""

    cdef int index_type, goal

    def __init__(self, int index_type, *, bint smallest, bint nan_wins=False):
        self.index_type, self.goal = index_type, smallest * SMALLEST + nan_wins * NAN_WINS

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int axis = read_axis(inputs[1], x.rank)
        cdef int64_t shape[MAX_RANK]
        if x.dtype not in (FLOAT32, FLOAT64, INT32, INT64) or self.index_type not in (INT32, INT64):
            return DECLINED
        if axis < 0 or not x.size or x.shape[axis] > INT32_MAX:
            return DECLINED
        splice_shape(shape, x, axis, axis + 1, 0, NULL)
        allocate(call, outputs, self.index_type, x.rank - 1, shape)
        cdef int64_t outer = extent(x, 0, axis), inner = extent(x, axis + 1, x.rank)
        cdef Job job = Job(self.goal, x.dtype, x.data, x.shape[axis], inner, 1, outputs, NULL)
        cdef bint is_tall = inner > 1 and job.length > BAND
        if is_tall and outer < call.threads and block_cost(&job) > WORTH_SHARING:
            search_in_bands(call, &job, outer)
        else:
            search_blocks(call, &job, outer)
        return DONE
