"""Float32 kernels that take a window one tap at a time: convolution gradients, and dilation.

Each tap meets a box of the images, so nothing has to be padded.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport read_sizes
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats, same_shape
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport no_epilogue
from tensorlet._ext.vector.gemm cimport (
    Packed, Product, Run, add_loop, multiply, multiply_time, no_rows, pack, packed_layout,
    packed_size,
)
from tensorlet._ext.vector.lanes cimport LANES, larger, load_up_to, splat, store_up_to, vec
from tensorlet._ext.vector.window cimport Axis, Window, output_shape, place, read_window

cdef enum:
    BLOCK_CHANNELS = 72

cdef enum Unknown:  # the one of a convolution's three tensors that is computed from the others
    IMAGES
    FILTERS
    RESULTS

cdef struct Overlap:  # the steps at which a tap falls on the images, and not on padding
    int64_t first
    int64_t stop
    int64_t offset  # step i meets position i * stride + offset

cdef struct Job:
    Axis axes[3]
    int64_t batch
    int64_t channels
    int64_t taps
    float* images
    float* filters
    float* results  # or their gradient
    Packed packed  # the results
    Run* runs  # for each worker, one for each row of the results


cdef inline Overlap overlap(const Axis* axis, int64_t tap) noexcept nogil:
    cdef int64_t offset = tap * axis.dilation - axis.before
    cdef int64_t first = (max(-offset, 0) + axis.stride - 1) // axis.stride
    cdef int64_t stop = (max(axis.size - offset, 0) + axis.stride - 1) // axis.stride
    return Overlap(first, min(stop, axis.steps), offset)


cdef inline int64_t rows_of_results(const Job* job) noexcept nogil:
    return job.batch * job.axes[0].steps * job.axes[1].steps


cdef int64_t list_runs(
    const Job* job, int64_t tap, int64_t first_row, int64_t stop_row, Run* runs
) noexcept nogil:
    """For rows of the results: the floats that a tap meets in the images, and at which pixels."""
    cdef const Axis* depth = &job.axes[0]
    cdef const Axis* height = &job.axes[1]
    cdef const Axis* width = &job.axes[2]
    cdef Overlap planes = overlap(depth, tap // width.taps // height.taps)
    cdef Overlap rows = overlap(height, tap // width.taps % height.taps)
    cdef Overlap columns = overlap(width, tap % width.taps)
    cdef int64_t index, plane, row, at, count = 0
    if columns.first >= columns.stop:
        return 0
    for index in range(first_row, stop_row):
        plane, row = index // height.steps % depth.steps, index % height.steps
        if planes.first <= plane < planes.stop and rows.first <= row < rows.stop:
            at = index // height.steps // depth.steps
            at = at * depth.size + plane * depth.stride + planes.offset
            at = at * height.size + row * height.stride + rows.offset
            at = at * width.size + columns.first * width.stride + columns.offset
            runs[count] = Run(
                at * job.channels, index * width.steps + columns.first, columns.stop - columns.first
            )
            count += 1
    return count


cdef class Sliding(Kernel):
    cdef Window window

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
        job.results = floats(inputs[2])
        return True


cdef void pack_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t width = job.axes[2].steps, columns = job.packed.columns
    pack(
        &job.packed, 0, job.packed.panels, start * width, (stop - start) * width,
        job.results + start * width * columns, columns, 1,
    )


cdef void multiply_taps(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is one tap of one block of the images' channels."""
    cdef const Job* job = <const Job*>context
    cdef Run* runs = job.runs + worker * rows_of_results(job)
    cdef int64_t item, tap, channel, count, columns = job.packed.columns
    cdef Product product
    product.runs, product.left_step = runs, job.axes[2].stride * job.channels
    product.right, product.epilogue = job.packed, no_epilogue()
    product.first_column, product.stop_column = 0, columns
    for item in range(start, stop):
        tap, channel = item % job.taps, item // job.taps * BLOCK_CHANNELS
        count = min(job.channels - channel, <int64_t>BLOCK_CHANNELS)
        product.left = job.images + channel
        product.output = job.filters + (tap * job.channels + channel) * columns
        product.run_count = list_runs(job, tap, 0, rows_of_results(job), runs)
        no_rows(&product.rows)
        add_loop(&product.rows, count, 1, columns)
        if product.run_count:
            multiply(NULL, &product)
        else:
            memset(product.output, 0, count * columns * sizeof(float))


cdef class FilterGradient(Sliding):
    """For each tap, it is a product over all the pixels."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not self.prepare_gradient(call, &job, inputs, outputs, FILTERS, False):
            return DECLINED
        cdef int64_t rows = rows_of_results(&job), columns = outputs.shape[outputs.rank - 1]
        job.packed = packed_layout(job.results, rows * job.axes[2].steps, columns)
        if job.packed.width != columns:  # or else the gradient is one panel as it stands
            job.packed.data = <float*>scratch(call, packed_size(&job.packed), sizeof(float))
            parallel_for(call, pack_rows, &job, rows, job.axes[2].steps * columns / 8.0)
        job.runs = <Run*>scratch(call, rows, call.threads * sizeof(Run))
        cdef int64_t blocks = (job.channels - 1) // BLOCK_CHANNELS + 1
        parallel_for(
            call, multiply_taps, &job, blocks * job.taps,
            multiply_time(job.channels // blocks, job.packed.depth, columns),
        )
        return DONE


cdef inline void slide_lanes(
    const Job* job, Unknown unknown, float* image, float* weights, float* result, int64_t pixels,
    int64_t lanes,
) noexcept nogil:
    cdef int64_t channels = job.channels, advance = job.axes[2].stride * channels
    cdef vec weight = load_up_to(weights, lanes), total = splat(0), x, y
    for _ in range(pixels):
        x, y = load_up_to(image, lanes), load_up_to(result, lanes)
        if unknown == IMAGES:
            store_up_to(image, x + weight * y, lanes)
        elif unknown == FILTERS:
            total += x * y
        else:
            store_up_to(result, larger(x + weight, y), lanes)
        image, result = image + advance, result + channels
    if unknown == FILTERS:
        store_up_to(weights, weight + total, lanes)


cdef inline void slide_row(
    const Job* job, Unknown unknown, int64_t row, float* filters
) noexcept nogil:
    cdef int64_t tap, channel, channels = job.channels
    cdef Run run
    for tap in range(job.taps):
        channel = 0 if list_runs(job, tap, row, row + 1, &run) else channels
        while channel < channels:
            slide_lanes(
                job, unknown, job.images + run.offset + channel, filters + tap * channels + channel,
                job.results + run.depth * channels + channel, run.length, channels - channel,
            )
            channel += LANES


cdef inline double row_time(const Job* job) noexcept nogil:
    return job.taps * (10 + 0.5 * job.axes[2].steps * (job.channels // LANES + 1))


cdef void spread_images(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t image, row, size = job.axes[1].size * job.axes[2].size * job.channels
    for image in range(start, stop):
        memset(job.images + image * size, 0, size * sizeof(float))
        for row in range(job.axes[1].steps):
            slide_row(job, IMAGES, image * job.axes[1].steps + row, job.filters)


cdef class DepthwiseInputGradient(Sliding):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not self.prepare_gradient(call, &job, inputs, outputs, IMAGES, True):
            return DECLINED
        parallel_for(call, spread_images, &job, job.batch, job.axes[1].steps * row_time(&job))
        return DONE


cdef void correlate_images(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """Each image gets filters of its own."""
    cdef const Job* job = <const Job*>context
    cdef int64_t row, rows = job.axes[1].steps, size = job.taps * job.channels
    memset(job.filters + start * size, 0, (stop - start) * size * sizeof(float))
    for row in range(start * rows, stop * rows):
        slide_row(job, FILTERS, row, job.filters + row // rows * size)


cdef class DepthwiseFilterGradient(Sliding):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not self.prepare_gradient(call, &job, inputs, outputs, FILTERS, True):
            return DECLINED
        cdef int64_t image, index, size = outputs.size
        cdef float* totals = <float*>memset(outputs.data, 0, size * sizeof(float))
        job.filters = <float*>scratch(call, job.batch, size * sizeof(float))
        parallel_for(call, correlate_images, &job, job.batch, job.axes[1].steps * row_time(&job))
        for image in range(job.batch):
            for index in range(size):
                totals[index] += job.filters[image * size + index]
        return DONE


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
