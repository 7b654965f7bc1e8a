"""Maxima, means and weighted sums over the cells of an image, and their gradients.

A cell is a window of a pool, a dilation or a depthwise filter, less what hangs over the edge. Any
wide dtype will do; float32 has faster kernels for the commonest of these tasks.
"""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.stdint cimport INT32_MIN, INT64_MIN, int32_t, int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport read_sizes
from tensorlet._ext.memory cimport allocate, checked_size, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, Call, Tensor, is_index, item_size, same_shape,
)
from tensorlet._ext.threads cimport charge, parallel_for
from tensorlet._ext.vector.window cimport Axis, Window, output_shape, place, read_window

from tensorlet.core.errors import UnimplementedError

cpdef enum Task:
    MAXIMUM
    MEAN
    WEIGHTED_SUM
    ARGMAX  # and the maximum; places count from the start of each image
    BATCH_ARGMAX
    AT_MAXIMUM  # picks from a third input, which is shaped like the images
    MAXIMUM_GRADIENT
    FILTER_GRADIENT  # of a dilation
    WEIGHTS_GRADIENT  # the second input is only the shape of the weights
    MEAN_GRADIENT  # from here on, the first input is only the shape of the images
    WEIGHTED_SUM_GRADIENT

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef enum:
    MOST_TAPS = 1 << 24  # any dtype can count so far
    CHUNK = 64  # channels

cdef struct Span:  # a cell along one axis
    int64_t first, count, first_tap

cdef struct Tap:  # offsets, in elements
    int64_t pixel, weight

cdef struct Job:
    Task task
    int dtype
    Axis axes[3]
    Span* spans[3]
    int64_t channels
    const char* source
    const char* filter  # or NULL
    const char* gradient
    char* target
    int64_t* places
    Tap* taps  # `most_taps` for each worker
    int64_t most_taps


cdef inline number lowest(const number* _) noexcept nogil:
    if number is float:
        return -FLT_MAX
    elif number is double:
        return -DBL_MAX
    elif number is int32_t:
        return INT32_MIN
    else:
        return INT64_MIN


cdef inline int64_t list_taps(
    const Job* job, int64_t image, Span planes, Span rows, Span columns, Tap* taps
) noexcept nogil:
    cdef Axis height = job.axes[1], width = job.axes[2]
    cdef int64_t plane, row, column, pixel, weight, count = 0, channels = job.channels
    for plane in range(planes.first, planes.first + planes.count):
        for row in range(rows.count):
            pixel = (image * job.axes[0].size + plane) * height.size + rows.first
            pixel = (pixel + row * height.dilation) * width.size + columns.first
            weight = (rows.first_tap + row) * width.taps + columns.first_tap
            for column in range(columns.count):
                taps[count].pixel = (pixel + column * width.dilation) * channels
                taps[count].weight = (weight + column) * channels
                count += 1
    return count


cdef inline void add_products(
    number* totals, const number* values, const number* weights, int64_t count
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        totals[i] += values[i] * weights[i]


cdef inline void reduce_cell(
    const Job* job, const Tap* taps, int64_t count, number* totals
) noexcept nogil:
    cdef int64_t tap, i, channels = job.channels
    cdef const number* pixel
    cdef const number* weights
    cdef number value = lowest(totals) if job.task == MAXIMUM else 0
    for i in range(channels):
        totals[i] = value
    for tap in range(count):
        pixel = <const number*>job.source + taps[tap].pixel
        if job.task == MEAN:
            for i in range(channels):
                totals[i] += pixel[i]
        elif job.task == WEIGHTED_SUM:
            add_products(totals, pixel, <const number*>job.filter + taps[tap].weight, channels)
        elif job.filter == NULL:
            for i in range(channels):
                totals[i] = pixel[i] if pixel[i] > totals[i] else totals[i]
        else:
            weights = <const number*>job.filter + taps[tap].weight
            for i in range(channels):
                value = pixel[i] + weights[i]
                totals[i] = value if value > totals[i] else totals[i]
    for i in range(channels if job.task == MEAN else 0):
        if number is float or number is double:
            totals[i] /= <number>count
        else:
            totals[i] = totals[i] // count


cdef inline void follow_winners(
    const Job* job, const Tap* taps, int64_t count, int64_t cell, int64_t origin, number* target
) noexcept nogil:
    """Finds each channel's first largest tap, and reports it or gives it the cell's gradient."""
    cdef number[CHUNK] largest, winners, values, leads, zeros
    cdef number mark
    cdef const number* pixel
    cdef const number* weights = zeros
    cdef int64_t chunk, first, width, tap, i, at, offset
    cdef Tap winner
    for chunk in range((job.channels + CHUNK - 1) // CHUNK):
        first = chunk * CHUNK
        width = min(job.channels - first, <int64_t>CHUNK)
        pixel = <const number*>job.source + taps[0].pixel + first
        for i in range(width):
            largest[i], winners[i], zeros[i] = lowest(target) if job.filter else pixel[i], 0, 0
        for tap in range(0 if job.filter else 1, count):
            pixel, mark = <const number*>job.source + taps[tap].pixel + first, <number>tap
            if job.filter:
                weights = <const number*>job.filter + taps[tap].weight + first
            # In one loop, the two choices would become a branch, and keep it from being vectorised.
            for i in range(width):
                values[i] = pixel[i] + weights[i]
                leads[i] = 1 if values[i] > largest[i] else 0
            for i in range(width):
                winners[i] += (mark - winners[i]) * leads[i]
                largest[i] = values[i] if values[i] > largest[i] else largest[i]
        for i in range(width):
            winner, at = taps[<int64_t>winners[i]], first + i
            if job.task == AT_MAXIMUM:
                target[cell + at] = (<const number*>job.gradient)[winner.pixel + at]
            elif job.task < MAXIMUM_GRADIENT:
                target[cell + at] = (<const number*>job.source)[winner.pixel + at]
                job.places[cell + at] = winner.pixel + at - origin
            else:
                offset = winner.weight if job.task == FILTER_GRADIENT else winner.pixel
                target[offset + at] += (<const number*>job.gradient)[cell + at]


cdef inline void share_out(
    const Job* job, const Tap* taps, int64_t count, const number* gradient, number* target
) noexcept nogil:
    cdef number share = <number>(1.0 / count)
    cdef int64_t tap, i, channels = job.channels
    cdef number* pixel
    cdef const number* source
    cdef const number* weights
    for tap in range(count):
        if job.task == WEIGHTS_GRADIENT:
            source = <const number*>job.source + taps[tap].pixel
            add_products(target + taps[tap].weight, gradient, source, channels)
        elif job.filter:
            weights = <const number*>job.filter + taps[tap].weight
            add_products(target + taps[tap].pixel, gradient, weights, channels)
        else:
            pixel = target + taps[tap].pixel
            for i in range(channels):
                pixel[i] += gradient[i] * share


cdef void visit_rows(
    const Job* job, int64_t start, int64_t stop, Tap* taps, number* target
) noexcept nogil:
    """Of cells, counted through all the images."""
    cdef int64_t row, column, slab, image, count, origin, width = job.axes[2].steps
    cdef int64_t cell = start * width * job.channels
    cdef Span planes, rows
    for row in range(start, stop):
        slab, rows = row // job.axes[1].steps, job.spans[1][row % job.axes[1].steps]
        image, planes = slab // job.axes[0].steps, job.spans[0][slab % job.axes[0].steps]
        origin = image * image_size(job) if job.task == ARGMAX else 0
        for column in range(width):
            count = list_taps(job, image, planes, rows, job.spans[2][column], taps)
            if job.task <= WEIGHTED_SUM:
                reduce_cell(job, taps, count, target + cell)
            elif job.task < WEIGHTS_GRADIENT:
                follow_winners(job, taps, count, cell, origin, target)
            elif number is float or number is double:
                share_out(job, taps, count, <const number*>job.gradient + cell, target)
            cell += job.channels


cdef inline int64_t image_size(const Job* job) noexcept nogil:
    return job.axes[0].size * job.axes[1].size * job.axes[2].size * job.channels


cdef void work_on_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Tap* taps = job.taps + worker * job.most_taps
    if job.dtype == FLOAT32:
        visit_rows(job, start, stop, taps, <float*>job.target)
    elif job.dtype == FLOAT64:
        visit_rows(job, start, stop, taps, <double*>job.target)
    elif job.dtype == INT32:
        visit_rows(job, start, stop, taps, <int32_t*>job.target)
    else:
        visit_rows(job, start, stop, taps, <int64_t*>job.target)


cdef void work_on_images(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """Cells overlap, so one thread adds up all the gradient of an image."""
    cdef const Job* job = <const Job*>context
    cdef int64_t rows = job.axes[0].steps * job.axes[1].steps
    cdef int64_t image, size = image_size(job) * item_size(job.dtype)
    for image in range(start, stop):
        memset(job.target + image * size, 0, size)
        work_on_rows(context, image * rows, (image + 1) * rows, worker)


cdef int list_spans(Call* call, Job* job) except -1 nogil:
    """False if a window covers none of the input, or too much of it."""
    cdef int64_t step, start, skipped, stop, most = 1
    cdef int index
    cdef Axis axis
    for index in range(3):
        axis = job.axes[index]
        most *= min(axis.taps, axis.size)
        job.spans[index] = <Span*>scratch(call, axis.steps, sizeof(Span))
        for step in range(axis.steps):
            start = step * axis.stride - axis.before
            skipped = (max(-start, 0) + axis.dilation - 1) // axis.dilation
            stop = min((axis.size - start + axis.dilation - 1) // axis.dilation, axis.taps)
            if stop <= skipped:
                return False
            job.spans[index][step] = Span(start + skipped * axis.dilation, stop - skipped, skipped)
    job.most_taps = most + 8  # workers keep a cache line apart
    return most <= MOST_TAPS


cdef class Cells(Kernel):
    """Takes an op's inputs in order. Without `taps`, the second is a filter for each channel.

    `faster` is a kernel to try first.
    """

    cdef Task task
    cdef Window window
    cdef int64_t taps[3]
    cdef bint has_filter
    cdef Kernel faster

    def __init__(self, Task task, window, taps=(), Kernel faster=None):
        self.task, self.window, self.has_filter = task, read_window(window), not taps
        self.faster = faster or Kernel()
        for axis, count in enumerate(taps):
            self.taps[axis] = count

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if self.faster.run(call, inputs, outputs) == DONE:
            return DONE
        cdef Tensor x = inputs[0][0], filters, pooled
        cdef Job job
        if not self.prepare(&job, inputs, &x, &filters, &pooled) or not list_spans(call, &job):
            return DECLINED
        job.taps = <Tap*>scratch(call, call.threads * job.most_taps, sizeof(Tap))
        cdef int64_t rows = x.shape[0] * job.axes[0].steps * job.axes[1].steps
        cdef double row_cost = job.axes[2].steps * (job.most_taps - 4.0) * (2 + 0.3 * job.channels)
        cdef Tensor* like = &pooled if self.task < MAXIMUM_GRADIENT else &x
        like = &filters if self.task in (FILTER_GRADIENT, WEIGHTS_GRADIENT) else like
        allocate(call, outputs, x.dtype, like.rank, like.shape)
        job.target = outputs.data
        if self.task in (ARGMAX, BATCH_ARGMAX):
            allocate(call, &outputs[1], INT64, like.rank, like.shape)
            job.places = <int64_t*>outputs[1].data
        if self.task < MAXIMUM_GRADIENT:
            parallel_for(call, work_on_rows, &job, rows, row_cost)
        elif like == &filters:
            charge(call, rows * row_cost)
            memset(outputs.data, 0, outputs.size * item_size(x.dtype))
            work_on_rows(&job, 0, rows, 0)
        else:
            parallel_for(call, work_on_images, &job, x.shape[0], rows // x.shape[0] * row_cost)
        return DONE

    cdef int prepare(
        self, Job* job, Tensor** inputs, Tensor* x, Tensor* filters, Tensor* pooled
    ) except -1 nogil:
        """Finds the shapes of the images, the filter and the cells. False if they do not fit."""
        cdef Window window = self.window
        cdef const Tensor* gradient = NULL
        if self.task >= AT_MAXIMUM:
            gradient = inputs[1 if self.task == MEAN_GRADIENT else 2]
        if self.task >= WEIGHTS_GRADIENT and is_index(gradient):
            return False
        if self.task >= MEAN_GRADIENT:
            x.rank = read_sizes(inputs[0], x.shape)
            if x.rank < 0:
                return False
            x.dtype, x.size = gradient.dtype, checked_size(x.rank, x.shape)
        if x.rank != window.rank or not x.size or x.dtype not in (FLOAT32, FLOAT64, INT32, INT64):
            return False
        job.task, job.dtype, job.channels = self.task, x.dtype, x.shape[x.rank - 1]
        job.source, job.filter = x.data, inputs[1].data if self.has_filter else NULL
        if self.has_filter and not (x.rank == 4 and self.fits(inputs[1], job.channels, filters)):
            return False
        if not place(&window, &x.shape[1], &filters.shape[0] if self.has_filter else &self.taps[0]):
            return False
        job.axes, pooled.rank = window.axes, x.rank
        output_shape(&window, x.shape[0], job.channels, pooled.shape)
        if gradient == NULL:
            return True
        job.gradient = gradient.data
        return (gradient.dtype == x.dtype
                and same_shape(x if self.task == AT_MAXIMUM else pooled, gradient)
                and (self.has_filter or same_shape(pooled, inputs[1])))

    cdef bint fits(self, const Tensor* given, int64_t channels, Tensor* filters) noexcept nogil:
        """Finds the filter's shape. Weights have a last axis too, which must be of size one."""
        filters[0] = given[0]
        if self.task == WEIGHTS_GRADIENT:
            filters.rank = read_sizes(given, filters.shape)
        if self.task in (WEIGHTED_SUM, WEIGHTED_SUM_GRADIENT, WEIGHTS_GRADIENT):
            return filters.rank == 4 and filters.shape[2] == channels and filters.shape[3] == 1
        return filters.rank == 3 and filters.shape[2] == channels


def pool_between(images, int dtype, rows, columns, result, Task task, gradient=None):
    """Fills `result` with the maxima or the means of cells of any sizes, or adds a gradient to it.

    `rows` and `columns` are int64 matrices of Spans that lie inside the images. All are contiguous.
    """
    largest = int(rows[:, 1].max()) * int(columns[:, 1].max())
    if task == MAXIMUM_GRADIENT and largest > MOST_TAPS:
        raise UnimplementedError(f"the gradient of a cell of {largest:,} pixels is not supported")
    cdef Job job
    cdef Span plane = Span(0, 1, 0)
    job.task, job.dtype, job.channels, job.filter = task, dtype, images.shape[3], NULL
    job.source, job.target = <char*><size_t>images.ctypes.data, <char*><size_t>result.ctypes.data
    job.gradient = NULL if gradient is None else <char*><size_t>gradient.ctypes.data
    job.axes[0], job.spans[0] = Axis(1, 1, 0, 0, 1, 1, 1), &plane
    for axis, spans in (1, rows), (2, columns):
        job.axes[axis] = Axis(1, 1, 0, 0, 1, images.shape[axis], len(spans))
        job.spans[axis] = <Span*><size_t>spans.ctypes.data
    room = bytearray(largest * sizeof(Tap))
    job.taps, job.most_taps = <Tap*><char*>room, 0
    cdef int64_t count = len(images) * len(rows)
    with nogil:
        work_on_rows(&job, 0, count, 0)
