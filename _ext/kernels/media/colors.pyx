"""Conversions between RGB and HSV, and the adjustments that go through both."""

from libc.math cimport fabs, fabsf, floor
from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DONE, Kernel, invalid
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats
from tensorlet._ext.threads cimport parallel_for

cpdef enum Change:
    TO_HSV
    TO_RGB
    HUE
    SATURATION

ctypedef fused real:
    float
    double

cdef enum:
    BATCH = 64  # pixels, held as three planes so that the compiler can vectorise

cdef struct Job:
    int change
    float amount
    const Tensor* images
    char* target


cdef inline real size_of(real x) noexcept nogil:
    if real is float:
        return fabsf(x)
    else:
        return fabs(x)


cdef inline void clip_to_fractions(real* x, int count) noexcept nogil:
    """It keeps NaN. In one loop, the two choices would become branches."""
    cdef real zero = 0, one = 1
    cdef int i
    for i in range(count):
        x[i] = zero if x[i] < zero else x[i]
    for i in range(count):
        x[i] = one if x[i] > one else x[i]


cdef inline void decompose(real* a, real* b, real* c) noexcept nogil:
    """From red, green and blue, to hue in sixths of a turn, chroma, and value."""
    cdef real red, green, blue, value, chroma, rise, start, zero = 0, two = 2, four = 4, six = 6
    cdef int i
    for i in range(BATCH):
        red, green, blue = a[i], b[i], c[i]
        value = max(max(red, green), blue)
        chroma = value - min(min(red, green), blue)
        rise = green - blue if red == value else blue - red if green == value else red - green
        start = zero if red == value else two if green == value else four
        rise = start + rise / chroma
        rise += six if rise < zero else zero
        a[i], b[i], c[i] = zero if chroma == zero else rise, chroma, value


cdef inline void compose(real* a, real* b, real* c) noexcept nogil:
    cdef real[3 * BATCH] shortfalls
    cdef real chroma, value, one = 1, two = 2, three = 3, four = 4
    cdef int i
    for i in range(BATCH):
        shortfalls[i] = two - size_of(a[i] - three)
        shortfalls[BATCH + i] = size_of(a[i] - two) - one
        shortfalls[2 * BATCH + i] = size_of(a[i] - four) - one
    clip_to_fractions(&shortfalls[0], 3 * BATCH)
    for i in range(BATCH):
        chroma, value = b[i], c[i]
        a[i] = value - chroma * shortfalls[i]
        b[i] = value - chroma * shortfalls[BATCH + i]
        c[i] = value - chroma * shortfalls[2 * BATCH + i]


cdef inline void change_planes(const Job* job, real* a, real* b, real* c) noexcept nogil:
    cdef real ratio, amount = job.amount, zero = 0, six = 6
    cdef int i
    if job.change == TO_RGB:
        for i in range(BATCH):
            a[i], b[i] = six * a[i], b[i] * c[i]
    else:
        decompose(a, b, c)
    if job.change == HUE:
        amount = six * (amount - <real>floor(amount))
        for i in range(BATCH):
            a[i] += amount
            a[i] -= six if a[i] >= six else zero
    elif job.change != TO_RGB:
        for i in range(BATCH):
            ratio = b[i] / c[i]
            b[i] = ratio if c[i] > zero else zero
    if job.change == TO_HSV:
        for i in range(BATCH):
            a[i] /= six
        return
    if job.change == SATURATION:
        for i in range(BATCH):
            b[i] *= amount
        clip_to_fractions(b, BATCH)
        for i in range(BATCH):
            b[i] *= c[i]
    compose(a, b, c)


cdef void change_as(const Job* job, int64_t start, int64_t stop, real* target) noexcept nogil:
    cdef const real* source = <const real*>job.images.data + 3 * BATCH * start
    cdef real[BATCH] a, b, c
    cdef int64_t batch, i, count
    target += 3 * BATCH * start
    for batch in range(start, stop):
        count = min(job.images.size // 3 - batch * BATCH, <int64_t>BATCH)
        for i in range(count):
            a[i], b[i], c[i] = source[3 * i], source[3 * i + 1], source[3 * i + 2]
        for i in range(count, BATCH):
            a[i] = b[i] = c[i] = 0
        change_planes(job, &a[0], &b[0], &c[0])
        for i in range(count):
            target[3 * i], target[3 * i + 1], target[3 * i + 2] = a[i], b[i], c[i]
        source, target = source + 3 * count, target + 3 * count


cdef void change_batches(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    if job.images.dtype == FLOAT32:
        change_as(job, start, stop, <float*>job.target)
    else:
        change_as(job, start, stop, <double*>job.target)


cdef class Recolor(Kernel):
    """Takes float32 or float64 images and, to adjust them, a float32 amount."""

    cdef Change change

    def __init__(self, Change change):
        self.change = change

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef bint adjusts = self.change in (HUE, SATURATION)
        cdef int least_rank = 3 if adjusts else 1
        if images.rank < least_rank:
            return invalid("images need at least %lld axes, not %lld", least_rank, images.rank)
        if images.shape[images.rank - 1] != 3:
            return invalid("images must have 3 channels, not %lld", images.shape[images.rank - 1])
        if adjusts and inputs[1].rank:
            return invalid("the adjustment must be a scalar, but has rank %lld", inputs[1].rank)
        allocate(call, outputs, images.dtype, images.rank, images.shape)
        cdef float amount = floats(inputs[1])[0] if adjusts else 0
        cdef Job job = Job(<int>self.change, amount, images, outputs.data)
        parallel_for(call, change_batches, &job, (images.size // 3 + BATCH - 1) // BATCH, 4 * BATCH)
        return DONE
