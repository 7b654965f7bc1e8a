"""A convolution, a depthwise one and perhaps a 1 x 1 projection, taken a band of rows at a time.

What passes between them is several times the size of the input and the output, and this way it
never leaves the cache.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memmove

from tensorlet._ext.kernel cimport DECLINED, DONE
from tensorlet._ext.memory cimport allocate, checked_size, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.convolution cimport Convolution, read_windows
from tensorlet._ext.vector.depthwise cimport Job, convolve_depthwise, describe, run_rows
from tensorlet._ext.vector.epilogue cimport Epilogue, Finishing
from tensorlet._ext.vector.gemm cimport (
    Product, Run, add_loop, multiply, multiply_time, no_rows, read_packed, set_matrices,
)
from tensorlet._ext.vector.narrow cimport AnyProduct
from tensorlet._ext.vector.window cimport (
    Axis, Window, fits, output_shape, place, reach, read_window,
)

cdef enum:
    BAND_FLOATS = 16 << 10
    CACHED_FLOATS = 96 << 10

cdef struct Held:  # the rows in one worker's memory, numbered through the whole batch
    int64_t first
    int64_t stop
    char own_cache_line[112]

cdef struct Stages:
    AnyProduct expansion
    int64_t strides[4]  # of its windows
    Tensor expanded  # only its shape is real, until there is memory for it
    Window window  # of the depthwise convolution
    const Tensor* filters
    Epilogue epilogue
    Tensor filtered
    const Product* projection  # or NULL

cdef struct Bands:
    const Stages* stages
    Job depthwise
    int64_t rows  # of the output, in one band
    int64_t count  # in one image
    int64_t pitch  # floats in a row of the expanded image
    int64_t capacity  # such rows in one worker's memory; any filtered ones follow them
    int64_t worker_floats
    float* memory
    Held* held


cdef void expand(
    Call* call, const Stages* stages, int64_t first, int64_t images, int64_t rows, float* target
) noexcept nogil:
    """Some rows of one image, from number `first` in the batch, or all the rows of several."""
    cdef Product product = stages.expansion.product
    cdef const int64_t* shape = &stages.expanded.shape[0]
    product.left += first // shape[1] * stages.strides[0] + first % shape[1] * stages.strides[2]
    product.output, product.first_column, product.stop_column = target, 0, shape[3]
    no_rows(&product.rows)
    add_loop(&product.rows, images, stages.strides[0], rows * shape[2] * shape[3])
    add_loop(&product.rows, rows, stages.strides[2], shape[2] * shape[3])
    add_loop(&product.rows, shape[2], stages.strides[3], shape[3])
    multiply(call, &product)


cdef void project(
    Call* call, Product product, const float* filtered, int64_t first, int64_t pixels
) noexcept nogil:
    cdef int64_t offset = first * product.right.columns
    cdef Run run
    set_matrices(&product, &run, filtered, pixels, product.output + offset)
    if product.epilogue.residual != NULL:
        product.epilogue.residual += offset
    multiply(call, &product)


cdef void run_bands(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Bands bands = (<const Bands*>context)[0]
    cdef const Product* projection = bands.stages.projection
    cdef const Axis* height = &bands.depthwise.height
    cdef float* memory = bands.memory + worker * bands.worker_floats
    cdef float* filtered = memory + bands.capacity * bands.pitch
    cdef Held* held = &bands.held[worker]
    cdef int64_t band, image, top, bottom, first, last, kept, fresh
    cdef int64_t width = bands.depthwise.width.steps
    for band in range(start, stop):
        image, top = band // bands.count, band % bands.count * bands.rows
        bottom = min(top + bands.rows, height.steps)
        first = image * height.size + max(top * height.stride - height.before, 0)
        last = (bottom - 1) * height.stride - height.before + reach(height)
        last = max(image * height.size + min(last, height.size), first)
        kept = min(held.stop, last) - first if held.first <= first < held.stop else 0
        if kept:
            memmove(memory, memory + (first - held.first) * bands.pitch, 4 * kept * bands.pitch)
        held.first, held.stop = first, last
        fresh = first + kept
        expand(NULL, bands.stages, fresh, 1, last - fresh, memory + kept * bands.pitch)
        top, bottom = image * height.steps + top, image * height.steps + bottom
        bands.depthwise.images = memory - first * bands.pitch
        if projection != NULL:
            bands.depthwise.output = filtered - top * width * bands.depthwise.channels
        run_rows(&bands.depthwise, top, bottom)
        if projection != NULL:
            project(NULL, projection[0], filtered, top * width, (bottom - top) * width)


cdef int run_in_bands(Call* call, Stages* stages) except -1 nogil:
    cdef Bands bands
    cdef const Axis* height = &bands.depthwise.height
    cdef int64_t width = stages.expanded.shape[2], channels = stages.expanded.shape[3]
    cdef int worker
    describe(&bands.depthwise, &stages.window, stages.filters, &stages.filtered, &stages.epilogue)
    bands.stages, bands.pitch = stages, width * channels
    bands.rows = min(max(BAND_FLOATS // bands.pitch // height.stride, 2), height.steps)
    bands.count = (height.steps + bands.rows - 1) // bands.rows
    bands.capacity = min((bands.rows - 1) * height.stride + reach(height), height.size)
    bands.worker_floats = bands.capacity * bands.pitch
    if stages.projection != NULL:
        bands.worker_floats += bands.rows * stages.filtered.shape[2] * channels
    bands.memory = <float*>scratch(call, call.threads, bands.worker_floats * sizeof(float))
    bands.held = <Held*>scratch(call, call.threads, sizeof(Held))
    for worker in range(call.threads):
        bands.held[worker].first = bands.held[worker].stop = 0
    parallel_for(call, run_bands, &bands, stages.expanded.shape[0] * bands.count, multiply_time(
        bands.capacity * width, stages.expansion.product.right.depth, channels
    ))
    return DONE


cdef int run_stages(Call* call, Stages* stages) except -1 nogil:
    """Small images stay in the cache as they are, and large weights would not."""
    cdef Tensor* expanded = &stages.expanded
    cdef Tensor* filtered = &stages.filtered
    cdef int64_t weights = stages.expansion.product.right.depth * expanded.shape[3]
    if stages.projection != NULL:
        weights += expanded.shape[3] * stages.projection.right.columns
    if expanded.size > CACHED_FLOATS * call.threads and weights <= CACHED_FLOATS:
        return run_in_bands(call, stages)
    expanded.data = <char*>scratch(call, expanded.size, sizeof(float))
    expand(call, stages, 0, expanded.shape[0], expanded.shape[1], floats(expanded))
    if stages.projection != NULL:
        filtered.data = <char*>scratch(call, filtered.size, sizeof(float))
    convolve_depthwise(call, &stages.window, expanded, stages.filters, filtered, &stages.epilogue)
    if stages.projection != NULL:
        project(call, stages.projection[0], floats(filtered), 0, filtered.size // filtered.shape[3])
    return DONE


cdef inline bint slide(
    Window* window, const Tensor* images, const Tensor* filters, int64_t channels, Tensor* output
) except -1 nogil:
    """Places a window, and gives its result a shape but no memory."""
    if not fits(window, images, filters) or filters.shape[2] != images.shape[3]:
        return False
    if not place(window, &images.shape[1], filters.shape):
        return False
    output[0] = images[0]
    output_shape(window, images.shape[0], channels, output.shape)
    output.size = checked_size(4, output.shape)
    return True


cdef inline int term_count(Finishing kernel) noexcept nogil:
    return kernel.has_offset + kernel.has_scale + kernel.has_shift + kernel.has_residual


@cython.final
cdef class Expansion(Finishing):
    """Takes the inputs of the first convolution, whose kernel is `first`, then the second's."""

    cdef Convolution first
    cdef Window window

    def __init__(self, Convolution first not None, window):
        self.first, self.window = first, read_window(window)
        if first.has_residual or not self.window.rank == first.window.rank == 4:
            raise ValueError("only a plain 2-D expansion can be taken in bands")

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Stages stages
        if not self.prepare(call, inputs, &stages):
            return DECLINED
        allocate(call, outputs, FLOAT32, 4, stages.filtered.shape)
        stages.filtered.data, stages.projection = outputs.data, NULL
        return run_stages(call, &stages)

    cdef bint prepare(self, Call* call, Tensor** inputs, Stages* stages) except -1 nogil:
        cdef Tensor** later = inputs + 3 + term_count(self.first)
        cdef const Tensor* weights = inputs[1]
        cdef Product* product = &stages.expansion.product
        cdef Window window = self.first.window
        stages.window, stages.filters = self.window, later[0]
        if weights.rank != 4:
            return False
        cdef int64_t channels = weights.shape[3]
        return (
            slide(&window, inputs[0], weights, channels, &stages.expanded)
            and slide(&stages.window, &stages.expanded, later[0], channels, &stages.filtered)
            and later[0].shape[3] == 1
            and read_packed(&product.right, inputs[2], weights.size // channels, channels)
            and self.first.read_epilogue(
                call, inputs + 3, &stages.expanded, channels, &product.epilogue
            )
            and self.read_epilogue(call, later + 1, &stages.filtered, channels, &stages.epilogue)
            and read_windows(call, &stages.expansion, window.axes, inputs[0], 1, stages.strides)
        )


@cython.final
cdef class Bottleneck(Finishing):
    """Takes the inputs of an expansion, then the 1 x 1 filters of its projection, and them packed.
    """

    cdef Expansion expansion

    def __init__(self, Expansion expansion not None):
        self.expansion = expansion
        if expansion.has_residual:
            raise ValueError("only a plain expansion can be projected in bands")

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor** later = inputs + 4 + term_count(self.expansion.first)
        cdef Stages stages
        cdef Product projection
        later += term_count(self.expansion)
        if not self.expansion.prepare(call, inputs, &stages) or later[0].rank != 4:
            return DECLINED
        cdef Tensor result = stages.filtered
        cdef int64_t depth = result.shape[3], columns = later[0].shape[3]
        if later[0].shape[2] != depth or not 0 < later[0].size == depth * columns:
            return DECLINED
        result.shape[3] = columns
        allocate(call, outputs, FLOAT32, 4, result.shape)
        if not read_packed(&projection.right, later[1], depth, columns):
            return DECLINED
        if not self.read_epilogue(call, later + 2, outputs, columns, &projection.epilogue):
            return DECLINED
        projection.output, stages.projection = floats(outputs), &projection
        return run_stages(call, &stages)
