"""Reductions over groups of rows: the segment ops, sparse products, and counts in rows."""

from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.sparse.grouping cimport (
    Groups, all_below, are_splits, entry_at, group_by, read_column,
)
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Call, Tensor, extent, integer_at, is_index,
    same_shape,
)
from tensorlet._ext.threads cimport charge, parallel_for

cpdef enum Reduction:
    SUM
    MEAN
    SQRT_N
    PRODUCT
    MAXIMUM
    MINIMUM

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef struct Job:
    Reduction reduction
    bint is_sorted  # the sorted ops give an empty segment 0, where the others give their identity
    double real_identity  # of an extreme, for floats
    int64_t integer_identity
    int64_t least, most  # of a dtype that is narrower than the data's; a mean's sum wraps around
    Groups segments
    const Tensor* data
    const int64_t* rows  # the row of `data` for each entry; NULL if that is the entry's number
    const char* weights  # a factor for each entry, or NULL
    int64_t width
    char* output


cdef inline bint is_float(const Tensor* tensor) noexcept nogil:
    return tensor.dtype == FLOAT32 or tensor.dtype == FLOAT64


cdef inline number empty_value(const Job* job, number* _) noexcept nogil:
    if job.is_sorted or job.reduction < MAXIMUM:
        return job.reduction == PRODUCT
    if number is float or number is double:
        return <number>job.real_identity
    else:
        return <number>job.integer_identity


cdef inline void combine(
    Reduction reduction, number* total, const number* row, number weight, int64_t width
) noexcept nogil:
    cdef int64_t i
    if reduction == PRODUCT:
        for i in range(width):
            total[i] *= row[i]
    elif reduction == MAXIMUM:
        for i in range(width):
            total[i] = row[i] if (row[i] > total[i]) | (row[i] != row[i]) else total[i]
    elif reduction == MINIMUM:
        for i in range(width):
            total[i] = row[i] if (row[i] < total[i]) | (row[i] != row[i]) else total[i]
    else:
        for i in range(width):
            total[i] += weight * row[i]


cdef inline void reduce_segment(
    const Job* job, int64_t segment, number* total, int64_t width
) noexcept nogil:
    cdef int64_t first = job.segments.starts[segment], place, entry, i
    cdef int64_t length = job.segments.starts[segment + 1] - first
    cdef number weight, divisor, empty = empty_value(job, total)
    cdef const number* row
    for i in range(width):
        total[i] = empty
    for place in range(length):
        entry = entry_at(&job.segments, first + place)
        row = <const number*>job.data.data + width * (job.rows[entry] if job.rows else entry)
        if place == 0 and job.is_sorted:
            for i in range(width):
                total[i] = row[i]
        else:
            weight = (<const number*>job.weights)[entry] if job.weights else 1
            combine(job.reduction, total, row, weight, width)
    if number is float or number is double:
        if length > 1 and job.reduction in (MEAN, SQRT_N):
            divisor = length if job.reduction == MEAN else sqrt(length)
            for i in range(width):
                total[i] /= divisor
    elif length > 1 and job.reduction == MEAN:
        for i in range(width if job.most else 0):
            total[i] = ((total[i] - job.least) & (job.most - job.least)) + job.least
        for i in range(width):
            total[i] = total[i] // length


cdef void reduce_as(const Job* job, number* output, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t segment
    cdef number total
    for segment in range(start, stop):
        if job.width == 1:  # with a constant width, the total stays in a register
            reduce_segment(job, segment, &total, 1)
            output[segment] = total
        else:
            reduce_segment(job, segment, output + segment * job.width, job.width)


cdef void reduce_segments(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    if job.data.dtype == FLOAT32:
        reduce_as(job, <float*>job.output, start, stop)
    elif job.data.dtype == FLOAT64:
        reduce_as(job, <double*>job.output, start, stop)
    elif job.data.dtype == INT32:
        reduce_as(job, <int32_t*>job.output, start, stop)
    else:
        reduce_as(job, <int64_t*>job.output, start, stop)


cdef int run_job(Call* call, Job* job, int leading_axes, Tensor* output) except -1 nogil:
    """Reduces the rows that the leading axes of the data enumerate."""
    cdef int64_t shape[MAX_RANK]
    cdef int64_t count = job.segments.count
    cdef int axis
    shape[0] = count
    for axis in range(leading_axes, job.data.rank):
        shape[axis - leading_axes + 1] = job.data.shape[axis]
    allocate(call, output, job.data.dtype, job.data.rank - leading_axes + 1, shape)
    job.width = extent(job.data, leading_axes, job.data.rank)
    job.output = output.data
    cdef double rows_each = 1 + <double>job.segments.starts[count] / max(count, 1)
    parallel_for(call, reduce_segments, job, count, rows_each * (3 + 0.2 * job.width))
    return DONE


cdef bint add_each(
    const Tensor* ids, const number* data, number* totals, int64_t count
) noexcept nogil:
    cdef Tensor source = ids[0]  # a local, which the stores below cannot alias
    cdef int64_t entry, segment
    memset(totals, 0, count * sizeof(number))
    for entry in range(source.size):
        segment = integer_at(&source, entry)
        if segment >= count:
            return False
        if segment >= 0:
            totals[segment] += data[entry]
    return True


cdef int sum_scalars(
    Call* call, const Tensor* data, const Tensor* ids, int64_t count, Tensor* output
) except -1 nogil:
    """Adding them where they belong takes less time than grouping them would."""
    cdef bint is_valid
    allocate(call, output, data.dtype, 1, &count)
    charge(call, data.size + 0.2 * count)
    if data.dtype == FLOAT32:
        is_valid = add_each(ids, <const float*>data.data, <float*>output.data, count)
    elif data.dtype == FLOAT64:
        is_valid = add_each(ids, <const double*>data.data, <double*>output.data, count)
    elif data.dtype == INT32:
        is_valid = add_each(ids, <const int32_t*>data.data, <int32_t*>output.data, count)
    else:
        is_valid = add_each(ids, <const int64_t*>data.data, <int64_t*>output.data, count)
    return DONE if is_valid else DECLINED


cdef class ReduceSegments(Kernel):
    """Takes data, the indices of its rows if it has any, ids, and a count if it has one."""

    cdef Reduction reduction
    cdef bint is_sorted, has_indices, has_count
    cdef double real_identity
    cdef int64_t integer_identity, least, most

    def __init__(
        self, Reduction reduction, identity, *, bint is_sorted, bint has_indices, bint has_count,
        narrow_range=(0, 0),
    ):
        self.least, self.most = narrow_range
        self.real_identity = identity
        self.integer_identity = identity if isinstance(identity, int) else 0
        self.reduction = reduction
        self.is_sorted = is_sorted
        self.has_indices = has_indices
        self.has_count = has_count

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* data = inputs[0]
        cdef const Tensor* ids = inputs[1 + self.has_indices]
        cdef const Tensor* rows = inputs[self.has_indices]
        cdef Job job
        cdef int64_t segment, count = 0
        cdef int axis
        if not is_float(data) and (not is_index(data) or self.reduction == SQRT_N):
            return DECLINED
        if not is_index(ids) or not 1 <= ids.rank <= min(data.rank, rows.rank):
            return DECLINED
        if self.is_sorted and ids.rank != 1:
            return DECLINED
        for axis in range(ids.rank):
            if ids.shape[axis] != rows.shape[axis]:
                return DECLINED

        job.reduction, job.is_sorted, job.data = self.reduction, self.is_sorted, data
        job.rows, job.weights = NULL, NULL
        job.real_identity, job.integer_identity = self.real_identity, self.integer_identity
        job.least, job.most = self.least, self.most
        if self.has_indices:
            if not is_index(rows) or rows.rank != 1:
                return DECLINED
            job.rows = read_column(call, rows, rows.size, 1, 0)
            if not all_below(job.rows, rows.size, data.shape[0]):
                return DECLINED
        if self.has_count:
            if not is_index(inputs[2 + self.has_indices]) or inputs[2 + self.has_indices].rank:
                return DECLINED
            count = integer_at(inputs[2 + self.has_indices], 0)
        elif ids.size:
            count = integer_at(ids, ids.size - 1) + 1
        if self.reduction == SUM and not self.is_sorted and data.rank == ids.rank and count > 0:
            return sum_scalars(call, data, ids, count, outputs)
        if not group_by(call, &job.segments, count, ids, 1, 0):
            return DECLINED
        if self.is_sorted and job.segments.entries != NULL:
            return DECLINED
        for segment in range(count if self.most and self.reduction == MEAN else 0):
            if job.segments.starts[segment + 1] - job.segments.starts[segment] > self.most:
                return DECLINED  # the divisor wraps around too
        return run_job(call, &job, ids.rank, outputs)


cdef class SparseMatMul(Kernel):
    """Each row of the product is a weighted sum of rows of the dense operand."""

    cdef bint transpose

    def __init__(self, bint transpose):
        self.transpose = transpose

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* indices = inputs[0]
        cdef const Tensor* values = inputs[1]
        cdef const Tensor* shape = inputs[2]
        cdef const Tensor* dense = inputs[3]
        cdef int outer = self.transpose, inner = 1 - outer
        cdef Job job
        if not is_float(dense) or dense.rank != 2 or values.rank != 1 or not is_index(indices):
            return DECLINED
        if indices.rank != 2 or indices.shape[0] != values.size or indices.shape[1] != 2:
            return DECLINED
        if shape.rank != 1 or shape.size != 2 or integer_at(shape, inner) != dense.shape[0]:
            return DECLINED
        job.reduction, job.is_sorted, job.data, job.weights = SUM, False, dense, values.data
        job.rows = read_column(call, indices, values.size, 2, inner)
        if not group_by(call, &job.segments, integer_at(shape, outer), indices, 2, outer):
            return DECLINED
        if job.segments.starts[job.segments.count] != values.size:
            return DECLINED
        if not all_below(job.rows, values.size, dense.shape[0]):
            return DECLINED
        return run_job(call, &job, 1, outputs)


cdef class GatheredGradient(Kernel):
    """Shares each segment's gradient among its rows, divided by a power of the segment's length."""

    cdef double power

    def __init__(self, double power):
        self.power = power

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* gradient = inputs[0]
        cdef const Tensor* indices = inputs[1]
        cdef const Tensor* ids = inputs[2]
        cdef Job job
        if not (is_float(gradient) and gradient.size and gradient.rank and is_index(indices)):
            return DECLINED
        if indices.rank != 1 or inputs[3].rank or not (is_index(ids) and same_shape(ids, indices)):
            return DECLINED
        job.reduction, job.is_sorted, job.data = SUM, False, gradient
        job.rows = read_column(call, ids, ids.size, 1, 0)
        if not all_below(job.rows, ids.size, gradient.shape[0]):
            return DECLINED
        if not group_by(call, &job.segments, integer_at(inputs[3], 0), indices, 1, 0):
            return DECLINED
        if job.segments.starts[job.segments.count] != ids.size:
            return DECLINED
        job.weights = self.shares(call, &job, ids.size) if self.power else NULL
        return run_job(call, &job, 1, outputs)

    cdef const char* shares(self, Call* call, const Job* job, int64_t count) except NULL nogil:
        cdef int64_t* lengths = <int64_t*>scratch(call, job.data.shape[0], sizeof(int64_t))
        cdef char* shares = <char*>scratch(call, count, sizeof(double))
        cdef int64_t entry
        cdef double share
        memset(lengths, 0, job.data.shape[0] * sizeof(int64_t))
        for entry in range(count):
            lengths[job.rows[entry]] += 1
        for entry in range(count):
            share = pow(lengths[job.rows[entry]], -self.power)
            if job.data.dtype == FLOAT32:
                (<float*>shares)[entry] = share
            else:
                (<double*>shares)[entry] = share
        return shares


cdef int count_rows(
    Tensor* output, const int64_t* splits, int64_t rows, const Tensor* values,
    const number* weights, bint binary,
) noexcept nogil:
    cdef int64_t row, entry, value, bins = output.shape[output.rank - 1]
    cdef number* counts
    memset(output.data, 0, output.size * sizeof(number))
    for row in range(rows):
        counts = <number*>output.data + row * bins
        for entry in range(splits[row], splits[row + 1]):
            value = integer_at(values, entry)
            if value < 0:
                return DECLINED
            if value < bins:
                counts[value] = 1 if binary else counts[value] + (weights[entry] if weights else 1)
    return DONE


cdef class Bincount(Kernel):
    """Counts the values in each row of a ragged tensor or a matrix, or all those of a vector."""

    cdef bint is_ragged, binary
    cdef int most_axes

    def __init__(self, *, bint is_ragged, bint binary, int most_axes):
        self.is_ragged, self.binary, self.most_axes = is_ragged, binary, most_axes

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* values = inputs[self.is_ragged]
        cdef const Tensor* size = inputs[self.is_ragged + 1]
        cdef const Tensor* weights = inputs[self.is_ragged + 2]
        if not (is_index(values) and is_index(size)) or size.rank != 0 or integer_at(size, 0) < 0:
            return DECLINED
        if not 1 <= values.rank <= self.most_axes:
            return DECLINED
        if weights.size and not same_shape(weights, values):
            return DECLINED
        cdef int64_t* splits
        cdef int64_t row, rows = extent(values, 0, values.rank - 1)
        if self.is_ragged:
            rows = inputs[0].size - 1
            splits = read_column(call, inputs[0], rows + 1, 1, 0)
            if inputs[0].rank != 1 or not are_splits(splits, rows + 1, values.size):
                return DECLINED
        else:
            splits = <int64_t*>scratch(call, rows + 1, sizeof(int64_t))
            for row in range(rows + 1):
                splits[row] = row * values.shape[values.rank - 1]
        cdef int64_t shape[2]
        cdef int rank = 2 if self.is_ragged else values.rank
        shape[0], shape[rank - 1] = rows, integer_at(size, 0)
        allocate(call, outputs, weights.dtype, rank, shape)
        charge(call, 2 * values.size + 0.2 * outputs.size)
        cdef const char* data = weights.data if weights.size else NULL
        if weights.dtype == FLOAT32:
            return count_rows[float](outputs, splits, rows, values, <float*>data, self.binary)
        if weights.dtype == FLOAT64:
            return count_rows[double](outputs, splits, rows, values, <double*>data, self.binary)
        if weights.dtype == INT32:
            return count_rows[int32_t](outputs, splits, rows, values, <int32_t*>data, self.binary)
        if weights.dtype == INT64:
            return count_rows[int64_t](outputs, splits, rows, values, <int64_t*>data, self.binary)
        return DECLINED
