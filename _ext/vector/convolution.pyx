"""Convolution and its transpose, as matrix products that read the images in place."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE
from tensorlet._ext.memory cimport allocate, checked_size, may_overwrite, release, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats, integer_at, is_index, share
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.depthwise cimport convolve_depthwise
from tensorlet._ext.vector.epilogue cimport Finishing
from tensorlet._ext.vector.gemm cimport (
    BYTES, FLOATS, Product, Run, add_loop, no_rows, packed_layout, set_matrices,
)
from tensorlet._ext.vector.lanes cimport LANES
from tensorlet._ext.vector.narrow cimport AnyProduct, multiply_any, read_weights
from tensorlet._ext.vector.rounding cimport choose_grids, round_pixels, round_rows
from tensorlet._ext.vector.window cimport (
    Axis, Window, fits, output_shape, place, reach, read_window,
)

cdef float ZEROS[4 * LANES]

cdef struct Canvas:  # images with zeros around them, in the words of a product's format
    float* data
    const float* source
    const AnyProduct* job
    int64_t groups
    int64_t before[3]
    int64_t inner[3]
    int64_t shape[5]
    int64_t strides[4]  # of the batch and the spatial axes


cdef void paint_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Canvas* canvas = <const Canvas*>context
    cdef int64_t channels = canvas.shape[4], length = canvas.inner[2] * channels
    cdef int64_t margin = canvas.before[2] * channels, pitch = canvas.strides[2]
    cdef const AnyProduct* job = canvas.job
    cdef int64_t index, image, plane, row, pixels = canvas.inner[2] * canvas.groups
    cdef int zero
    cdef float* target
    for index in range(start, stop):
        target = canvas.data + index * pitch
        row = index % canvas.shape[2] - canvas.before[1]
        plane = index // canvas.shape[2] % canvas.shape[1] - canvas.before[0]
        image = index // canvas.shape[2] // canvas.shape[1]
        zero = <int>job.grids[image].zero if job.product.right.format == BYTES else 0
        if not (0 <= row < canvas.inner[1] and 0 <= plane < canvas.inner[0]):
            memset(target, zero, pitch * sizeof(float))
            continue
        row += (image * canvas.inner[0] + plane) * canvas.inner[1]
        memset(target, zero, margin * sizeof(float))
        if job.product.right.format == FLOATS:
            memcpy(target + margin, canvas.source + row * length, length * sizeof(float))
        else:
            row *= pixels * job.weights.channels
            round_pixels(job, job.grids[image], canvas.source + row, pixels, target + margin)
        memset(target + margin + length, zero, (pitch - margin - length) * sizeof(float))


cdef bint frame(
    Call* call, Canvas* canvas, AnyProduct* job, const Tensor* images, const Axis* axes,
    int64_t groups,
) except -1 nogil:
    """Pads the images as `axes` say, copying them only if it must. False if they cannot be rounded.
    """
    cdef bint is_narrow = job.product.right.format != FLOATS
    cdef int64_t pixels = axes[0].size * axes[1].size * axes[2].size * groups
    cdef double cost
    cdef int index
    canvas.job, canvas.groups = job, groups
    canvas.shape[0], canvas.shape[4] = images.shape[0], images.shape[images.rank - 1]
    if is_narrow:
        canvas.shape[4] = groups * job.weights.tap_words
        if not choose_grids(call, job, floats(images), images.shape[0], pixels):
            return False
    for index in range(3):
        canvas.before[index], canvas.inner[index] = axes[index].before, axes[index].size
        canvas.shape[index + 1] = axes[index].before + axes[index].size + axes[index].after
    cdef int64_t size = checked_size(5, canvas.shape)
    canvas.strides[3] = canvas.shape[4]
    for index in range(2, -1, -1):
        canvas.strides[index] = canvas.strides[index + 1] * canvas.shape[index + 1]
    canvas.source = canvas.data = floats(images)
    if is_narrow or size > images.size:
        canvas.data = <float*>scratch(call, size, sizeof(float))
        cost = canvas.strides[2] * (0.5 if is_narrow else 0.125)
        parallel_for(call, paint_rows, canvas, size // canvas.strides[2], cost)
    return True


cdef inline void add_run(
    Product* product, int64_t offset, int64_t depth, int64_t length
) noexcept nogil:
    cdef Run* last = <Run*>product.runs + product.run_count - 1
    if product.run_count and offset - last.offset == last.length == depth - last.depth:
        last.length += length
    else:
        last[1] = Run(offset, depth, length)
        product.run_count += 1


cdef class Convolution(Finishing):
    """Takes images, filters, and the filters packed. Fewer filter channels mean groups."""

    def __init__(self, window):
        self.window = read_window(window)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return self.run_with(call, inputs, inputs[2], outputs)

    cdef int run_with(
        self, Call* call, Tensor** inputs, const Tensor* panels, Tensor* outputs
    ) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef const Tensor* filters = inputs[1]
        cdef Window window = self.window
        cdef int rank = window.rank
        cdef int64_t shape[5]
        cdef AnyProduct job
        cdef Product* product = &job.product
        if not fits(&window, images, filters):
            return DECLINED
        cdef int64_t depth = filters.shape[rank - 2], columns = filters.shape[rank - 1]
        cdef int64_t groups = images.shape[rank - 1] // depth
        if groups * depth != images.shape[rank - 1] or columns % groups:
            return DECLINED
        if not place(&window, &images.shape[1], filters.shape):
            return DECLINED
        output_shape(&window, images.shape[0], columns, shape)
        allocate(call, outputs, FLOAT32, rank, shape)
        if not read_weights(&job, panels, filters.size // columns // depth, depth, columns):
            return DECLINED
        if not self.read_epilogue(call, inputs + 3, outputs, columns, &product.epilogue):
            return DECLINED
        if depth == 1 and groups > 1 and rank == 4:
            return convolve_depthwise(call, &window, images, filters, outputs, &product.epilogue)
        cdef bint writes_once = product.right.depth <= product.right.block_depth
        writes_once &= outputs.size > columns  # a lone row of bytes is summed in two parts
        if self.has_residual and is_pointwise(window.axes) and writes_once:
            take_over(call, inputs, 3 + self.has_offset + self.has_scale + self.has_shift, outputs)
        product.output = floats(outputs)
        if product.right.format != FLOATS and groups == 1 and is_pointwise(window.axes):
            return convolve_pixels(call, &job, images)
        return convolve(call, &job, window.axes, images, groups)


cdef inline bint is_pointwise(const Axis* axes) noexcept nogil:
    cdef int index
    for index in range(3):
        if axes[index].taps * axes[index].stride > 1 or axes[index].before or axes[index].after:
            return False
    return True


cdef void take_over(Call* call, Tensor** inputs, int residual, Tensor* output) noexcept nogil:
    """Puts the output in the residual's place if it may, which saves fetching another tensor."""
    if may_overwrite(call, inputs, residual) and inputs[residual].buffer != inputs[0].buffer:
        release(call, output)
        share(output, inputs[residual])


cdef int convolve_pixels(Call* call, AnyProduct* job, const Tensor* images) except -1 nogil:
    """As a dense layer, where each pixel is rounded to grids of its own."""
    cdef int64_t pixels = images.size // job.weights.channels
    cdef Run run
    set_matrices(&job.product, &run, floats(images), pixels, job.product.output)
    if not round_rows(call, job, pixels):
        return DECLINED
    multiply_any(call, job)
    return DONE


cdef bint read_windows(
    Call* call, AnyProduct* job, const Axis* axes, const Tensor* images, int64_t groups,
    int64_t* strides,
) except -1 nogil:
    cdef Product* product = &job.product
    cdef Canvas canvas
    if not frame(call, &canvas, job, images, axes, groups):
        return False
    cdef int64_t plane, row, offset, depth = 0, channels = canvas.shape[4] // groups
    cdef int index
    strides[0] = canvas.strides[0]
    for index in range(3):
        strides[index + 1] = axes[index].stride * canvas.strides[index + 1]
    product.runs = <Run*>scratch(call, product.right.depth // channels, sizeof(Run))
    product.left, product.run_count, product.left_step = canvas.data, 0, 1
    for plane in range(axes[0].taps):
        for row in range(axes[1].taps):
            offset = plane * axes[0].dilation * canvas.strides[1]
            offset += row * axes[1].dilation * canvas.strides[2]
            for _ in range(axes[2].taps):
                add_run(product, offset, depth, channels)
                offset += axes[2].dilation * canvas.strides[3]
                depth += channels
    return True


cdef int convolve(
    Call* call, AnyProduct* job, const Axis* axes, const Tensor* images, int64_t groups
) except -1 nogil:
    cdef Product* product = &job.product
    cdef int64_t strides[4]
    if not read_windows(call, job, axes, images, groups, strides):
        return DECLINED
    cdef int64_t group, columns = product.right.columns
    cdef int64_t channels = product.right.depth // (axes[0].taps * axes[1].taps * axes[2].taps)
    cdef int64_t stride = axes[0].steps * axes[1].steps * axes[2].steps * columns
    cdef int index
    no_rows(&product.rows)
    add_loop(&product.rows, images.shape[0], strides[0], stride)
    for index in range(3):
        stride //= axes[index].steps
        add_loop(&product.rows, axes[index].steps, strides[index + 1], stride)
    job.rows_per_grid = product.rows.count // images.shape[0]
    for group in range(groups):
        product.first_column = group * (columns // groups)
        product.stop_column = product.first_column + columns // groups
        multiply_any(call, job)
        product.left += channels
    return DONE


@cython.final
cdef class TransposedConvolution(Finishing):
    """Takes images, filters, the filters packed transposed, and the shape of the result.

    Output positions that are equal modulo the stride meet the same taps, so each such phase is an
    ordinary convolution and no zeros are multiplied.
    """

    cdef Window window

    def __init__(self, window):
        self.window = read_window(window)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef const Tensor* filters = inputs[1]
        cdef Window window = self.window
        cdef int index, rank = window.rank
        cdef int64_t shape[5]
        cdef int64_t expected[5]
        cdef AnyProduct job
        cdef Product* product = &job.product
        if not fits(&window, images, filters):
            return DECLINED
        if not is_index(inputs[3]) or inputs[3].rank != 1 or inputs[3].size != rank:
            return DECLINED
        for index in range(rank):
            shape[index] = integer_at(inputs[3], index)
        checked_size(rank, shape)
        cdef int64_t columns = shape[rank - 1]
        if columns != filters.shape[rank - 2] or not place(&window, &shape[1], filters.shape):
            return DECLINED
        output_shape(&window, shape[0], filters.shape[rank - 1], expected)
        for index in range(rank):
            if images.shape[index] != expected[index]:
                return DECLINED
        allocate(call, outputs, FLOAT32, rank, shape)
        cdef int64_t depth = filters.shape[rank - 1]
        if not read_weights(&job, inputs[2], filters.size // columns // depth, depth, columns):
            return DECLINED
        if product.right.format == BYTES:  # whose zero is taken out for all the taps at once
            return DECLINED
        if not self.read_epilogue(call, inputs + 4, outputs, columns, &product.epilogue):
            return DECLINED
        product.output = floats(outputs)
        return convolve_phases(call, &job, window.axes, images)


cdef int convolve_phases(
    Call* call, AnyProduct* job, const Axis* axes, const Tensor* images
) except -1 nogil:
    cdef Product* product = &job.product
    cdef Canvas canvas
    cdef const Axis* axis
    cdef Axis margins[3]
    cdef int64_t phase[3]
    cdef int64_t plane, row, column
    cdef int index
    for index in range(3):
        axis = &axes[index]
        margins[index].size = axis.steps
        margins[index].before = max(reach(axis) - 1 - axis.before, 0) // axis.stride
        margins[index].after = max((axis.before + axis.size - 1) // axis.stride + 1 - axis.steps, 0)
    if not frame(call, &canvas, job, images, margins, 1):
        return DECLINED
    product.left, product.left_step = canvas.data, 1
    product.first_column, product.stop_column = 0, product.right.columns
    product.runs = <Run*>scratch(call, product.right.depth // canvas.shape[4], sizeof(Run))
    for plane in range(min(axes[0].stride, axes[0].size)):
        for row in range(min(axes[1].stride, axes[1].size)):
            for column in range(min(axes[2].stride, axes[2].size)):
                phase[0], phase[1], phase[2] = plane, row, column
                convolve_phase(call, job[0], axes, &canvas, phase)
    return DONE


cdef void convolve_phase(
    Call* call, AnyProduct job, const Axis* axes, const Canvas* canvas, const int64_t* phase
) noexcept nogil:
    cdef Product* product = &job.product
    cdef int64_t stride = axes[0].size * axes[1].size * axes[2].size * product.right.columns
    cdef const Axis* axis
    cdef int64_t tap, rest, position, count, offset = 0
    cdef int index
    no_rows(&product.rows)
    add_loop(&product.rows, canvas.shape[0], canvas.strides[0], stride)
    for index in range(3):
        stride //= axes[index].size
        count = (axes[index].size - phase[index] - 1) // axes[index].stride + 1
        add_loop(&product.rows, count, canvas.strides[index + 1], stride * axes[index].stride)
        offset += phase[index] * stride
    product.output += offset
    if product.epilogue.residual != NULL:
        product.epilogue.residual += offset
    product.run_count = 0
    for tap in range(product.right.depth // canvas.shape[4]):
        rest, offset = tap, 0
        for index in range(2, -1, -1):
            axis = &axes[index]
            position = phase[index] + axis.before - rest % axis.taps * axis.dilation
            if position % axis.stride:
                break
            offset += (position // axis.stride + canvas.before[index]) * canvas.strides[index + 1]
            rest //= axis.taps
        else:
            add_run(product, offset, tap * canvas.shape[4], canvas.shape[4])
    if not product.run_count:  # no tap lands on this phase, so it has only the epilogue
        product.left, product.right = ZEROS, packed_layout(ZEROS, 0, product.right.columns)
        add_run(product, 0, 0, 1)
        for index in range(product.rows.rank):
            product.rows.left_strides[index] = 0
    job.rows_per_grid = product.rows.count // canvas.shape[0]
    multiply_any(call, &job)
