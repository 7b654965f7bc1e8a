"""Float32 products with weights that are small integers times scales, as quantized models have.

The weights stay bytes in memory. Each block is multiplied out just before its tiles read it, so the
inputs are not rounded, and the results are those of float32.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport ALIGNMENT, aligned, allocate, release
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, extent, floats, same_shape, share
from tensorlet._ext.vector.dots cimport part_of, rounded
from tensorlet._ext.vector.functions cimport absolute
from tensorlet._ext.vector.gemm cimport (
    BYTES, FLOATS, Packed, Product, Run, Tile, format_mark, format_of, multiply_by, packed_layout,
)
from tensorlet._ext.vector.lanes cimport (
    LANES, LINE, PANEL_VECTORS, bits, equal, from_bits, isplat, ivec, lane_bits, larger, load,
    prefetch, splat, store, to_float, vec,
)
from tensorlet._ext.vector.products cimport Dense, Layer, pack_weights
from tensorlet._ext.vector.tiles cimport run_block

cdef enum:
    GROUP_ROWS = 32  # that share scales; a group is a row of scales and then rows of words
    GROUP_PITCH = 1 + GROUP_ROWS // 4
    SHALLOW_BLOCK = 128  # rows; it stays in the L1 cache
    DEEP_BLOCK = 512  # the sums of many rows are costly to set aside
    FETCHED_AHEAD = 2048  # words


cdef inline int64_t groups_in(int64_t rows) noexcept nogil:
    return (rows + GROUP_ROWS - 1) // GROUP_ROWS


cdef inline int64_t quantized_size(const Packed* right) noexcept nogil:
    return right.panels * groups_in(right.depth) * GROUP_PITCH * right.width + LANES


cdef inline vec weights_in(ivec words, int part, vec scales) noexcept nogil:
    return to_float(part_of(words, part, 8)) * scales


cdef bint quantize_vector(
    const float* weights, vec scales, int64_t rows, int64_t width, float* target
) noexcept nogil:
    """Some columns of one group. False unless the bytes give the weights, but for a last bit."""
    cdef vec value, error, allowed
    cdef ivec words = isplat(0)
    cdef int row
    store(target, scales)
    for row in range(GROUP_ROWS):
        value = load(weights + row * width) if row < rows else splat(0)
        words = words if row % 4 else isplat(0)
        words |= (rounded(value / scales) & isplat(255)) << (8 * (row % 4))
        store(target + (1 + row // 4) * width, from_bits(words))
        error = absolute(weights_in(words, row % 4, scales) - value)
        allowed = absolute(value) * splat(2.5e-7)
        if lane_bits(~equal(larger(allowed, error), allowed)):
            return False
    return True


cdef bint quantize(const Packed* weights, const float* scales, float* target) noexcept nogil:
    cdef int64_t panel, group, at, width = weights.width
    for panel in range(weights.panels):
        for group in range(groups_in(weights.depth)):
            at = (panel * weights.depth + group * GROUP_ROWS) * width
            for _ in range(width // LANES):
                if not quantize_vector(
                    weights.data + at, load(scales + at), weights.depth - group * GROUP_ROWS, width,
                    target,
                ):
                    return False
                at, target = at + LANES, target + LANES
            target += (GROUP_PITCH - 1) * width
    return True


@cython.final
cdef class QuantizedPack(Kernel):
    """As `products.Pack`, given the scale of each weight too. It makes floats if bytes will not do.
    """

    cdef int column_axes
    cdef bint transposed

    def __init__(self, column_axes, transposed):
        self.column_axes, self.transposed = column_axes, transposed

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* source = inputs[0]
        cdef int split = source.rank - self.column_axes - self.transposed
        cdef Tensor weights, scales
        if source.rank <= self.column_axes or not source.size or not same_shape(source, inputs[1]):
            return DECLINED
        cdef int64_t columns = extent(source, split, source.rank - self.transposed)
        cdef Packed plain = packed_layout(NULL, source.size // columns, columns)
        cdef int64_t size = quantized_size(&plain)
        weights.buffer = scales.buffer = NULL
        try:
            pack_weights(call, source, self.column_axes, self.transposed, &weights)
            pack_weights(call, inputs[1], self.column_axes, self.transposed, &scales)
            allocate(call, outputs, FLOAT32, 1, &size)
            memset(floats(outputs) + size - LANES, 0, LANES * sizeof(float))
            format_mark(outputs)[0], plain.data = <int>BYTES, floats(&weights)
            if not quantize(&plain, floats(&scales), floats(outputs)):
                release(call, outputs)
                share(outputs, &weights)
        finally:
            release(call, &weights)
            release(call, &scales)
        return DONE


cdef inline void multiply_out(const float* group, int64_t width, float* target) noexcept nogil:
    cdef int vector, word, part
    cdef const float* source
    cdef vec scales
    cdef ivec words
    for vector in range(width // LANES):
        source = group + vector * LANES
        scales = load(source)
        prefetch(source + FETCHED_AHEAD, 0, 2)
        for word in range(GROUP_ROWS // 4):
            source += width
            prefetch(source + FETCHED_AHEAD, 0, 2)
            words = bits(load(source))
            for part in range(4):
                store(
                    target + (4 * word + part) * width + vector * LANES,
                    weights_in(words, part, scales),
                )


cdef void run_quantized_block(Tile* tile, int64_t rows) noexcept nogil:
    cdef float memory[DEEP_BLOCK * PANEL_VECTORS * LANES + LINE]
    cdef float* block = <float*>aligned(memory, ALIGNMENT)
    cdef const Packed* right = &tile.product.right
    cdef Run run = tile.runs[0]
    cdef Tile plain = tile[0]
    cdef int64_t group, width = right.width
    cdef int64_t first = tile.column // width * groups_in(right.depth) + run.depth // GROUP_ROWS
    for group in range(groups_in(run.length)):
        multiply_out(
            right.data + (first + group) * GROUP_PITCH * width, width,
            block + group * GROUP_ROWS * width,
        )
    run.depth, plain.runs, plain.panel, plain.ahead, plain.ahead_step = 0, &run, block, block, 0
    run_block(&plain, rows)


@cython.final
cdef class QuantizedDense(Dense):
    """For the weights of `QuantizedPack`."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Layer layer
        cdef Product* product = &layer.job.product
        if format_of(inputs[2]) == FLOATS:
            return Dense.run(self, call, inputs, outputs)
        if self.prepare(call, inputs, inputs + 3, outputs, &layer) == DECLINED:
            return DECLINED
        product.right = packed_layout(inputs[2].data, product.right.depth, product.right.columns)
        if inputs[2].size != quantized_size(&product.right):
            return DECLINED
        product.right.format = BYTES
        product.right.block_depth = DEEP_BLOCK if product.rows.count > 16 else SHALLOW_BLOCK
        multiply_by(call, product, run_quantized_block)
        return DONE
