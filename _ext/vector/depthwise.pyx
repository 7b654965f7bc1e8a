"""Float32 depthwise convolution: vectors run along the channels, a few pixels at a time."""

cimport cython
from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32
from tensorlet._ext.threads cimport charge, parallel_for
from tensorlet._ext.vector.epilogue cimport Finishing, finish
from tensorlet._ext.vector.lanes cimport LANES, load_up_to, splat, store_up_to, vec
from tensorlet._ext.vector.window cimport Axis, output_shape, place, read_window

cdef enum:
    PIXELS = 7  # with their weights they fit in 16 registers, and usual widths are multiples of it

cdef struct Job:
    const float* images
    const float* filters
    float* output
    int64_t channels
    Axis height
    Axis width
    Epilogue epilogue

cdef struct Strip:  # some pixels of one output row
    const float* row  # the first input row that the window covers
    const float* filters  # the weights for that row
    int64_t rows
    int64_t column  # the input column of the first tap, which may lie in the padding
    int64_t output  # an offset
    int64_t pixels


cdef inline void add_shared_columns(
    vec* sums, const float* row, const float* filters, int64_t column, int64_t width,
    int64_t channels, int64_t lanes, int taps, int stride,
) noexcept nogil:
    """Loads each input once for all the windows that cover it. `taps` and `stride` are constants."""
    cdef vec weights[7]
    cdef vec value
    cdef int tap, position, pixel
    for tap in range(taps):
        weights[tap] = load_up_to(filters + tap * channels, lanes)
    row += column * channels
    for position in range((PIXELS - 1) * stride + taps):
        if <size_t>(column + position) < <size_t>width:
            value = load_up_to(row, lanes)
            for pixel in range(PIXELS):
                if 0 <= position - pixel * stride < taps:
                    sums[pixel] += value * weights[position - pixel * stride]
        row += channels


cdef inline void add_any_columns(
    vec* sums, const float* row, const float* filters, int64_t column, const Axis* width,
    int64_t channels, int64_t lanes,
) noexcept nogil:
    cdef int64_t tap, position
    cdef vec weights
    cdef int pixel
    for tap in range(width.taps):
        weights = load_up_to(filters + tap * channels, lanes)
        for pixel in range(PIXELS):
            position = column + pixel * width.stride + tap * width.dilation
            if 0 <= position < width.size:
                sums[pixel] += load_up_to(row + position * channels, lanes) * weights


cdef inline void run_vector(
    const Job* job, const Strip* strip, int64_t channel, int64_t lanes, int taps, int stride
) noexcept nogil:
    cdef int64_t channels = job.channels, offset = strip.output
    cdef const float* row = strip.row + channel
    cdef const float* filters = strip.filters + channel
    cdef vec sums[PIXELS]
    cdef int pixel
    for pixel in range(PIXELS):
        sums[pixel] = splat(0)
    for _ in range(strip.rows):
        if taps:
            add_shared_columns(
                sums, row, filters, strip.column, job.width.size, channels, lanes, taps, stride
            )
        else:
            add_any_columns(sums, row, filters, strip.column, &job.width, channels, lanes)
        row += job.height.dilation * job.width.size * channels
        filters += job.width.taps * channels
    for pixel in range(PIXELS):
        if pixel < strip.pixels:
            sums[pixel] = finish(&job.epilogue, sums[pixel], offset, channel, lanes)
            store_up_to(job.output + offset + channel, sums[pixel], lanes)
            offset += channels


cdef inline void run_row(const Job* shared, Strip strip, int taps, int stride) noexcept nogil:
    cdef Job job = shared[0]  # a copy, which the compiler knows that stores cannot change
    cdef int64_t channel, remaining = job.width.steps
    while remaining > 0:
        strip.pixels, channel = min(remaining, PIXELS), 0
        while channel + LANES <= job.channels:
            run_vector(&job, &strip, channel, LANES, taps, stride)
            channel += LANES
        if channel < job.channels:
            run_vector(&job, &strip, channel, job.channels - channel, taps, stride)
        remaining -= PIXELS
        strip.column += PIXELS * job.width.stride
        strip.output += PIXELS * job.channels


cdef void run_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const Axis* height = &job.height
    cdef int64_t index, top, skipped, taps = job.width.taps if job.width.dilation == 1 else 0
    cdef int64_t stride = job.width.stride
    cdef Strip strip
    for index in range(start, stop):
        top = index % height.steps * height.stride - height.before
        skipped = (max(-top, 0) + height.dilation - 1) // height.dilation
        strip.rows = min(height.taps, (height.size - top + height.dilation - 1) // height.dilation)
        strip.rows -= skipped
        top += index // height.steps * height.size + skipped * height.dilation
        strip.row = job.images + top * job.width.size * job.channels
        strip.filters = job.filters + skipped * job.width.taps * job.channels
        strip.column, strip.output = -job.width.before, index * job.width.steps * job.channels
        if taps == 3 and stride == 1:
            run_row(job, strip, 3, 1)
        elif taps == 3 and stride == 2:
            run_row(job, strip, 3, 2)
        elif taps == 5 and stride == 1:
            run_row(job, strip, 5, 1)
        elif taps == 7 and stride == 1:
            run_row(job, strip, 7, 1)
        else:
            run_row(job, strip, 0, 0)


cdef int convolve_depthwise(
    Call* call, const Window* window, const Tensor* images, const Tensor* filters, Tensor* output,
    const Epilogue* epilogue,
) except -1 nogil:
    cdef Job job = Job(
        <const float*>images.data, <const float*>filters.data, <float*>output.data,
        output.shape[3], window.axes[1], window.axes[2], epilogue[0],
    )
    cdef int64_t index, copy, multiplier = output.shape[3] // images.shape[3]
    cdef float* repeated
    if multiplier > 1:
        repeated = <float*>scratch(call, images.size, multiplier * sizeof(float))
        charge(call, images.size * multiplier)
        for index in range(images.size):
            for copy in range(multiplier):
                repeated[index * multiplier + copy] = job.images[index]
        job.images = repeated
    cdef double vectors = job.width.steps * ((job.channels + LANES - 1) // LANES)
    parallel_for(
        call, run_rows, &job, output.shape[0] * job.height.steps,
        vectors * (1 + 0.2 * job.height.taps * job.width.taps),
    )
    return DONE


@cython.final
cdef class Depthwise(Finishing):
    cdef Window window

    def __init__(self, window):
        self.window = read_window(window)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef const Tensor* filters = inputs[1]
        cdef Window window = self.window
        cdef int64_t shape[4]
        cdef Epilogue epilogue
        if images.rank != 4 or filters.rank != 4 or not images.size or not filters.size:
            return DECLINED
        if images.shape[3] != filters.shape[2] or not place(&window, &images.shape[1], filters.shape):
            return DECLINED
        output_shape(&window, images.shape[0], filters.shape[2] * filters.shape[3], shape)
        allocate(call, outputs, FLOAT32, 4, shape)
        if not self.read_epilogue(call, inputs + 2, outputs, shape[3], &epilogue):
            return DECLINED
        return convolve_depthwise(call, &window, images, filters, outputs, &epilogue)
