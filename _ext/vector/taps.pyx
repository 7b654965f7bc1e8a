"""Float32 kernels that take a window one tap at a time: depthwise gradients, and dilation.

Each tap meets a box of the images, so nothing has to be padded.
"""

from libc.float cimport FLT_MAX
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE
from tensorlet._ext.kernels.operands cimport read_sizes
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, floats, same_shape
from tensorlet._ext.threads cimport parallel_for, part_start
from tensorlet._ext.vector.lanes cimport LANES, larger, load_up_to, splat, store_up_to, vec
from tensorlet._ext.vector.window cimport output_shape, place, read_window

cdef enum:
    SIDE_BY_SIDE = 4  # vectors of channels, whose sums hide each other's latency

cdef struct Overlap:  # the steps at which a tap falls on the images, and not on padding
    int64_t first
    int64_t stop
    int64_t offset  # step i meets position i * stride + offset


cdef inline Overlap overlap(const Axis* axis, int64_t tap) noexcept nogil:
    cdef int64_t offset = tap * axis.dilation - axis.before
    cdef int64_t first = (max(-offset, 0) + axis.stride - 1) // axis.stride
    cdef int64_t stop = (max(axis.size - offset, 0) + axis.stride - 1) // axis.stride
    return Overlap(first, min(stop, axis.steps), offset)


cdef bint find_run(const Job* job, int64_t tap, int64_t index, Run* run) noexcept nogil:
    cdef const Axis* depth = &job.axes[0]
    cdef const Axis* height = &job.axes[1]
    cdef const Axis* width = &job.axes[2]
    cdef Overlap planes = overlap(depth, tap // width.taps // height.taps)
    cdef Overlap rows = overlap(height, tap // width.taps % height.taps)
    cdef Overlap columns = overlap(width, tap % width.taps)
    cdef int64_t plane = index // height.steps % depth.steps, row = index % height.steps
    if not (planes.first <= plane < planes.stop and rows.first <= row < rows.stop):
        return False
    cdef int64_t at = index // height.steps // depth.steps
    at = at * depth.size + plane * depth.stride + planes.offset
    at = at * height.size + row * height.stride + rows.offset
    at = at * width.size + columns.first * width.stride + columns.offset
    run.offset, run.first = at * job.channels, index * width.steps + columns.first
    run.length = columns.stop - columns.first
    return run.length > 0


cdef class Sliding(Kernel):
    def __init__(self, window):
        self.window = read_window(window)

    cdef bint prepare(
        self, Job* job, const Tensor* images, const int64_t* taps, int64_t columns, Tensor* results
    ) noexcept nogil:
        """Places the window on the images, and gives the rank and shape of the results."""
        cdef Window window = self.window
        if images.rank != window.rank or not place(&window, &images.shape[1], taps):
            return False
        job.axes, job.batch = window.axes, images.shape[0]
        job.channels = images.shape[images.rank - 1]
        job.taps = window.axes[0].taps * window.axes[1].taps * window.axes[2].taps
        results.rank = window.rank
        output_shape(&window, job.batch, columns, results.shape)
        return job.batch > 0 and job.channels > 0 and columns > 0

    cdef bint prepare_gradient(
        self, Call* call, Job* job, Tensor** inputs, Tensor* output, Unknown unknown,
        bint is_depthwise,
    ) except -1 nogil:
        """The inputs are images, filters and a gradient, with a shape in place of the unknown.

        Groups are declined, and so are depthwise filters with several results for a channel.
        """
        cdef Tensor[2] operands = [inputs[0][0], inputs[1][0]]
        cdef Tensor* stated = &operands[<int>unknown]
        cdef const Tensor* filters = &operands[1]
        cdef Tensor results
        cdef int rank = self.window.rank
        stated.rank = read_sizes(inputs[<int>unknown], stated.shape)
        if inputs[2].dtype != FLOAT32 or filters.rank != rank:
            return False
        if is_depthwise and filters.shape[rank - 1] != 1:
            return False
        cdef int64_t columns = filters.shape[rank - 1 - is_depthwise]
        if not self.prepare(job, &operands[0], filters.shape, columns, &results):
            return False
        if job.channels != filters.shape[rank - 2] or not same_shape(&results, inputs[2]):
            return False
        allocate(call, output, FLOAT32, rank, stated.shape)
        stated.data = output.data
        job.images, job.filters = <float*>operands[0].data, floats(filters)
        job.results, job.columns = floats(inputs[2]), columns
        job.filter_size = job.taps * job.channels * filters.shape[rank - 1]
        return True


cdef void add_up(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef float* totals = job.filters
    cdef int64_t part, index
    for part in range(1, job.parts):
        share = share_of(job, part)
        for index in range(start, stop):
            totals[index] += share[index]


cdef int correlate(Call* call, Job* job, Task task, int64_t count, double cost) except -1 nogil:
    if job.parts > 1:
        job.shares = <float*>scratch(call, job.parts - 1, job.filter_size * sizeof(float))
    parallel_for(call, task, job, count, cost / count)
    if job.parts > 1:
        parallel_for(call, add_up, job, job.filter_size, 0.2 * job.parts)
    return DONE


cdef inline void slide_lanes(
    const Job* job, Unknown unknown, float* image, float* weights, float* result, int64_t pixels,
    int vectors, int64_t lanes,
) noexcept nogil:
    cdef int64_t channels = job.channels, advance = job.axes[2].stride * channels
    cdef vec held[SIDE_BY_SIDE]
    cdef vec x, y
    cdef int vector
    for vector in range(vectors):
        held[vector] = splat(0)
        if unknown != FILTERS:
            held[vector] = load_up_to(weights + vector * LANES, lanes)
    for _ in range(pixels):
        for vector in range(vectors):
            x = load_up_to(image + vector * LANES, lanes)
            y = load_up_to(result + vector * LANES, lanes)
            if unknown == IMAGES:
                store_up_to(image + vector * LANES, x + held[vector] * y, lanes)
            elif unknown == FILTERS:
                held[vector] += x * y
            else:
                store_up_to(result + vector * LANES, larger(x + held[vector], y), lanes)
        image, result = image + advance, result + channels
    for vector in range(vectors if unknown == FILTERS else 0):
        x = load_up_to(weights + vector * LANES, lanes)
        store_up_to(weights + vector * LANES, x + held[vector], lanes)


cdef inline void slide_tap(
    const Job* job, Unknown unknown, int64_t tap, int64_t row, float* filters
) noexcept nogil:
    cdef Run run
    if not find_run(job, tap, row, &run):
        return
    cdef int64_t done, remaining = job.channels
    cdef float* image = job.images + run.offset
    cdef float* weights = filters + tap * job.channels
    cdef float* result = job.results + run.first * job.channels
    while remaining > 0:
        if remaining >= SIDE_BY_SIDE * LANES:
            slide_lanes(job, unknown, image, weights, result, run.length, SIDE_BY_SIDE, LANES)
            done = SIDE_BY_SIDE * LANES
        elif remaining >= 2 * LANES:
            slide_lanes(job, unknown, image, weights, result, run.length, 2, LANES)
            done = 2 * LANES
        else:
            slide_lanes(job, unknown, image, weights, result, run.length, 1, remaining)
            done = LANES
        image, weights, result = image + done, weights + done, result + done
        remaining -= done


cdef inline void slide_row(
    const Job* job, Unknown unknown, int64_t row, float* filters
) noexcept nogil:
    cdef int64_t tap
    for tap in range(job.taps):
        slide_tap(job, unknown, tap, row, filters)


cdef inline double row_time(const Job* job) noexcept nogil:
    return job.taps * (10 + 0.5 * job.axes[2].steps * (job.channels // LANES + 1))


cdef void spread_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is a row of the images, which takes from each row of the results that read it."""
    cdef const Job* job = <const Job*>context
    cdef const Axis* height = &job.axes[1]
    cdef int64_t row, tap, position, size = job.axes[2].size * job.channels
    for row in range(start, stop):
        memset(job.images + row * size, 0, size * sizeof(float))
        for tap in range(job.taps):
            position = row % height.size + height.before - tap // job.axes[2].taps * height.dilation
            if 0 <= position < height.steps * height.stride and position % height.stride == 0:
                position = row // height.size * height.steps + position // height.stride
                slide_tap(job, IMAGES, tap, position, job.filters)


cdef class DepthwiseInputGradient(Sliding):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not self.prepare_gradient(call, &job, inputs, outputs, IMAGES, True):
            return DECLINED
        parallel_for(call, spread_rows, &job, job.batch * job.axes[1].size, row_time(&job))
        return DONE


cdef void correlate_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t part, row, rows = rows_of_results(job)
    for part in range(start, stop):
        memset(share_of(job, part), 0, job.filter_size * sizeof(float))
        for row in range(part_start(rows, part, job.parts), part_start(rows, part + 1, job.parts)):
            slide_row(job, FILTERS, row, share_of(job, part))


cdef class DepthwiseFilterGradient(Sliding):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not self.prepare_gradient(call, &job, inputs, outputs, FILTERS, True):
            return DECLINED
        job.parts = call.threads
        cdef double cost = rows_of_results(&job) * row_time(&job)
        return correlate(call, &job, correlate_rows, job.parts, cost)


cdef void dilate_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t row, index, length = job.axes[2].steps * job.channels
    for row in range(start, stop):
        for index in range(length):
            job.results[row * length + index] = -FLT_MAX
        slide_row(job, RESULTS, row, job.filters)


cdef class Dilation(Sliding):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* filters = inputs[1]
        cdef Tensor results
        cdef Job job
        if filters.dtype != FLOAT32 or filters.rank != 3:
            return DECLINED
        if not self.prepare(&job, inputs[0], filters.shape, filters.shape[2], &results):
            return DECLINED
        if job.channels != filters.shape[2]:
            return DECLINED
        allocate(call, outputs, FLOAT32, results.rank, results.shape)
        job.images, job.filters = floats(inputs[0]), floats(filters)
        job.results = floats(outputs)
        parallel_for(call, dilate_rows, &job, rows_of_results(&job), row_time(&job))
        return DONE
