"""Single-precision Fourier transforms along the last axis. Each lane takes a row of its own."""

from libc.math cimport M_PI, cos, fabs, sin
from libc.stdint cimport int32_t, int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport COMPLEX64, FLOAT32, Call, Tensor, floats
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport LANES, load_up_to, splat, store_up_to, transpose, vec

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


cdef void transform_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is as many rows as there are lanes."""
    cdef Job job = (<const Job*>context)[0]
    cdef Point* current = job.buffers + 2 * worker * (job.points + LANES)
    cdef Point* spare = current + job.points + LANES
    cdef int64_t item, rows, length, radix
    for item in range(start, stop):
        rows, length = min(job.rows - item * LANES, <int64_t>LANES), 1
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
        write_rows(&job, item * LANES, rows, <vec*>(spare if job.is_real else current))


cdef class Transform(Kernel):
    """A real input comes with the length to transform, and goes forward only."""

    cdef bint is_real, is_inverse

    def __init__(self, bint is_real, bint is_inverse):
        self.is_real, self.is_inverse = is_real, is_inverse

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor x = inputs[0][0]
        cdef Job job
        if x.dtype != (FLOAT32 if self.is_real else COMPLEX64) or not x.rank or not x.size:
            return DECLINED
        cdef int64_t given = x.shape[x.rank - 1], length = given
        if self.is_real:
            if inputs[1].rank != 1 or inputs[1].size != 1:
                return DECLINED
            length = (<const int32_t*>inputs[1].data)[0]
            if length % 2 or not 0 < length <= given:
                return DECLINED
        job.is_real, job.rows = self.is_real, x.size // given
        job.points = length // 2 if self.is_real else length
        if job.points > MOST_POINTS or job.points // POINTS_FOR_A_ROW > job.rows:
            return DECLINED
        if not has_small_factors(job.points):
            return DECLINED
        x.shape[x.rank - 1] = job.points + self.is_real
        allocate(call, outputs, COMPLEX64, x.rank, x.shape)
        job.source, job.source_pitch = floats(&x), given if self.is_real else 2 * given
        job.target, job.target_pitch = floats(outputs), 2 * x.shape[x.rank - 1]
        job.scale = 0.5 if self.is_real else 1.0 / length if self.is_inverse else 1
        job.roots = <Root*>scratch(call, 2 * job.points, sizeof(Root))
        list_roots(<Root*>job.roots, 2 * job.points, 1 if self.is_inverse else -1)
        job.buffers = <Point*>scratch(call, job.points + LANES, 2 * call.threads * sizeof(Point))
        parallel_for(call, transform_rows, &job, (job.rows - 1) // LANES + 1, 15 * job.points)
        return DONE
