"""Products with weights that are packed beforehand."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, release, scratch
from tensorlet._ext.script cimport Sizes, add_order
from tensorlet._ext.tensor cimport FLOAT32, MAX_RANK, Call, Tensor, extent, floats
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.gemm cimport (
    FLOATS, Packed, Product, finite_flag, format_of, multiply, pack, packed_layout,
    packed_size, read_packed, set_matrices,
)
from tensorlet._ext.vector.gemv cimport multiply_row
from tensorlet._ext.vector.lanes cimport LANES, equal, isplat, ivec, lane_bits, load, splat, vec
from tensorlet._ext.vector.narrow cimport multiply_any, read_weights
from tensorlet._ext.vector.rounding cimport round_rows
from tensorlet._ext.vector.unpacked cimport MOST_UNPACKED_ROWS, multiply_unpacked

cdef struct Packing:
    Packed target
    const float* source
    int64_t length  # the rows of one matrix; the matrices are packed one below the other
    bint transposed


cdef bint is_finite(const float* values, int64_t count) noexcept nogil:
    cdef ivec unequal = isplat(0)
    cdef vec value
    cdef int64_t index
    for index in range(count // LANES):
        value = load(values + index * LANES)
        unequal |= ~equal(value - value, splat(0))
    return not lane_bits(unequal)


cdef void pack_panels(void* context, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Packing* job = <const Packing*>context
    cdef int64_t matrix, columns = job.target.columns, size = job.target.depth * job.target.width
    for matrix in range(job.target.depth // job.length):
        pack(
            &job.target, first, stop, matrix * job.length, job.length,
            job.source + matrix * job.length * columns,
            1 if job.transposed else columns, job.length if job.transposed else 1,
        )
    if not is_finite(job.target.data + first * size, (stop - first) * size):
        finite_flag(&job.target)[0] = False


cdef int pack_weights(
    Call* call, const Tensor* weights, int column_axes, bint transposed, Tensor* panels
) except -1 nogil:
    cdef int split = weights.rank - column_axes
    cdef int64_t size = 0, columns
    cdef Packing job
    if split < 1 or not weights.size:
        return allocate(call, panels, FLOAT32, 1, &size)
    columns = extent(weights, split - transposed, weights.rank - transposed)
    job.target = packed_layout(NULL, weights.size // columns, columns)
    size = packed_size(&job.target)
    allocate(call, panels, FLOAT32, 1, &size)
    job.target.data, job.source, job.transposed = floats(panels), floats(weights), transposed
    job.length = weights.shape[split] if transposed else job.target.depth
    memset(job.target.data + size - LANES, 0, LANES * sizeof(float))
    finite_flag(&job.target)[0] = True
    cdef double nanoseconds = job.target.depth * job.target.width / 4.0
    parallel_for(call, pack_panels, &job, job.target.panels, nanoseconds)
    return DONE


@cython.final
cdef class Pack(Kernel):
    """Packs weights whose last `column_axes` are the columns and whose other axes are the depth.

    If `transposed`, the last two axes swap roles. Weights of too low a rank give an empty result,
    for the product to decline.
    """

    cdef int column_axes
    cdef bint transposed

    def __init__(self, column_axes, transposed):
        self.column_axes, self.transposed = column_axes, transposed

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return pack_weights(call, inputs[0], self.column_axes, self.transposed, outputs)


cdef void run_layer(char** _, Sizes __, Sizes ___, void* context) noexcept nogil:
    cdef const Layer* layer = <const Layer*>context
    cdef const Product* product = &layer.job.product
    if product.right.format != FLOATS:
        multiply_any(layer.call, &layer.job)
    elif product.rows.count == 1:
        multiply_row(layer.call, product)
    else:
        multiply(layer.call, product)


cdef class Dense(Finishing):
    """Contracts the last `depth_axes` of the input with weights, given as they are and packed.

    Their packing decides the precision.
    """

    def __init__(self, depth_axes, column_axes, transposed, lowest_rank, highest_rank):
        self.depth_axes, self.column_axes, self.transposed = depth_axes, column_axes, transposed
        self.lowest_rank, self.highest_rank = max(lowest_rank, depth_axes), highest_rank

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Layer layer
        if self.prepare_packed(call, inputs, outputs, &layer) == DECLINED:
            return DECLINED
        if layer.job.product.right.format != FLOATS:
            if not round_rows(call, &layer.job, layer.job.product.rows.count):
                return DECLINED
        run_layer(NULL, NULL, NULL, &layer)
        return DONE

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if format_of(inputs[2]) != FLOATS:  # a replay could not decline an infinity
            return DECLINED
        cdef Layer* layer = <Layer*>scratch(call, 1, sizeof(Layer))
        add_order(call.script, run_layer).data = layer
        return self.prepare_packed(call, inputs, outputs, layer)

    cdef int prepare_packed(
        self, Call* call, Tensor** inputs, Tensor* outputs, Layer* layer
    ) except -1 nogil:
        cdef Product* product = &layer.job.product
        if self.prepare(call, inputs, inputs + 3, outputs, layer) == DECLINED:
            return DECLINED
        if not read_weights(&layer.job, inputs[2], 1, product.right.depth, product.right.columns):
            return DECLINED
        set_matrices(product, &layer.run, product.left, product.rows.count, product.output)
        return DONE

    cdef int prepare(
        self, Call* call, Tensor** inputs, Tensor** terms, Tensor* outputs, Layer* layer
    ) except -1 nogil:
        """Describes the product, but only the size of its right operand."""
        cdef const Tensor* left = inputs[0]
        cdef const Tensor* weights = inputs[1]
        cdef const int64_t* depth_sizes = &weights.shape[1 if self.transposed else 0]
        cdef const int64_t* column_sizes = &weights.shape[0 if self.transposed else self.depth_axes]
        cdef int axis, row_axes = left.rank - self.depth_axes, rank = row_axes + self.column_axes
        cdef int64_t shape[MAX_RANK]
        cdef int64_t depth = 1, columns = 1
        cdef Product* product = &layer.job.product
        if not self.lowest_rank <= left.rank <= self.highest_rank or rank > MAX_RANK:
            return DECLINED
        if weights.rank != self.depth_axes + self.column_axes or not weights.size:
            return DECLINED
        for axis in range(self.depth_axes):
            if left.shape[row_axes + axis] != depth_sizes[axis]:
                return DECLINED
            depth *= depth_sizes[axis]
        for axis in range(rank):
            shape[axis] = left.shape[axis] if axis < row_axes else column_sizes[axis - row_axes]
            columns *= 1 if axis < row_axes else shape[axis]
        allocate(call, outputs, FLOAT32, rank, shape)
        product.right.depth, product.right.columns = depth, columns
        if not self.read_epilogue(call, terms, outputs, columns, &product.epilogue):
            return DECLINED
        layer.call = call
        set_matrices(product, &layer.run, floats(left), extent(left, 0, row_axes), floats(outputs))
        return DONE


@cython.final
cdef class UnpackedDense(Dense):
    """For weights that change with each call. It packs them only for more than a few rows."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Layer layer
        cdef Product* product = &layer.job.product
        cdef Tensor panels
        if self.prepare(call, inputs, inputs + 2, outputs, &layer) == DECLINED:
            return DECLINED
        cdef int64_t depth = product.right.depth, columns = product.right.columns
        if 0 < product.rows.count <= MOST_UNPACKED_ROWS:
            multiply_unpacked(
                call, product, floats(inputs[1]), 1 if self.transposed else columns,
                depth if self.transposed else 1,
            )
            return DONE
        panels.buffer = NULL
        try:
            pack_weights(call, inputs[1], self.column_axes, self.transposed, &panels)
            read_packed(&product.right, &panels, depth, columns)
            multiply(call, product)
        finally:
            release(call, &panels)
        return DONE

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return DECLINED
