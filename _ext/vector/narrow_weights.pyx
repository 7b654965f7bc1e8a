"""Rounds weights to a narrow format, and reads rows of a table back from it. See narrow.pxd."""

cimport cython
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int8_t, int16_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, release, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, MAX_RANK, Call, Tensor, extent, floats, integer_at, is_index,
)
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.dots cimport rounded
from tensorlet._ext.vector.gemm cimport (
    BLOCK_DEPTH, BYTES, FLOATS, SHORTS, Format, Packed, format_mark, format_of, pack,
)
from tensorlet._ext.vector.lanes cimport (
    LANES, bits, clamp, from_bits, isplat, ivec, lane_sum, larger, load, load_up_to, root, splat,
    store, to_float, vec,
)
from tensorlet._ext.vector.narrow cimport (
    SHORT_NORM, AnyProduct, Narrow, integer_bits, narrow_layout, read_weights, steps_at,
)
from tensorlet._ext.vector.products cimport pack_weights

cdef extern from *:
    const float LEAST_SIZE "1e-30f"  # of a gain or a column, so that inverses are finite

cdef enum:
    LIFT_ROUNDS = 2

cdef struct Packing:
    Packed words
    Narrow weights
    const float* source
    int64_t pitch  # from one of its rows to the next
    bint transposed
    bint is_table
    int64_t depth  # in integers, with those that fill each tap's last word
    float* memory  # a panel of floats for each worker

cdef struct Reading:
    AnyProduct table
    bint is_table
    const Tensor* indices
    float* output

FORMATS = {"bfloat16": SHORTS, "int8": BYTES}


cdef inline vec size_of(vec value) noexcept nogil:
    return from_bits(bits(value) & isplat(0x7FFFFFFF))


cdef float sum_of_sizes(const float* values, int64_t count) noexcept nogil:
    cdef vec total = splat(0)
    cdef int64_t vector
    for vector in range((count + LANES - 1) // LANES):
        total += size_of(load_up_to(values + vector * LANES, count - vector * LANES))
    return lane_sum(total)


cdef void add_up_sizes(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """Leaves the sum of each channel's absolute weights in its gain. An item is a vector."""
    cdef const Packing* job = <const Packing*>context
    cdef int64_t channels = job.weights.channels, columns = job.words.columns, row, channel, item
    cdef float* gains = job.weights.gains
    cdef vec values
    if job.transposed:
        for row in range(job.weights.taps * columns):
            for item in range(start, stop):
                channel = item * LANES
                values = load_up_to(job.source + row * channels + channel, channels - channel)
                store(gains + channel, load(gains + channel) + size_of(values))
        return
    for channel in range(start * LANES, min(stop * LANES, channels)):
        for row in range(job.weights.taps):
            item = row * channels + channel
            gains[channel] += sum_of_sizes(job.source + item * columns, columns)


cdef int compare_floats(const void* a, const void* b) noexcept nogil:
    cdef float first = (<const float*>a)[0], second = (<const float*>b)[0]
    return (first > second) - (first < second)


cdef bint choose_gains(Call* call, Packing* job, bint has_taps) except -1 nogil:
    """False if a weight is not finite.

    A channel whose weights are far from the usual size has an input in other units, and its gain
    undoes that. Smaller differences are shared between the two operands in a dense layer, which
    tames the outliers of transformers, and left alone in a convolution, whose error would grow.
    """
    cdef int64_t channel, channels = job.weights.channels, used = 0
    cdef int64_t count = job.weights.taps * job.words.columns
    cdef float* gains = job.weights.gains
    cdef float* sizes = <float*>scratch(call, channels, sizeof(float))
    cdef float size, ratio
    memset(gains, 0, (channels + LANES) * sizeof(float))
    parallel_for(call, add_up_sizes, job, (channels + LANES - 1) // LANES, count * 2.0)
    for channel in range(channels):
        if not gains[channel] < INFINITY:
            return False
        sizes[used] = gains[channel]
        used += gains[channel] > 0
    qsort(sizes, used, sizeof(float), compare_floats)
    for channel in range(channels):
        if gains[channel]:
            size, ratio = gains[channel] / count, gains[channel] / sizes[used // 2]
            size /= min(max(ratio, 1 / 16.0), 16) if has_taps else min(max(sqrtf(ratio), 0.5), 2)
            gains[channel] = max(size, LEAST_SIZE)
    return True


cdef void read_panel(const Packing* job, int64_t panel, float* target) noexcept nogil:
    """As floats, divided by the gains."""
    cdef int64_t tap, channel, width = job.words.width, columns = job.words.columns
    cdef int64_t channels = job.weights.channels, tap_depth = job.depth // job.weights.taps
    cdef int64_t column_stride = job.pitch if job.transposed else 1
    cdef Packed view = job.words
    cdef float* row
    cdef float gain
    view.data, view.depth, view.columns = target, job.depth, columns - panel * width
    for tap in range(job.weights.taps):
        pack(
            &view, 0, 1, tap * tap_depth, channels,
            job.source + tap * channels * columns + panel * width * column_stride,
            1 if job.transposed else job.pitch, column_stride,
        )
        for channel in range(tap_depth):
            row = target + (tap * tap_depth + channel) * width
            gain = job.weights.gains[channel] if channel < channels else 0
            for _ in range(width // LANES):
                store(row, load(row) * splat(1 / gain) if gain else splat(0))
                row += LANES


cdef vec choose_step(Format format, const float* rows, int64_t count, int64_t width) noexcept nogil:
    cdef vec value, largest = splat(LEAST_SIZE), squares = splat(0)
    cdef int64_t row
    for row in range(count):
        largest = larger(largest, size_of(load(rows + row * width)))
    if format == BYTES:
        return largest / splat(127)
    for row in range(count):
        value = load(rows + row * width) * (splat(1) / largest)
        squares += value * value
    return largest * root(larger(squares, splat(1))) / splat(SHORT_NORM)


cdef vec choose_lift(const float* rows, int64_t count, int64_t width, vec inverse) noexcept nogil:
    """What to add before rounding, so that a column's errors cancel.

    Inputs share a mean, after a ReLU most of all, which multiplies the sum of the errors. A lift of
    1 / count turns about one weight the other way, and it is one that lay near the middle.
    """
    cdef vec value, errors, lift = splat(0)
    cdef int64_t row
    for _ in range(LIFT_ROUNDS):
        errors = splat(0)
        for row in range(count):
            value = load(rows + row * width) * inverse
            errors += value - to_float(rounded(value + lift))
        lift = clamp(lift + errors / splat(count), splat(-0.25), splat(0.25))
    return lift


cdef void round_block(
    const Packing* job, const float* rows, int64_t column, int64_t block
) noexcept nogil:
    """One vector of columns, whose floats start at `rows`."""
    cdef int64_t width = job.words.width, first = block * job.words.block_depth
    cdef int64_t words = min(job.words.depth - first, job.words.block_depth)
    cdef int part, part_bits = integer_bits(job.words.format), parts = 32 // part_bits
    cdef float* steps = steps_at(&job.words, &job.weights, column, block)
    cdef float* target = job.words.data + (column // width * job.words.depth + first) * width
    rows, target = rows + first * parts * width, target + column % width
    cdef vec step = choose_step(job.words.format, rows, words * parts, width)
    cdef vec inverse = splat(1) / step
    cdef vec lift = choose_lift(rows, words * parts, width, inverse) if parts == 4 else splat(0)
    cdef ivec word, integers, total = isplat(0)
    for _ in range(words):
        word = isplat(0)
        for part in range(parts):
            integers = rounded(load(rows) * inverse + lift)
            word |= (integers & isplat((1 << part_bits) - 1)) << (part * part_bits)
            total, rows = total + integers, rows + width
        store(target, from_bits(word))
        target += width
    store(steps, step)
    store(steps + width, to_float(total))


cdef void separate_columns(const Packed* words, int64_t panel, float* memory) noexcept nogil:
    """Puts the words of each column together, for a table."""
    cdef float* target = words.data + panel * words.depth * words.width
    cdef int64_t column, index
    memcpy(memory, target, words.depth * words.width * sizeof(float))
    for column in range(words.width):
        for index in range(words.depth):
            target[column * words.depth + index] = memory[index * words.width + column]


cdef void round_panels(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Packing* job = <const Packing*>context
    cdef int64_t panel, block, vector, width = job.words.width
    cdef float* memory = job.memory + worker * job.depth * width
    for panel in range(start, stop):
        read_panel(job, panel, memory)
        for block in range(job.weights.blocks):
            for vector in range(width // LANES):
                round_block(job, memory + vector * LANES, panel * width + vector * LANES, block)
        if job.is_table:
            separate_columns(&job.words, panel, memory)


cdef bint round_matrix(
    const AnyProduct* product, const float* source, int64_t pitch, bint transposed, float* memory
) noexcept nogil:
    """Each of its rows has a scale of its own, as a gain or a step, so none coarsens another."""
    cdef const Packed* words = &product.product.right
    cdef int64_t row, channels = product.weights.channels
    cdef int64_t length = channels if transposed else words.columns
    cdef int64_t depth = words.depth * 32 // integer_bits(words.format)
    cdef Packing job = Packing(
        words[0], product.weights, source, pitch, transposed, False, depth, memory
    )
    cdef float size
    for row in range(channels + LANES):
        job.weights.gains[row] = row < channels
    for row in range(words.columns if transposed else channels):
        size = sum_of_sizes(source + row * pitch, length)
        if not size < INFINITY:
            return False
        if not transposed:
            job.weights.gains[row] = max(size, LEAST_SIZE) if size else 0
    round_panels(&job, 0, words.panels, 0)
    return True


cdef class NarrowPack(Kernel):
    """As `products.Pack`, at a lower precision if the weights are finite.

    Filters `has_taps`: all their axes but the last two. So do transposed weights of a higher rank.
    """

    cdef int column_axes
    cdef bint transposed, has_taps, is_table
    cdef Format format

    def __init__(self, column_axes, transposed, precision, has_taps=False):
        self.column_axes, self.transposed = column_axes, transposed
        self.format, self.has_taps = FORMATS[precision], has_taps or transposed

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* source = inputs[0]
        cdef int split = source.rank - self.column_axes
        cdef Packing job
        if split < 1 or not source.size:
            return pack_weights(call, source, self.column_axes, self.transposed, outputs)
        cdef int last = source.rank - self.transposed
        cdef int64_t columns = extent(source, split - self.transposed, last)
        cdef int64_t taps = extent(source, 0, split - 1) if self.has_taps else 1
        cdef int64_t channels = source.size // columns // taps
        narrow_layout(&job.words, &job.weights, NULL, self.format, taps, channels, columns)
        allocate(call, outputs, FLOAT32, 1, &job.weights.size)
        narrow_layout(
            &job.words, &job.weights, floats(outputs), self.format, taps, channels, columns
        )
        job.source, job.transposed, job.is_table = floats(source), self.transposed, self.is_table
        job.pitch = channels if self.transposed else columns
        if not choose_gains(call, &job, source.rank > 2 and self.has_taps):
            release(call, outputs)
            return pack_weights(call, source, self.column_axes, self.transposed, outputs)
        job.depth = job.words.depth * 32 // integer_bits(self.format)
        job.memory = <float*>scratch(call, call.threads * job.depth, job.words.width * 4)
        parallel_for(call, round_panels, &job, job.words.panels, job.depth * job.words.width / 2.0)
        format_mark(outputs)[0] = <int>self.format
        return DONE


@cython.final
cdef class HalfPack(NarrowPack):
    """For a product whose results will be rounded to 16 bits, which hides the rounding to shorts.

    It would not hide it if a result left out the large inputs, so sparse weights stay in float32.
    """

    def __init__(self, column_axes, transposed, has_taps=False):
        super().__init__(column_axes, transposed, "bfloat16", has_taps)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const float* weights = floats(inputs[0])
        cdef int64_t index, zeros = 0
        for index in range(inputs[0].size):
            zeros += weights[index] == 0
        if 64 * zeros > inputs[0].size:
            return pack_weights(call, inputs[0], self.column_axes, self.transposed, outputs)
        return NarrowPack.run(self, call, inputs, outputs)


@cython.final
cdef class TablePack(NarrowPack):
    """For a table that only `Lookup` reads."""

    def __init__(self, precision):
        super().__init__(1, True, precision)
        self.is_table = True


cdef inline void read_column(
    const Reading* job, int64_t column, float* target, int part_bits
) noexcept nogil:
    cdef const AnyProduct* table = &job.table
    cdef const Packed* words = &table.product.right
    cdef int64_t width = words.width, channels = table.weights.channels, block, index, first
    cdef int64_t length = words.block_depth * 32 // part_bits
    cdef int64_t start = column - column % width, stride = 1 if job.is_table else width
    cdef const int* source = <const int*>words.data + start * words.depth
    cdef const float* gains = table.weights.gains
    cdef int gathered[BLOCK_DEPTH]
    cdef float step
    source += (column - start) * (words.depth if job.is_table else 1)
    for block in range(table.weights.blocks):
        for index in range(min(words.depth - block * words.block_depth, words.block_depth)):
            gathered[index], source = source[0], source + stride
        step, first = steps_at(words, &table.weights, column, block)[0], block * length
        for index in range(min(channels - first, length)):
            target[first + index] = step * gains[first + index] * (
                (<int8_t*>gathered)[index] if part_bits == 8 else (<int16_t*>gathered)[index]
            )


cdef void read_columns(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Reading* job = <const Reading*>context
    cdef int64_t item
    cdef float* target
    for item in range(start, stop):
        target = job.output + item * job.table.weights.channels
        if job.table.product.right.format == BYTES:
            read_column(job, integer_at(job.indices, item), target, 8)
        else:
            read_column(job, integer_at(job.indices, item), target, 16)


@cython.final
cdef class Lookup(Kernel):
    """Takes indices, a table, and the table packed: for a layer that `is_tied`, or by TablePack."""

    cdef bint is_tied

    def __init__(self, is_tied):
        self.is_tied = is_tied

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* indices = inputs[0]
        cdef const Tensor* table = inputs[1]
        cdef int64_t shape[MAX_RANK]
        cdef int64_t index
        cdef Reading job
        if table.rank != 2 or format_of(inputs[2]) == FLOATS:
            return DECLINED
        if not read_weights(&job.table, inputs[2], 1, table.shape[1], table.shape[0]):
            return DECLINED
        if not is_index(indices) or indices.rank == MAX_RANK:
            return DECLINED
        for index in range(indices.size):
            if not 0 <= integer_at(indices, index) < table.shape[0]:
                return DECLINED
        for index in range(indices.rank):
            shape[index] = indices.shape[index]
        shape[indices.rank] = table.shape[1]
        allocate(call, outputs, FLOAT32, indices.rank + 1, shape)
        job.is_table, job.indices, job.output = not self.is_tied, indices, floats(outputs)
        parallel_for(call, read_columns, &job, indices.size, 20 + table.shape[1] / 2.0)
        return DONE
