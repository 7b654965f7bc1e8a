"""Fourier transforms. Each lane takes a row or a column of its own."""

from libc.math cimport M_PI, cos, fabs, sin
from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, Call, Tensor, extent, integer_at,
)
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.doubles cimport dvec, splat as splat_double
from tensorlet._ext.vector.lanes cimport (
    LANES, isplat, ivec, lane_numbers, load_up_to, pick, splat, store_up_to, transpose, vec,
)

cdef enum:
    LARGEST_RADIX = 13
    TURNS_IN_A_ROW = 16  # each of which adds a rounding error to a root
    MOST_POINTS = 4096  # for longer rows, a vector of them outgrows the cache
    POINTS_FOR_A_ROW = 512  # idle lanes make a few long rows slow

cdef struct Root:
    double real
    double imag

cdef struct Point:
    vec real
    vec imag

cdef struct WidePoint:  # as large, with half as many lanes
    dvec real
    dvec imag

ctypedef fused point:
    Point
    WidePoint

cdef struct Job:
    bint is_real  # then each two samples make a point
    bint is_wide
    int64_t lanes
    int64_t rows
    int64_t columns  # zero, unless it is they that are transformed, in place
    int64_t points
    const Root* roots  # of unity, of order 2 * points
    const char* source
    int64_t source_pitch
    char* target
    int64_t target_pitch
    double scale
    Point* buffers  # two for each worker, of points + LANES


cdef inline int64_t next_radix(int64_t points) noexcept nogil:
    """Zero if there is no small factor."""
    cdef int64_t radix
    for radix in range(2, LARGEST_RADIX + 1):
        if points % radix == 0:
            return 4 if points % 4 == 0 else radix
    return 0


cdef bint has_small_factors(int64_t points) noexcept nogil:
    while next_radix(points):
        points //= next_radix(points)
    return points == 1


cdef void list_roots(Root* roots, int64_t order, double sign) noexcept nogil:
    cdef double across = cos(2 * M_PI / order), up = sign * sin(2 * M_PI / order), x = 1, y = 0
    cdef int64_t index
    for index in range(order):
        if index % TURNS_IN_A_ROW == 0:
            x, y = cos(2 * M_PI * index / order), sign * sin(2 * M_PI * index / order)
        # Exact zeros keep real bins real, whose phase would otherwise flip between pi and -pi.
        roots[index] = Root(x if fabs(x) > 1e-9 else 0, y if fabs(y) > 1e-9 else 0)
        x, y = x * across - y * up, x * up + y * across


cdef inline void spread(point* target, Root root) noexcept nogil:
    if point is Point:
        target.real, target.imag = splat(root.real), splat(root.imag)
    else:
        target.real, target.imag = splat_double(root.real), splat_double(root.imag)


cdef inline point turned(point term, point root) noexcept nogil:
    term.real, term.imag = (
        term.real * root.real - term.imag * root.imag, term.real * root.imag + term.imag * root.real
    )
    return term


cdef inline point add_turned(point total, point term, point root) noexcept nogil:
    total.real = total.real + term.real * root.real - term.imag * root.imag
    total.imag = total.imag + term.real * root.imag + term.imag * root.real
    return total


cdef inline void butterfly(point a, point b, point* total, point* difference) noexcept nogil:
    total.real, total.imag = a.real + b.real, a.imag + b.imag
    difference.real, difference.imag = a.real - b.real, a.imag - b.imag


cdef inline void transform_few(
    point* parts, int64_t radix, const point* roots, point* target, int64_t pitch
) noexcept nogil:
    """`roots` are of order `radix`. It overwrites the parts."""
    cdef int64_t bin, part, power
    cdef point total
    if radix == 2:
        butterfly(parts[0], parts[1], target, target + pitch)
    elif radix == 4:
        butterfly(parts[0], parts[2], parts, parts + 2)
        butterfly(parts[1], parts[3], parts + 1, parts + 3)
        total.real, total.imag = -parts[3].imag * roots[1].imag, parts[3].real * roots[1].imag
        butterfly(parts[0], parts[1], target, target + 2 * pitch)
        butterfly(parts[2], total, target + pitch, target + 3 * pitch)
    else:
        for bin in range(radix):
            total, power = parts[0], 0
            for part in range(1, radix):
                power += bin - (radix if power + bin >= radix else 0)
                total = add_turned(total, parts[part], roots[power])
            target[bin * pitch] = total


cdef inline void merge(
    const Job* job, point* source, point* target, int64_t length, int64_t radix
) noexcept nogil:
    """Stockham's step, from interleaved spectra of `length` bins to ones `radix` times as long."""
    cdef int64_t pitch = job.points // radix, count = pitch // length, bin, spectrum, part
    cdef point[LARGEST_RADIX] roots, turns, parts
    for part in range(radix):
        spread(&roots[part], job.roots[2 * pitch * part])
    for bin in range(length):
        for part in range(1, radix):
            spread(&turns[part], job.roots[2 * count * bin * part])
        for spectrum in range(count):
            parts[0] = source[spectrum]
            for part in range(1, radix):
                parts[part] = turned(source[part * count + spectrum], turns[part])
            transform_few(&parts[0], radix, &roots[0], target + spectrum, pitch)
        source, target = source + radix * count, target + count


cdef inline void untangle(const Job* job, point* source, point* target) noexcept nogil:
    """The spectrum of real samples, from that of the even ones plus i times the odd ones."""
    cdef point here, mirrored, even, odd, root
    cdef int64_t bin
    for bin in range(job.points + 1):
        here = source[bin if bin < job.points else 0]
        mirrored = source[job.points - bin if bin else 0]
        even.real, even.imag = here.real + mirrored.real, here.imag - mirrored.imag
        odd.real, odd.imag = here.imag + mirrored.imag, mirrored.real - here.real
        spread(&root, job.roots[bin])
        target[bin] = add_turned(even, odd, root)


cdef point* transform(const Job* job, point* current, point* spare) noexcept nogil:
    """Returns whichever buffer ends up with the spectra."""
    cdef int64_t radix, length = 1
    while length < job.points:
        radix = next_radix(job.points // length)
        # A constant radix keeps the parts in registers.
        if radix == 2:
            merge(job, current, spare, length, 2)
        elif radix == 3:
            merge(job, current, spare, length, 3)
        elif radix == 4:
            merge(job, current, spare, length, 4)
        elif radix == 5:
            merge(job, current, spare, length, 5)
        else:
            merge(job, current, spare, length, radix)
        current, spare, length = spare, current, length * radix
    if not job.is_real:
        return current
    untangle(job, current, spare)
    return spare


cdef void read_rows(const Job* job, int64_t first, int64_t rows, vec* target) noexcept nogil:
    cdef const float* source = <const float*>job.source + first * job.source_pitch
    cdef int64_t row, at = 0, size = 2 * job.points
    cdef vec square[LANES]
    while at < size:
        for row in range(LANES):
            square[row] = load_up_to(source + min(row, rows - 1) * job.source_pitch + at, size - at)
        transpose(square)
        for row in range(LANES):
            target[at + row] = square[row] * splat(job.scale)
        at += LANES


cdef void write_rows(const Job* job, int64_t first, int64_t rows, const vec* source) noexcept nogil:
    cdef int64_t row, at = 0, size = job.target_pitch
    cdef vec square[LANES]
    while at < size:
        for row in range(LANES):
            square[row] = source[min(at + row, size - 1)]
        transpose(square)
        for row in range(rows):
            store_up_to(<float*>job.target + (first + row) * size + at, square[row], size - at)
        at += LANES


cdef inline int64_t column_block(const Job* job, int64_t item, int64_t* size) noexcept nogil:
    """Where an item's columns start, and how much of each row they take, both in reals."""
    cdef int64_t blocks = (job.columns - 1) // job.lanes + 1, first = item % blocks * job.lanes
    size[0] = 2 * min(job.columns - first, job.lanes)
    return 2 * (item // blocks * job.points * job.columns + first)


cdef void read_columns(const Job* job, int64_t item, Point* target) noexcept nogil:
    cdef int64_t at, size
    cdef const float* source = <float*>job.target + column_block(job, item, &size)
    cdef ivec even = lane_numbers() + lane_numbers()
    cdef vec low, high
    for at in range(job.points):
        low = load_up_to(source, size)
        high = load_up_to(source + LANES, size - LANES) if size > LANES else low
        target[at].real = pick(low, high, even) * splat(job.scale)
        target[at].imag = pick(low, high, even + isplat(1)) * splat(job.scale)
        source += 2 * job.columns


cdef void write_columns(const Job* job, int64_t item, const Point* source) noexcept nogil:
    cdef int64_t at, size
    cdef float* target = <float*>job.target + column_block(job, item, &size)
    cdef ivec low = (lane_numbers() >> 1) + (lane_numbers() & isplat(1)) * isplat(LANES)
    cdef ivec high = low + isplat(LANES // 2)
    for at in range(job.points):
        store_up_to(target, pick(source[at].real, source[at].imag, low), size)
        if size > LANES:
            store_up_to(
                target + LANES, pick(source[at].real, source[at].imag, high), size - LANES
            )
        target += 2 * job.columns


cdef struct Lines:  # of complex128, in reals
    double* first
    int64_t count, pitch, step


cdef inline Lines wide_lines(
    const Job* job, int64_t item, const char* rows, int64_t pitch
) noexcept nogil:
    cdef int64_t size, start = item * job.lanes
    if not job.columns:
        return Lines(<double*>rows + start * pitch, min(job.rows - start, job.lanes), pitch, 2)
    start = column_block(job, item, &size)
    return Lines(<double*>job.target + start, size // 2, 2, 2 * job.columns)


cdef void read_wide(const Job* job, int64_t item, double* target) noexcept nogil:
    cdef Lines lines = wide_lines(job, item, job.source, job.source_pitch)
    cdef const double* source
    cdef double scale = job.scale
    cdef int64_t at, lane
    for at in range(job.points):
        for lane in range(LANES // 2):
            source = lines.first + min(lane, lines.count - 1) * lines.pitch + at * lines.step
            target[lane], target[LANES // 2 + lane] = source[0] * scale, source[1] * scale
        target += LANES


cdef void write_wide(const Job* job, int64_t item, const double* source) noexcept nogil:
    cdef Lines lines = wide_lines(job, item, job.target, job.target_pitch)
    cdef double* target
    cdef int64_t at, lane
    for at in range(job.points + job.is_real):
        for lane in range(lines.count):
            target = lines.first + lane * lines.pitch + at * lines.step
            target[0], target[1] = source[lane], source[LANES // 2 + lane]
        source += LANES


cdef void transform_lines(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is as many rows or columns as there are lanes."""
    cdef Job job = (<const Job*>context)[0]
    cdef Point* given = job.buffers + 2 * worker * (job.points + LANES)
    cdef Point* spare = given + job.points + LANES
    cdef int64_t item, rows
    for item in range(start, stop):
        if job.is_wide:
            read_wide(&job, item, <double*>given)
            write_wide(&job, item, <double*>transform(&job, <WidePoint*>given, <WidePoint*>spare))
        elif job.columns:
            read_columns(&job, item, given)
            write_columns(&job, item, transform(&job, given, spare))
        else:
            rows = min(job.rows - item * LANES, <int64_t>LANES)
            read_rows(&job, item * LANES, rows, <vec*>given)
            write_rows(&job, item * LANES, rows, <vec*>transform(&job, given, spare))


cdef inline bint suits(int64_t points, int64_t lines) noexcept nogil:
    return (points <= MOST_POINTS and points // POINTS_FOR_A_ROW <= lines
            and has_small_factors(points))


cdef int run_job(Call* call, Job* job, int64_t items, bint is_inverse) except -1 nogil:
    job.scale = 0.5 if job.is_real else 1.0 / job.points if is_inverse else 1
    job.roots = <Root*>scratch(call, 2 * job.points, sizeof(Root))
    list_roots(<Root*>job.roots, 2 * job.points, 1 if is_inverse else -1)
    job.buffers = <Point*>scratch(call, job.points + LANES, 2 * call.threads * sizeof(Point))
    parallel_for(call, transform_lines, job, items, 15 * job.points)
    return DONE


cdef class Transform(Kernel):
    """Over the last `rank` axes. A real input comes with their lengths, and goes forward only.

    The result is as precise as the input.
    """

    cdef int rank
    cdef bint is_real, is_inverse

    def __init__(self, int rank, bint is_real, bint is_inverse):
        self.rank, self.is_real, self.is_inverse = rank, is_real, is_inverse

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor x = inputs[0][0]
        cdef Job job
        cdef int axis, last = x.rank - 1, first = x.rank - self.rank
        cdef int wide = FLOAT64 if self.is_real else COMPLEX128
        if x.dtype not in (FLOAT32 if self.is_real else COMPLEX64, wide) or first < 0 or not x.size:
            return DECLINED
        job.is_wide = x.dtype == wide
        job.lanes = LANES // 2 if job.is_wide else LANES
        cdef int64_t given = x.shape[last], length = given, blocks
        if self.is_real:
            if inputs[1].rank != 1 or inputs[1].size != self.rank:
                return DECLINED
            length = integer_at(inputs[1], self.rank - 1)
            if length % 2 or not 0 < length <= given:
                return DECLINED
        job.is_real, job.rows, job.columns = self.is_real, x.size // given, 0
        job.points = length // 2 if self.is_real else length
        if not suits(job.points, job.rows):
            return DECLINED
        x.shape[last] = job.points + self.is_real
        for axis in range(first, last):
            if self.is_real and integer_at(inputs[1], axis - first) != x.shape[axis]:
                return DECLINED
            if not suits(x.shape[axis], extent(&x, axis + 1, x.rank)):
                return DECLINED

        allocate(call, outputs, COMPLEX128 if job.is_wide else COMPLEX64, x.rank, x.shape)
        job.source, job.source_pitch = x.data, given if self.is_real else 2 * given
        job.target, job.target_pitch = outputs.data, 2 * x.shape[last]
        run_job(call, &job, (job.rows - 1) // job.lanes + 1, self.is_inverse)
        job.is_real = False
        for axis in range(first, last):
            job.points, job.columns = x.shape[axis], extent(&x, axis + 1, x.rank)
            blocks = (job.columns - 1) // job.lanes + 1
            run_job(call, &job, extent(&x, 0, axis) * blocks, self.is_inverse)
        return DONE
