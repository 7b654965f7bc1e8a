"""Float32 kernels that reduce a sliding window: pooling, and local response normalisation."""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, checked_size, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats, same_shape
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport (LANES, choose, equal, larger, less, load, load_up_to,
                                          root, splat, store, store_up_to, vec)
from tensorlet._ext.vector.window cimport Axis, Window, output_shape, place, read_window

cdef struct Span:  # the input positions that a window covers
    int64_t first
    int64_t count

cdef struct Pooling:
    const float* source
    const float* gradient  # of the pooled result; only for going backward
    float* target
    int64_t channels
    bint average
    Axis depth
    Axis height
    Axis width
    int64_t row_pitch  # floats from one input row to the next
    int64_t plane_pitch


cdef inline int64_t vectors_in(int64_t count) noexcept nogil:
    return (count + LANES - 1) // LANES


cdef inline Span covered(const Axis* axis, int64_t step) noexcept nogil:
    cdef int64_t start = step * axis.stride - axis.before
    cdef int64_t first = max(start, 0)
    return Span(first, min(start + axis.taps, axis.size) - first)


cdef inline void pool_run(
    const Pooling* job, const float* source, float* target, int64_t windows,
    int64_t planes, int64_t rows, int64_t columns, bint average,
) noexcept nogil:
    """Reduces equal windows that follow each other along the width."""
    cdef int64_t channels = job.channels, advance = job.width.stride * channels
    cdef int64_t plane_pitch = job.plane_pitch, row_pitch = job.row_pitch
    cdef int64_t window, vector, channel, plane, row, column
    cdef const float* corner
    cdef vec result, value
    for vector in range(vectors_in(channels)):
        channel = vector * LANES
        for window in range(windows):
            corner = source + window * advance + channel
            result = splat(0 if average else -FLT_MAX)
            for plane in range(planes):
                for row in range(rows):
                    for column in range(columns):
                        value = load_up_to(
                            corner + plane * plane_pitch + row * row_pitch + column * channels,
                            channels - channel,
                        )
                        result = result + value if average else larger(value, result)
            if average:
                result = result / splat(planes * rows * columns)
            store_up_to(target + window * channels + channel, result, channels - channel)


cdef inline void pool_row(
    const Pooling* job, const float* source, float* target, int64_t planes, int64_t rows,
    bint average,
) noexcept nogil:
    cdef int64_t step = 0, windows
    cdef const float* corner
    cdef Span columns
    while step < job.width.steps:
        columns = covered(&job.width, step)
        corner = source + columns.first * job.channels
        windows = 1
        if columns.count == job.width.taps:
            windows += (job.width.size - columns.first - columns.count) // job.width.stride
            windows = min(windows, job.width.steps - step)
        # Constant sizes unroll the common windows.
        if planes == 1 and rows == 2 and columns.count == 2:
            pool_run(job, corner, target, windows, 1, 2, 2, average)
        elif planes == 1 and rows == 3 and columns.count == 3:
            pool_run(job, corner, target, windows, 1, 3, 3, average)
        else:
            pool_run(job, corner, target, windows, planes, rows, columns.count, average)
        step += windows
        target += windows * job.channels


cdef void pool_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Pooling* job = <const Pooling*>context
    cdef int64_t index, slab, first_plane
    cdef Span planes, rows
    cdef const float* source
    cdef float* target
    for index in range(start, stop):
        slab = index // job.height.steps
        planes = covered(&job.depth, slab % job.depth.steps)
        rows = covered(&job.height, index % job.height.steps)
        first_plane = slab // job.depth.steps * job.depth.size + planes.first
        source = job.source + first_plane * job.plane_pitch + rows.first * job.row_pitch
        target = job.target + index * job.width.steps * job.channels
        if job.average:
            pool_row(job, source, target, planes.count, rows.count, True)
        else:
            pool_row(job, source, target, planes.count, rows.count, False)


cdef inline void pass_back(
    const Pooling* job, int64_t corner, int64_t rows, int64_t columns, vec gradient, int64_t lanes
) noexcept nogil:
    """Shares a window's gradient among all its taps, or gives it to the first largest."""
    cdef vec largest = splat(-INFINITY), winner = splat(0), value
    cdef int64_t row, column, offset
    for row in range(0 if job.average else rows):
        for column in range(columns):
            offset = corner + row * job.row_pitch + column * job.channels
            value = load_up_to(job.source + offset, lanes)
            winner = choose(less(largest, value), splat(row * columns + column), winner)
            largest = larger(value, largest)
    value = gradient / splat(rows * columns)
    for row in range(rows):
        for column in range(columns):
            offset = corner + row * job.row_pitch + column * job.channels
            if not job.average:
                value = choose(equal(winner, splat(row * columns + column)), gradient, splat(0))
            store_up_to(job.target + offset, load_up_to(job.target + offset, lanes) + value, lanes)


cdef void unpool_images(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Pooling* job = <const Pooling*>context
    cdef int64_t windows = job.height.steps * job.width.steps, channels = job.channels
    cdef int64_t image, window, corner, vector, channel
    cdef const float* gradient = job.gradient + start * windows * channels
    cdef Span rows, columns
    for image in range(start, stop):
        memset(job.target + image * job.plane_pitch, 0, job.plane_pitch * sizeof(float))
        for window in range(windows):
            rows = covered(&job.height, window // job.width.steps)
            columns = covered(&job.width, window % job.width.steps)
            corner = (image * job.plane_pitch + rows.first * job.row_pitch
                      + columns.first * channels)
            for vector in range(vectors_in(channels)):
                channel = vector * LANES
                pass_back(job, corner + channel, rows.count, columns.count,
                          load_up_to(gradient + channel, channels - channel), channels - channel)
            gradient += channels


cdef inline double row_cost(const Pooling* job) noexcept nogil:
    cdef double taps = <double>job.depth.taps * job.height.taps * job.width.taps
    return 0.7 * taps * job.width.steps * vectors_in(job.channels)


cdef class Pool(Kernel):
    """Pools over two or three axes, channels last."""

    cdef Window window
    cdef int64_t taps[3]
    cdef bint average

    def __init__(self, window, taps, bint average):
        self.window, self.average = read_window(window), average
        for axis in range(self.window.rank - 2):
            self.taps[axis] = taps[axis]

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef Pooling job
        cdef Tensor pooled
        if not self.prepare(&job, x, &pooled):
            return DECLINED
        allocate(call, &outputs[0], FLOAT32, pooled.rank, pooled.shape)
        job.source, job.target = floats(x), floats(outputs)
        cdef int64_t rows = x.shape[0] * job.depth.steps * job.height.steps
        parallel_for(call, pool_rows, &job, rows, row_cost(&job))
        return DONE

    cdef bint prepare(self, Pooling* job, const Tensor* x, Tensor* pooled) noexcept nogil:
        """Places the window on an input, and gives the result's rank and shape."""
        cdef Window window = self.window
        cdef int axis
        if x.dtype != FLOAT32 or x.rank != window.rank or x.size == 0:
            return False
        if not place(&window, &x.shape[1], self.taps):
            return False
        for axis in range(3):  # every window has to cover some of the input
            if max(window.axes[axis].before, window.axes[axis].after) >= window.axes[axis].taps:
                return False
        job.depth, job.height, job.width = window.axes[0], window.axes[1], window.axes[2]
        job.average, job.channels = self.average, x.shape[x.rank - 1]
        job.row_pitch = job.width.size * job.channels
        job.plane_pitch = job.height.size * job.row_pitch
        pooled.rank = x.rank
        output_shape(&window, x.shape[0], job.channels, pooled.shape)
        return True


cdef class PoolGradient(Pool):
    """In two dimensions. Takes (input, result, gradient), or (input shape, gradient) to average."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor x = inputs[0][0], pooled
        cdef const Tensor* gradient = inputs[1 if self.average else 2]
        cdef Pooling job
        cdef int axis
        if self.average:
            if x.rank != 1 or x.size != 4:
                return DECLINED
            for axis in range(4):
                x.shape[axis] = (<const int32_t*>x.data)[axis]
            x.dtype, x.rank, x.size = gradient.dtype, 4, checked_size(4, x.shape)
        if not (x.rank == 4 and self.prepare(&job, &x, &pooled) and same_shape(&pooled, inputs[1])
                and same_shape(&pooled, gradient)):
            return DECLINED
        allocate(call, &outputs[0], FLOAT32, 4, x.shape)
        job.source, job.gradient = floats(&x), floats(gradient)
        job.target = floats(outputs)
        parallel_for(call, unpool_images, &job, x.shape[0], 3 * job.height.steps * row_cost(&job))
        return DONE


cdef struct Response:
    const float* source
    float* target
    float* squares  # a row for each worker, with `radius` zeros on either side
    int64_t row_length
    int64_t channels
    int64_t radius
    float bias
    float alpha
    float beta


cdef void normalize_pixels(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Response* job = <const Response*>context
    cdef float* squares = job.squares + worker * job.row_length
    cdef int64_t channels = job.channels, pixel, vector, channel, offset
    cdef const float* source
    cdef vec value, total
    memset(squares, 0, job.row_length * sizeof(float))
    for pixel in range(start, stop):
        source = job.source + pixel * channels
        for vector in range(vectors_in(channels)):
            channel = vector * LANES
            value = load_up_to(source + channel, channels - channel)
            store(squares + job.radius + channel, value * value)
        for vector in range(vectors_in(channels)):
            channel = vector * LANES
            total = splat(0)
            for offset in range(2 * job.radius + 1):
                total += load(squares + channel + offset)
            total = root(splat(job.bias) + splat(job.alpha) * total)
            if job.beta == 0.75:
                total *= root(total)
            value = load_up_to(source + channel, channels - channel) / total
            store_up_to(job.target + pixel * channels + channel, value, channels - channel)


cdef class LocalResponse(Kernel):
    """Takes the two usual exponents, which square roots can form."""

    cdef Response settings

    def __init__(self, int64_t radius, float bias, float alpha, float beta):
        self.settings = Response(NULL, NULL, NULL, 0, 0, radius, bias, alpha, beta)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef Response job = self.settings
        if (x.dtype != FLOAT32 or x.rank != 4 or x.size == 0 or job.radius < 0
                or job.beta not in (0.5, 0.75)):
            return DECLINED
        allocate(call, &outputs[0], FLOAT32, 4, x.shape)
        job.source, job.target = floats(x), floats(outputs)
        job.channels = x.shape[3]
        job.radius = min(job.radius, job.channels)
        job.row_length = job.channels + 2 * job.radius + 2 * LANES
        job.squares = <float*>scratch(call, call.threads * job.row_length, sizeof(float))
        parallel_for(call, normalize_pixels, &job, x.size // job.channels,
                     (job.radius + 8.0) * vectors_in(job.channels))
        return DONE
