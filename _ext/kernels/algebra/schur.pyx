"""Schur forms by QR iteration.

Any convergent shifts give a Schur form, but the order of its diagonal and the signs of its basis
depend on every sweep. So the shifts, signs and thresholds here are those of Eigen, which
TensorFlow uses. The phase of a real matrix's complex eigenvector even depends on rounding, so
reflections also round as they do there: in the matrix's precision, and in the same order.
"""

from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport copysign, fabs, hypot, sqrt

cdef extern from "<complex.h>" nogil:
    double complex csqrt(double complex)

ctypedef fused real:
    float
    double

ctypedef fused planar:
    float complex
    double complex

ctypedef fused scalar:
    float
    double
    float complex
    double complex

cdef enum:
    REAL_SWEEPS_PER_ROW = 40
    COMPLEX_SWEEPS_PER_ROW = 30
    REGISTER_BYTES = 32  # TensorFlow is built for AVX

cdef struct Precision:
    double epsilon
    double smallest

# Throughout, `a` is a matrix of `n` rows, and `basis` is NULL or has a vector in each row.


cdef inline scalar conjugate(scalar x) noexcept nogil:
    if scalar is float or scalar is double:
        return x
    else:
        return x.conjugate()


cdef inline double taxicab(double complex x) noexcept nogil:
    return fabs(x.real) + fabs(x.imag)


cdef inline void reflect_rows(
    scalar* rows, Py_ssize_t n, Py_ssize_t length,
    const scalar* normal, Py_ssize_t count, scalar weight,
) noexcept nogil:
    """Multiplies by I - weight * normal * normal^H. The normal's first element stands for 1."""
    cdef Py_ssize_t column, row
    cdef scalar along
    for column in range(length):
        along = 0
        for row in range(1, count):
            along = along + conjugate(normal[row]) * rows[row * n + column]
        along = along + rows[column]
        rows[column] = rows[column] - weight * along
        for row in range(1, count):
            rows[row * n + column] = rows[row * n + column] - weight * normal[row] * along


cdef inline scalar dot_in_lanes(
    const scalar* x, const scalar* y, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """`count` is a multiple of `width`, which is a power of two."""
    cdef scalar[REGISTER_BYTES] sums
    cdef Py_ssize_t lane, step
    if count == 0:
        return 0
    for lane in range(width):
        sums[lane] = 0
    for step in range(count // width):
        for lane in range(width):
            sums[lane] = sums[lane] + x[step * width + lane] * y[step * width + lane]
    while width > 1:
        width //= 2
        for lane in range(width):
            sums[lane] = sums[lane] + sums[lane + width]
    return sums[0]


cdef inline void reflect_columns(
    scalar* columns, Py_ssize_t n, Py_ssize_t rows,
    const scalar* normal, Py_ssize_t count, scalar weight,
) noexcept nogil:
    """The same, from the right."""
    cdef Py_ssize_t row, column, done, width = REGISTER_BYTES // sizeof(scalar)
    cdef scalar along
    for row in range(rows):
        done = 1 + (count - 1) // width * width
        along = dot_in_lanes(columns + 1, normal + 1, done - 1, width)
        if row == rows - 1 and rows % 2 and count - done >= width // 2:  # Rows go in pairs.
            along = along + dot_in_lanes(columns + done, normal + done, width // 2, width // 2)
            done += width // 2
        for column in range(done, count):
            along = along + columns[column] * normal[column]
        along = weight * (along + columns[0])
        columns[0] = columns[0] - along
        for column in range(1, count):
            columns[column] = columns[column] - along * conjugate(normal[column])
        columns += n


cdef inline scalar reflect(
    scalar* a, scalar* basis, Py_ssize_t n, Py_ssize_t first, Py_ssize_t rows,
    scalar* vector, Py_ssize_t count, Precision precision,
) noexcept nogil:
    """Changes the axes from `first` on so that `vector` lies along one, and returns its length.

    `a` is left alone before column `first` and from row `rows` on. `vector` is overwritten.
    """
    cdef double complex head = vector[0]
    cdef scalar rest = <scalar>(head.imag * head.imag)
    cdef Py_ssize_t index
    for index in range(1, count):
        rest = rest + vector[index] * conjugate(vector[index])
    if abs(rest) <= precision.smallest:
        return <scalar>head.real
    rest = rest + <scalar>(head.real * head.real)
    cdef scalar length = <scalar>(sqrt(abs(rest)) * (1 if head.real < 0 else -1))
    cdef scalar weight = (length - vector[0]) / length
    for index in range(1, count):
        vector[index] = vector[index] / (vector[0] - length)
    reflect_rows(a + first * n + first, n, n - first, vector, count, conjugate(weight))
    reflect_columns(a + first, n, rows, vector, count, weight)
    if basis != NULL:
        for index in range(1, count):
            vector[index] = conjugate(vector[index])
        reflect_rows(basis + first * n, n, n, vector, count, weight)
    return length


cdef inline void clear_column(
    scalar* a, scalar* basis, Py_ssize_t n, Py_ssize_t column, Py_ssize_t rows,
    scalar* scratch, Py_ssize_t count, Precision precision,
) noexcept nogil:
    """Reflects the `count` elements below the diagonal into the first of them."""
    cdef scalar* below = a + (column + 1) * n + column
    cdef Py_ssize_t index
    for index in range(count):
        scratch[index], below[index * n] = below[index * n], 0
    below[0] = reflect(a, basis, n, column + 1, rows, scratch, count, precision)


cdef inline void rotate_lines(
    scalar* x, scalar* y, Py_ssize_t step, Py_ssize_t length, scalar cosine, scalar sine
) noexcept nogil:
    cdef Py_ssize_t index, at
    for index in range(length):
        at = index * step
        x[at], y[at] = cosine * x[at] + sine * y[at], cosine * y[at] - conjugate(sine) * x[at]


cdef void rotate(
    scalar* a, scalar* basis, Py_ssize_t n, Py_ssize_t first, Py_ssize_t rows, scalar x, scalar y
) noexcept nogil:
    """Turns axis `first` and the next, so that the vector (x, y) lies along the former."""
    cdef double size = abs(x), length = hypot(size, abs(y))
    if length == 0:
        return
    if (<double complex>x).real < 0:
        length = -length
    cdef scalar cosine = <scalar>(size / length), sine = y / <scalar>length
    if size != 0:
        sine = sine * conjugate(x / <scalar>size)
    cdef Py_ssize_t column = max(first - 1, 0)
    cdef scalar* row = a + first * n + column
    rotate_lines(row, row + n, 1, n - column, cosine, conjugate(sine))
    rotate_lines(a + first, a + first + 1, n, rows, cosine, sine)
    if basis != NULL:
        rotate_lines(basis + first * n, basis + (first + 1) * n, 1, n, cosine, sine)


cdef Py_ssize_t block_start(
    scalar* a, Py_ssize_t n, Py_ssize_t row, double epsilon, double floor
) noexcept nogil:
    """The nearest row up from this one whose subdiagonal is negligible, which becomes zero."""
    cdef scalar* block
    while row > 0:
        block = a + (row - 1) * (n + 1)
        if taxicab(block[n]) <= max(epsilon * (taxicab(block[0]) + taxicab(block[n + 1])), floor):
            block[n] = 0
            break
        row -= 1
    return row


cdef double complex wilkinson_shift(planar* block, Py_ssize_t n) noexcept nogil:
    """The eigenvalue of a 2 x 2 block that is nearer to its last element."""
    cdef double scale = abs(block[n + 1]) + abs(block[n]) + abs(block[1]) + abs(block[0])
    cdef double complex first = block[0] / scale, last = block[n + 1] / scale
    cdef double complex coupling = (block[1] / scale) * (block[n] / scale)
    cdef double complex gap = csqrt((first - last) * (first - last) + 4 * coupling)
    cdef double complex plus = (first + last + gap) / 2, minus = (first + last - gap) / 2
    # The smaller root has lost digits, which the determinant restores.
    if taxicab(plus) > taxicab(minus):
        minus = (first * last - coupling) / plus
    elif minus != 0:
        plus = (first * last - coupling) / minus
    return scale * (plus if taxicab(plus - last) < taxicab(minus - last) else minus)


cdef bint iterate_complex(
    planar* a, planar* basis, Py_ssize_t n, Precision precision
) noexcept nogil:
    cdef Py_ssize_t last, first, row, sweeps, allowed = COMPLEX_SWEEPS_PER_ROW * n
    cdef planar* here
    cdef planar shift
    for last in range(n - 1, 0, -1):
        for sweeps in range(1, allowed + 2):
            first = block_start(a, n, last, precision.epsilon, 0)
            if first == last:
                break
            here = a + (last - 1) * (n + 1)
            if sweeps in (10, 20) and last > 1:  # An arbitrary shift breaks a cycle.
                shift = <planar>(fabs(here[n].real) + fabs((here - 1)[0].real))
            else:
                shift = <planar>wilkinson_shift(here, n)
            here = a + first * n + first
            rotate(a, basis, n, first, min(first + 2, last) + 1, here[0] - shift, here[n])
            for row in range(first + 1, last):
                here = a + row * n + row - 1
                rotate(a, basis, n, row, min(row + 2, last) + 1, here[0], here[n])
                here[n] = 0
        else:
            return False
        allowed -= sweeps - 1
    return True


cdef void sweep_twice(
    real* a, real* basis, Py_ssize_t n, Py_ssize_t first, Py_ssize_t last,
    real x, real y, real coupling, real* bulge, Precision precision,
) noexcept nogil:
    """Francis's step, whose two shifts are the roots of (x - s) * (y - s) = coupling."""
    cdef real* here
    cdef real* above
    cdef Py_ssize_t start = first, column, rows
    for start in range(last - 2, first - 1, -1):  # It may start below two small subdiagonals.
        here = a + start * n + start
        bulge[0] = ((x - here[0]) * (y - here[0]) - coupling) / here[n] + here[1]
        bulge[1] = here[n + 1] - here[0] - (x - here[0]) - (y - here[0])
        bulge[2] = here[2 * n + 1]
        if start == first:
            break
        above = here - n - 1
        if fabs(above[n]) * (fabs(bulge[1]) + fabs(bulge[2])) < (
            precision.epsilon * bulge[0] * (fabs(above[0]) + fabs(here[0]) + fabs(here[n + 1]))
        ):
            above[n] = -above[n]
            break
    reflect(a, basis, n, start, min(start + 3, last) + 1, bulge, 3, precision)
    for column in range(start, last - 1):
        rows = min(column + 4, last) + 1
        clear_column(a, basis, n, column, rows, bulge, min(last - column, 3), precision)


cdef bint iterate_real(
    real* a, real* basis, Py_ssize_t n, real* scratch, Precision precision
) noexcept nogil:
    cdef Py_ssize_t last = n - 1, first, index, sweeps = 0, allowed = REAL_SWEEPS_PER_ROW * n
    cdef real x, y, coupling, half, discriminant, size
    cdef real* here
    cdef double floor = 0
    for index in range(n * n):
        floor += fabs(a[index]) * precision.epsilon * precision.epsilon
    while last > 0:
        first = block_start(a, n, last, precision.epsilon, floor)
        here = a + (last - 1) * (n + 1)
        x, y, coupling = here[n + 1], here[0], here[n] * here[1]
        half = (y - x) / 2
        discriminant = half * half + coupling
        if first == last - 1 and discriminant >= 0:
            size = <real>sqrt(discriminant)
            rotate(a, basis, n, first, last + 1, half + (size if half >= 0 else -size), here[n])
            here[n] = 0
        if first >= last - 1:
            last, sweeps = first - 1, 0
            continue
        if sweeps % 32 == 16:  # Arbitrary shifts break a cycle.
            size = <real>(fabs(here[n]) + fabs((here - 1)[0]))
            x = y = x + <real>0.75 * size
            coupling = <real>-0.4375 * size * size
        elif sweeps and sweeps % 32 == 0 and discriminant > 0:
            x = y = <real>(x - coupling / (half + copysign(sqrt(discriminant), half)) + 0.964)
            coupling = <real>0.964
        if allowed == 0:
            return False
        sweeps, allowed = sweeps + 1, allowed - 1
        sweep_twice(a, basis, n, first, last, x, y, coupling, scratch, precision)
    return True


cdef bint reduce_all(
    scalar* a, scalar* bases, Py_ssize_t count, Py_ssize_t n, scalar* scratch, Precision precision
) noexcept nogil:
    cdef Py_ssize_t _, column
    cdef bint converged
    for _ in range(count):
        for column in range(n - 1):
            clear_column(a, bases, n, column, n, scratch, n - column - 1, precision)
        if scalar is float or scalar is double:
            converged = iterate_real(a, bases, n, scratch, precision)
        else:
            converged = iterate_complex(a, bases, n, precision)
        if not converged:
            return False
        a += n * n
        if bases != NULL:
            bases += n * n
    return True


def triangularize(matrices, bases):
    """Replaces finite square matrices with their Schur forms, and says whether all converged.

    A real matrix keeps a 2 x 2 block for each pair of complex eigenvalues. `bases` is None, or
    identity matrices whose rows become the new axes. Both are contiguous, of rank 3, not empty.
    """
    scratch = matrices[0, 0].copy()
    cdef Py_ssize_t count = len(matrices), n = len(scratch)
    cdef size_t a = matrices.ctypes.data, spare = scratch.ctypes.data
    cdef size_t axes = 0 if bases is None else bases.ctypes.data
    cdef Precision single = Precision(FLT_EPSILON, FLT_MIN), wide = Precision(DBL_EPSILON, DBL_MIN)
    cdef char kind = ord(matrices.dtype.char)
    cdef bint converged
    with nogil:
        if kind == c"f":
            converged = reduce_all(<float*>a, <float*>axes, count, n, <float*>spare, single)
        elif kind == c"d":
            converged = reduce_all(<double*>a, <double*>axes, count, n, <double*>spare, wide)
        elif kind == c"F":
            converged = reduce_all(
                <float complex*>a, <float complex*>axes, count, n, <float complex*>spare, single
            )
        else:
            converged = reduce_all(
                <double complex*>a, <double complex*>axes, count, n, <double complex*>spare, wide
            )
    return converged
