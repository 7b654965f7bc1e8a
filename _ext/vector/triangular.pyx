"""Triangular factors, and substitution in systems that are too small to repay matrix products."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport set_integer
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, Call, Tensor, extent, integer_at, item_size,
)
from tensorlet._ext.threads cimport charge, parallel_for
from tensorlet._ext.vector.lanes cimport LINE

ctypedef fused real:
    float
    double

cdef enum:
    MOST_WORK = 1 << 25  # multiplications in one system, twice over
    MOST_ELIMINATION = 1 << 18  # the same, three times over, beyond which LAPACK is quicker
    STRIP_BYTES = 256  # of a row, which stay in registers

cdef struct Systems:
    const Tensor* matrices
    Tensor* solutions
    int64_t size
    int64_t columns
    bint goes_down
    bint is_transposed

cdef struct Squares:
    const Tensor* matrices
    const Tensor* rhs  # NULL for the identity
    Tensor* solutions
    int64_t size
    int64_t columns
    bint is_transposed
    bint has_failed
    double* memory  # for each worker, a matrix with its right-hand sides beside it


cdef inline void subtract_strip(
    real* strip, const real* others, int64_t pitch, const real* factors, int64_t step,
    int64_t count, int64_t width,
) noexcept nogil:
    cdef real totals[STRIP_BYTES]
    cdef int64_t other, column
    for column in range(width):
        totals[column] = strip[column]
    for other in range(count):
        for column in range(width):
            totals[column] -= factors[other * step] * others[other * pitch + column]
    for column in range(width):
        strip[column] = totals[column]


cdef void subtract_rows(
    real* row, const real* others, int64_t pitch, const real* factors, int64_t step, int64_t count,
    int64_t width,
) noexcept nogil:
    """Takes multiples of `count` other rows from a row."""
    cdef int64_t strip = STRIP_BYTES // sizeof(real)
    while width >= strip:
        subtract_strip(row, others, pitch, factors, step, count, strip)
        row, others, width = row + strip, others + strip, width - strip
    if width == 1:  # as a constant, this keeps the total in a register
        subtract_strip(row, others, pitch, factors, step, count, 1)
    elif width:
        subtract_strip(row, others, pitch, factors, step, count, width)


cdef void substitute(const Systems* job, const real* matrix, real* rows) noexcept nogil:
    cdef int64_t size = job.size, columns = job.columns, step, row, first, column
    cdef int64_t down = 1 if job.is_transposed else size, across = size if job.is_transposed else 1
    cdef real factor
    for step in range(size):
        row = step if job.goes_down else size - 1 - step
        first = 0 if job.goes_down else row + 1
        subtract_rows(
            rows + row * columns, rows + first * columns, columns,
            matrix + row * down + first * across, across, step, columns,
        )
        factor = matrix[row * size + row]
        for column in range(columns):
            rows[row * columns + column] /= factor


cdef void solve_systems(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Systems* job = <const Systems*>context
    cdef int64_t system, row_bytes = job.size * item_size(job.matrices.dtype)
    cdef char* matrix
    cdef char* rows
    for system in range(start, stop):
        matrix = job.matrices.data + system * job.size * row_bytes
        rows = job.solutions.data + system * job.columns * row_bytes
        if job.matrices.dtype == FLOAT32:
            substitute[float](job, <float*>matrix, <float*>rows)
        else:
            substitute[double](job, <double*>matrix, <double*>rows)


cdef bint are_systems(const Tensor* matrices, const Tensor* rhs) noexcept nogil:
    """Whether they are real and square, and each has right-hand sides of its own."""
    cdef int last = rhs.rank - 1
    if rhs.dtype not in (FLOAT32, FLOAT64) or matrices.rank != rhs.rank or last < 1 or not rhs.size:
        return False
    if memcmp(matrices.shape, rhs.shape, last * sizeof(int64_t)):
        return False
    return matrices.shape[last] == matrices.shape[last - 1]


cdef class Solve(Kernel):
    cdef bint lower, adjoint

    def __init__(self, bint lower, bint adjoint):
        self.lower, self.adjoint = lower, adjoint

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* matrices = inputs[0]
        cdef const Tensor* rhs = inputs[1]
        cdef int last = rhs.rank - 1
        if not are_systems(matrices, rhs):
            return DECLINED
        cdef int64_t size = rhs.shape[last - 1], columns = rhs.shape[last]
        cdef double work = <double>size * size * max(columns, 8)
        if work > MOST_WORK:
            return DECLINED
        allocate(call, outputs, rhs.dtype, rhs.rank, rhs.shape)
        memcpy(outputs.data, rhs.data, rhs.size * item_size(rhs.dtype))
        cdef Systems job = Systems(
            matrices, outputs, size, columns, self.lower != self.adjoint, self.adjoint
        )
        parallel_for(call, solve_systems, &job, extent(rhs, 0, last - 1), 0.1 * work)
        return DONE


cdef inline int64_t eliminate(
    real* matrix, int64_t size, int64_t width, int64_t step
) noexcept nogil:
    """One step of Gaussian elimination. Returns the row that it swapped in as the pivots'."""
    cdef int64_t row, column, best = step
    cdef real* pivots = matrix + step * width
    cdef real* target
    cdef real factor
    for row in range(step + 1, size):
        if fabs(matrix[row * width + step]) > fabs(matrix[best * width + step]):
            best = row
    for column in range(width if best != step else 0):
        factor = pivots[column]
        pivots[column] = matrix[best * width + column]
        matrix[best * width + column] = factor
    for row in range(step + 1, size):
        target = matrix + row * width
        factor = target[step] = target[step] / pivots[step]
        for column in range(step + 1, width):
            target[column] -= factor * pivots[column]
    return best


cdef bint factorize(real* matrix, int64_t size, Tensor* orders, int64_t first) noexcept nogil:
    """Says whether no pivot was zero."""
    cdef int64_t step, best, held
    for step in range(size):
        set_integer(orders, first + step, step)
    for step in range(size):
        best, held = eliminate(matrix, size, size, step), integer_at(orders, first + step)
        set_integer(orders, first + step, integer_at(orders, first + best))
        set_integer(orders, first + best, held)
        if matrix[step * size + step] == 0:
            return False
    return True


cdef class Lu(Kernel):
    cdef int index_type

    def __init__(self, int index_type):
        self.index_type = index_type

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        if x.dtype not in (FLOAT32, FLOAT64) or x.rank < 2 or self.index_type not in (INT32, INT64):
            return DECLINED
        cdef int64_t size = x.shape[x.rank - 1], item, first
        if not x.size or x.shape[x.rank - 2] != size or <double>size * size * size > 8 * MOST_WORK:
            return DECLINED
        allocate(call, outputs, x.dtype, x.rank, x.shape)
        allocate(call, &outputs[1], self.index_type, x.rank - 1, x.shape)
        charge(call, x.size * (2 + 0.05 * size))
        memcpy(outputs.data, x.data, x.size * item_size(x.dtype))
        for item in range(x.size // (size * size)):
            first = item * size
            if x.dtype == FLOAT32:
                if not factorize(<float*>outputs.data + first * size, size, &outputs[1], first):
                    return DECLINED
            elif not factorize(<double*>outputs.data + first * size, size, &outputs[1], first):
                return DECLINED
        return DONE


cdef bint solve_augmented(double* rows, int64_t size, int64_t width) noexcept nogil:
    """Solves for the columns after the square. Whether a matrix that is nearly singular is so
    depends on how it is rounded, so that is left to LAPACK."""
    cdef int64_t row, column
    cdef double largest = 0, pivot
    for row in range(size):
        for column in range(size):
            largest = max(largest, fabs(rows[row * width + column]))
    for row in range(size):
        eliminate(rows, size, width, row)
        if not fabs(rows[row * width + row]) > 1e-10 * largest:
            return False
    for row in reversed(range(size)):
        subtract_rows(
            rows + row * width + size, rows + (row + 1) * width + size, width,
            rows + row * width + row + 1, 1, size - 1 - row, width - size,
        )
        pivot = rows[row * width + row]
        for column in range(size, width):
            rows[row * width + column] /= pivot
    return True


cdef void solve_squares_as(
    Squares* job, real* solutions, int64_t start, int64_t stop, int worker
) noexcept nogil:
    cdef int64_t size = job.size, columns = job.columns, width = size + columns
    cdef int64_t down = 1 if job.is_transposed else size, across = size if job.is_transposed else 1
    cdef int64_t system, row, column, first
    cdef double* rows = job.memory + worker * (size * width + LINE)
    cdef const real* matrix
    for system in range(start, stop):
        matrix = <const real*>job.matrices.data + system * size * size
        for row in range(size):
            first = (system * size + row) * columns
            for column in range(size):
                rows[row * width + column] = matrix[row * down + column * across]
            for column in range(columns):
                rows[row * width + size + column] = (
                    (<const real*>job.rhs.data)[first + column] if job.rhs else row == column
                )
        if not solve_augmented(rows, size, width):
            job.has_failed = True
            return
        for row in range(size):
            first = (system * size + row) * columns
            for column in range(columns):
                solutions[first + column] = rows[row * width + size + column]


cdef void solve_squares(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Squares* job = <Squares*>context
    if job.solutions.dtype == FLOAT32:
        solve_squares_as(job, <float*>job.solutions.data, start, stop, worker)
    else:
        solve_squares_as(job, <double*>job.solutions.data, start, stop, worker)


cdef class SolveSquare(Kernel):
    """Without right-hand sides, it inverts. It works in doubles, as NumPy does."""

    cdef bint has_rhs, adjoint

    def __init__(self, *, bint has_rhs, bint adjoint):
        self.has_rhs, self.adjoint = has_rhs, adjoint

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* rhs = inputs[self.has_rhs]
        if not are_systems(inputs[0], rhs):
            return DECLINED
        cdef int64_t size = rhs.shape[rhs.rank - 2], columns = rhs.shape[rhs.rank - 1]
        cdef double work = <double>size * size * (size + 3 * columns)
        if work > MOST_ELIMINATION:
            return DECLINED
        allocate(call, outputs, rhs.dtype, rhs.rank, rhs.shape)
        cdef Squares job = Squares(
            inputs[0], rhs, outputs, size, columns, self.adjoint, False, NULL
        )
        if not self.has_rhs:
            job.rhs = NULL
        job.memory = <double*>scratch(call, call.threads, 8 * (size * (size + columns) + LINE))
        parallel_for(call, solve_squares, &job, rhs.size // (size * columns), 200 + 0.3 * work)
        return DECLINED if job.has_failed else DONE
