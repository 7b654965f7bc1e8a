"""Single-precision Fourier transforms. Each lane takes a row or a column of its own."""

from libc.math cimport M_PI, cos, fabs, sin
from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport COMPLEX64, FLOAT32, Call, Tensor, extent, floats, integer_at
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport (
    LANES, isplat, ivec, lane_numbers, load_up_to, pick, splat, store_up_to, transpose, vec,
)

cdef enum:
    LARGEST_RADIX = 13
    MOST_POINTS = 4096  # for longer rows, a vector of them outgrows the cache
    POINTS_FOR_A_ROW = 512  # idle lanes make a few long rows slow

cdef struct Root:
    float real
    float imag

cdef struct Point:
    vec real
    vec imag

cdef struct Job:
    bint is_real  # then each two samples make a point
    int64_t rows
    int64_t columns  # zero, unless it is they that are transformed, in place
    int64_t points
    const Root* roots  # of unity, of order 2 * points
    const float* source
    int64_t source_pitch
    float* target
    int64_t target_pitch
    float scale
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
        # Exact zeros keep real bins real, whose phase would otherwise flip between pi and -pi.
        roots[index] = Root(x if fabs(x) > 1e-9 else 0, y if fabs(y) > 1e-9 else 0)
        x, y = x * across - y * up, x * up + y * across


cdef inline Point add_turned(Point total, Point term, Root root) noexcept nogil:
    total.real = total.real + term.real * splat(root.real) - term.imag * splat(root.imag)
    total.imag = total.imag + term.real * splat(root.imag) + term.imag * splat(root.real)
    return total


cdef inline void merge(
    const Job* job, const Point* source, Point* target, int64_t length, int64_t radix
) noexcept nogil:
    """Stockham's step, from interleaved spectra of `length` bins to ones `radix` times as long."""
    cdef int64_t count = job.points // (length * radix), order = 2 * job.points
    cdef int64_t bin, spectrum, part, power, turn = 0
    cdef Root roots[LARGEST_RADIX]
    cdef const Point* parts
    cdef Point total
    for _ in range(radix):
        for bin in range(length):
            power = 0
            for part in range(1, radix):
                power += turn - (order if power + turn >= order else 0)
                roots[part] = job.roots[power]
            parts = source + bin * radix * count
            for spectrum in range(count):
                total = parts[spectrum]
                for part in range(1, radix):
                    total = add_turned(total, parts[part * count + spectrum], roots[part])
                target[spectrum] = total
            target, turn = target + count, turn + 2 * count


cdef void untangle(const Job* job, const Point* source, Point* target) noexcept nogil:
    """The spectrum of real samples, from that of the even ones plus i times the odd ones."""
    cdef Point here, mirrored, even, odd
    cdef int64_t bin
    for bin in range(job.points + 1):
        here = source[bin if bin < job.points else 0]
        mirrored = source[job.points - bin if bin else 0]
        even.real, even.imag = here.real + mirrored.real, here.imag - mirrored.imag
        odd.real, odd.imag = here.imag + mirrored.imag, mirrored.real - here.real
        target[bin] = add_turned(even, odd, job.roots[bin])


cdef void read_rows(const Job* job, int64_t first, int64_t rows, vec* target) noexcept nogil:
    cdef const float* source = job.source + first * job.source_pitch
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
            store_up_to(job.target + (first + row) * size + at, square[row], size - at)
        at += LANES


cdef inline float* column_block(const Job* job, int64_t item, int64_t* size) noexcept nogil:
    """Where an item's columns start, and how many floats of each row they take."""
    cdef int64_t blocks = (job.columns - 1) // LANES + 1, first = item % blocks * LANES
    size[0] = 2 * min(job.columns - first, <int64_t>LANES)
    return job.target + 2 * (item // blocks * job.points * job.columns + first)


cdef void read_columns(const Job* job, int64_t item, Point* target) noexcept nogil:
    cdef int64_t point, size
    cdef const float* source = column_block(job, item, &size)
    cdef ivec even = lane_numbers() + lane_numbers()
    cdef vec low, high
    for point in range(job.points):
        low = load_up_to(source, size)
        high = load_up_to(source + LANES, size - LANES) if size > LANES else low
        target[point].real = pick(low, high, even) * splat(job.scale)
        target[point].imag = pick(low, high, even + isplat(1)) * splat(job.scale)
        source += 2 * job.columns


cdef void write_columns(const Job* job, int64_t item, const Point* source) noexcept nogil:
    cdef int64_t point, size
    cdef float* target = column_block(job, item, &size)
    cdef ivec low = (lane_numbers() >> 1) + (lane_numbers() & isplat(1)) * isplat(LANES)
    cdef ivec high = low + isplat(LANES // 2)
    for point in range(job.points):
        store_up_to(target, pick(source[point].real, source[point].imag, low), size)
        if size > LANES:
            store_up_to(
                target + LANES, pick(source[point].real, source[point].imag, high), size - LANES
            )
        target += 2 * job.columns


cdef void transform_lines(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is as many rows or columns as there are lanes."""
    cdef Job job = (<const Job*>context)[0]
    cdef Point* current = job.buffers + 2 * worker * (job.points + LANES)
    cdef Point* spare = current + job.points + LANES
    cdef int64_t item, rows, length, radix
    for item in range(start, stop):
        rows, length = min(job.rows - item * LANES, <int64_t>LANES), 1
        if job.columns:
            read_columns(&job, item, current)
        else:
            read_rows(&job, item * LANES, rows, <vec*>current)
        while length < job.points:
            radix = next_radix(job.points // length)
            # A constant radix keeps the roots in registers.
            if radix == 2:
                merge(&job, current, spare, length, 2)
            elif radix == 4:
                merge(&job, current, spare, length, 4)
            elif radix == 5:
                merge(&job, current, spare, length, 5)
            else:
                merge(&job, current, spare, length, radix)
            current, spare, length = spare, current, length * radix
        if job.is_real:
            untangle(&job, current, spare)
        if job.columns:
            write_columns(&job, item, current)
        else:
            write_rows(&job, item * LANES, rows, <vec*>(spare if job.is_real else current))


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
    """Over the last `rank` axes. A real input comes with their lengths, and goes forward only."""

    cdef int rank
    cdef bint is_real, is_inverse

    def __init__(self, int rank, bint is_real, bint is_inverse):
        self.rank, self.is_real, self.is_inverse = rank, is_real, is_inverse

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor x = inputs[0][0]
        cdef Job job
        cdef int axis, last = x.rank - 1, first = x.rank - self.rank
        if x.dtype != (FLOAT32 if self.is_real else COMPLEX64) or first < 0 or not x.size:
            return DECLINED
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

        allocate(call, outputs, COMPLEX64, x.rank, x.shape)
        job.source, job.source_pitch = floats(&x), given if self.is_real else 2 * given
        job.target, job.target_pitch = floats(outputs), 2 * x.shape[last]
        run_job(call, &job, (job.rows - 1) // LANES + 1, self.is_inverse)
        job.is_real = False
        for axis in range(first, last):
            job.points, job.columns = x.shape[axis], extent(&x, axis + 1, x.rank)
            blocks = (job.columns - 1) // LANES + 1
            run_job(call, &job, extent(&x, 0, axis) * blocks, self.is_inverse)
        return DONE
