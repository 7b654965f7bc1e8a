"""Float32 depthwise convolution: vectors run along the channels, a few pixels at a time."""

cimport cython

from tensorlet._ext.kernel cimport DECLINED, DONE
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, floats
from tensorlet._ext.threads cimport charge, even_parts, parallel_for, part_start
from tensorlet._ext.vector.epilogue cimport (
    Finishing, Terms, apply_terms, complete, finish, terms_of,
)
from tensorlet._ext.vector.lanes cimport LANES, LINE, in_register, load_up_to, prefetch, splat, vec
from tensorlet._ext.vector.window cimport fits, output_shape, place, read_window

cdef enum:
    BAND_ROWS = 7
    CHANNEL_BLOCK = 64
    PIXELS = 7  # with their weights they fit in 16 registers, and usual widths are multiples of it

cdef struct Bands:
    Job job
    int64_t rows
    int64_t count

cdef float ZEROS[LANES]


cdef inline void add_shared_columns(
    vec* sums, const float* row, const float* filters, int64_t column, int64_t width,
    int64_t channels, int64_t lanes, int taps, int stride,
) noexcept nogil:
    """Loads each input once for all the windows that cover it. Only the ends may be padding."""
    cdef vec weights[7]
    cdef vec value
    cdef int tap, position, pixel, span = (PIXELS - 1) * stride + taps
    cdef bint is_inside
    for tap in range(taps):
        weights[tap] = load_up_to(filters + tap * channels, lanes)
    row += column * channels
    for position in range(span):
        is_inside = (
            taps // 2 <= position < span - taps // 2 or <size_t>(column + position) < <size_t>width
        )
        value = in_register(load_up_to(row if is_inside else ZEROS, lanes))
        for pixel in range(PIXELS):
            if 0 <= position - pixel * stride < taps:
                sums[pixel] += value * weights[position - pixel * stride]
        row += channels


cdef inline void add_any_columns(
    vec* sums, const float* row, const float* filters, int64_t column, const Axis* width,
    int64_t channels, int64_t lanes,
) noexcept nogil:
    cdef int64_t tap, position
    cdef const float* source
    cdef vec weights
    cdef int pixel
    for tap in range(width.taps):
        weights = load_up_to(filters + tap * channels, lanes)
        position = column + tap * width.dilation
        for pixel in range(PIXELS):
            source = row + position * channels if <size_t>position < <size_t>width.size else ZEROS
            sums[pixel] += load_up_to(source, lanes) * weights
            position += width.stride


cdef inline void run_vector(
    const Job* job, const Strip* strip, int64_t channel, int64_t lanes, int taps, int stride
) noexcept nogil:
    cdef int64_t channels = job.channels, offset = strip.output + channel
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
    cdef Epilogue epilogue = job.epilogue
    cdef float* output = job.output
    cdef Terms terms = terms_of(&epilogue, channel, lanes)
    for pixel in range(PIXELS):
        if taps or pixel < strip.pixels:
            finish(&epilogue, apply_terms(terms, sums[pixel]), output, offset, lanes)
            offset += channels


cdef inline void run_strip(const Job* job, const Strip* strip, int taps, int stride) noexcept nogil:
    """`taps` and `stride` are constants, or zero for any window."""
    cdef int64_t channel = strip.first_channel
    while channel + LANES <= strip.stop_channel:
        run_vector(job, strip, channel, LANES, taps, stride)
        channel += LANES
    if channel < strip.stop_channel:
        run_vector(job, strip, channel, job.channels % LANES, taps, stride)


cdef void run_any(const Job* job, const Strip* strip) noexcept nogil:
    run_strip(job, strip, 0, 0)


cdef void run_3_by_1(const Job* job, const Strip* strip) noexcept nogil:
    run_strip(job, strip, 3, 1)


cdef void run_3_by_2(const Job* job, const Strip* strip) noexcept nogil:
    run_strip(job, strip, 3, 2)


cdef void run_5_by_1(const Job* job, const Strip* strip) noexcept nogil:
    run_strip(job, strip, 5, 1)


cdef void run_5_by_2(const Job* job, const Strip* strip) noexcept nogil:
    run_strip(job, strip, 5, 2)


cdef void run_7_by_1(const Job* job, const Strip* strip) noexcept nogil:
    run_strip(job, strip, 7, 1)


cdef void choose_strip(Job* job) noexcept nogil:
    cdef int64_t taps = job.width.taps, stride = job.width.stride
    job.kernel = run_any
    if job.width.dilation > 1 or job.width.steps < PIXELS or stride > 2:
        return
    if max(job.width.before, job.width.after) > taps // 2:
        return
    if taps == 3:
        job.kernel = run_3_by_1 if stride == 1 else run_3_by_2
    elif taps == 5:
        job.kernel = run_5_by_1 if stride == 1 else run_5_by_2
    elif taps == 7 and stride == 1:
        job.kernel = run_7_by_1


cdef void run_channels(const Job* job, Strip* strip, int64_t start, int64_t stop) noexcept nogil:
    cdef const Axis* height = &job.height
    cdef int64_t index, top, skipped, number, pixel, length = job.width.steps * job.channels
    for index in range(start, stop):
        top = index % height.steps * height.stride - height.before
        skipped = (max(-top, 0) + height.dilation - 1) // height.dilation
        strip.rows = min(height.taps, (height.size - top + height.dilation - 1) // height.dilation)
        strip.rows -= skipped
        top += index // height.steps * height.size + skipped * height.dilation
        strip.row = job.images + top * job.width.size * job.channels
        strip.filters = job.filters + skipped * job.width.taps * job.channels
        for number in range((job.width.steps + PIXELS - 1) // PIXELS):
            pixel = min(number * PIXELS, job.width.steps - strip.pixels)  # the last one overlaps
            strip.column = pixel * job.width.stride - job.width.before
            strip.output = index * length + pixel * job.channels
            job.kernel(job, strip)


cdef inline void fetch_filters(const Job* job, int64_t channel) noexcept nogil:
    cdef int64_t tap, line
    for tap in range(job.height.taps * job.width.taps if channel < job.channels else 0):
        for line in range(CHANNEL_BLOCK // LINE):
            prefetch(job.filters + tap * job.channels + channel + line * LINE, 0, 3)


cdef void run_rows(const Job* job, int64_t start, int64_t stop) noexcept nogil:
    """Takes a few channels through all the rows, which then find their inputs in the L1 cache."""
    cdef int64_t length = job.width.steps * job.channels
    cdef Strip strip
    strip.pixels, strip.stop_channel = min(job.width.steps, PIXELS), 0
    while strip.stop_channel < job.channels:
        strip.first_channel = strip.stop_channel
        strip.stop_channel = min(strip.first_channel + CHANNEL_BLOCK, job.channels)
        fetch_filters(job, strip.stop_channel)
        run_channels(job, &strip, start, stop)
    complete(&job.epilogue, job.output + start * length, (stop - start) * length)


cdef void run_bands(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Bands* bands = <const Bands*>context
    cdef int64_t band, first
    for band in range(start, stop):
        first = part_start(bands.rows, band, bands.count)
        run_rows(&bands.job, first, part_start(bands.rows, band + 1, bands.count))


cdef void describe(
    Job* job, const Window* window, const Tensor* filters, Tensor* output, const Epilogue* epilogue
) noexcept nogil:
    job.filters, job.output = floats(filters), floats(output)
    job.channels, job.epilogue = output.shape[3], epilogue[0]
    job.height, job.width = window.axes[1], window.axes[2]
    choose_strip(job)


cdef int convolve_depthwise(
    Call* call, const Window* window, const Tensor* images, const Tensor* filters, Tensor* output,
    const Epilogue* epilogue,
) except -1 nogil:
    cdef Bands bands
    cdef Job* job = &bands.job
    cdef int64_t index, copy, multiplier = output.shape[3] // images.shape[3]
    cdef float* repeated
    describe(job, window, filters, output, epilogue)
    job.images = floats(images)
    if multiplier > 1:
        repeated = <float*>scratch(call, images.size, multiplier * sizeof(float))
        charge(call, images.size * multiplier)
        for index in range(images.size):
            for copy in range(multiplier):
                repeated[index * multiplier + copy] = job.images[index]
        job.images = repeated
    bands.rows = output.shape[0] * job.height.steps
    bands.count = min(even_parts(bands.rows, BAND_ROWS, call.threads), bands.rows)
    cdef double vectors = <double>output.size / bands.count / min(job.channels, LANES)
    parallel_for(
        call, run_bands, &bands, bands.count, vectors * (1 + 0.5 * job.height.taps * job.width.taps)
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
        if window.rank != 4 or not fits(&window, images, filters):
            return DECLINED
        if images.shape[3] != filters.shape[2]:
            return DECLINED
        if not place(&window, &images.shape[1], filters.shape):
            return DECLINED
        output_shape(&window, images.shape[0], filters.shape[2] * filters.shape[3], shape)
        allocate(call, outputs, FLOAT32, 4, shape)
        if not self.read_epilogue(call, inputs + 2, outputs, shape[3], &epilogue):
            return DECLINED
        return convolve_depthwise(call, &window, images, filters, outputs, &epilogue)
