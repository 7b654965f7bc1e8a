"""Float32 products with weights that are packed beforehand."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.script cimport Sizes, add_order
from tensorlet._ext.tensor cimport FLOAT32, MAX_RANK, Call, Tensor, extent, floats
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport Finishing
from tensorlet._ext.vector.gemm cimport (
    Packed, Product, Run, finite_flag, multiply, pack, packed_layout, packed_size, read_packed,
    set_matrices,
)
from tensorlet._ext.vector.gemv cimport multiply_row
from tensorlet._ext.vector.lanes cimport LANES, equal, isplat, ivec, lane_bits, load, splat, vec

cdef struct Packing:
    Packed target
    const float* source
    int64_t length  # the rows of one matrix; the matrices are packed one below the other
    bint transposed

cdef struct Layer:
    Call* call
    Product product
    Run run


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
        cdef const Tensor* weights = inputs[0]
        cdef int split = weights.rank - self.column_axes
        cdef int64_t size = 0, columns
        cdef Packing job
        if split < 1 or not weights.size:
            return allocate(call, outputs, FLOAT32, 1, &size)
        columns = extent(weights, split - self.transposed, weights.rank - self.transposed)
        job.target = packed_layout(NULL, weights.size // columns, columns)
        size = packed_size(&job.target)
        allocate(call, outputs, FLOAT32, 1, &size)
        job.target.data, job.source = floats(outputs), floats(weights)
        job.transposed = self.transposed
        job.length = weights.shape[split] if self.transposed else job.target.depth
        memset(job.target.data + size - LANES, 0, LANES * sizeof(float))
        finite_flag(&job.target)[0] = True
        cdef double nanoseconds = job.target.depth * job.target.width / 4.0
        parallel_for(call, pack_panels, &job, job.target.panels, nanoseconds)
        return DONE


cdef void run_layer(char** _, Sizes __, Sizes ___, void* context) noexcept nogil:
    cdef const Layer* layer = <const Layer*>context
    if layer.product.rows.count == 1:
        multiply_row(layer.call, &layer.product)
    else:
        multiply(layer.call, &layer.product)


@cython.final
cdef class Dense(Finishing):
    """Contracts the last `depth_axes` of the input with weights, given as they are and packed."""

    cdef int depth_axes, column_axes, lowest_rank, highest_rank
    cdef bint transposed

    def __init__(self, depth_axes, column_axes, transposed, lowest_rank, highest_rank):
        self.depth_axes, self.column_axes, self.transposed = depth_axes, column_axes, transposed
        self.lowest_rank, self.highest_rank = max(lowest_rank, depth_axes), highest_rank

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Layer layer
        if self.prepare(call, inputs, outputs, &layer) == DECLINED:
            return DECLINED
        run_layer(NULL, NULL, NULL, &layer)
        return DONE

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Layer* layer = <Layer*>scratch(call, 1, sizeof(Layer))
        add_order(call.script, run_layer).data = layer
        return self.prepare(call, inputs, outputs, layer)

    cdef inline int prepare(
        self, Call* call, Tensor** inputs, Tensor* outputs, Layer* layer
    ) except -1 nogil:
        cdef const Tensor* left = inputs[0]
        cdef const Tensor* weights = inputs[1]
        cdef const int64_t* depth_sizes = &weights.shape[1 if self.transposed else 0]
        cdef const int64_t* column_sizes = &weights.shape[0 if self.transposed else self.depth_axes]
        cdef int axis, row_axes = left.rank - self.depth_axes, rank = row_axes + self.column_axes
        cdef int64_t shape[MAX_RANK]
        cdef int64_t depth = 1, columns = 1
        cdef Product* product = &layer.product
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
        if not read_packed(&product.right, inputs[2], depth, columns):
            return DECLINED
        if not self.read_epilogue(call, inputs + 3, outputs, columns, &product.epilogue):
            return DECLINED
        layer.call = call
        set_matrices(product, &layer.run, floats(left), extent(left, 0, row_axes), floats(outputs))
        return DONE
