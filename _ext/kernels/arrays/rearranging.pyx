"""Ops that reorder elements or pad them."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel, Moving
from tensorlet._ext.kernels.operands cimport (
    are_margins, is_index_vector, normalize_axis, read_axis_set, read_sizes,
)
from tensorlet._ext.kernels.arrays.strided cimport (
    View, add_axis, copy_view, fill, fill_view, is_plain, materialize, narrow, start_view,
    transpose, view_of, zero_of,
)
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport (
    MAX_RANK, Call, Tensor, integer_at, is_index, item_size, same_shape,
)

cdef enum:
    LARGEST_BLOCK = 1 << 12  # times any dimension, this fits in int64


cdef class Transpose(Moving):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* perm = inputs[1]
        cdef int order[MAX_RANK]
        cdef int axis
        if not (is_plain(x) and is_index_vector(perm, x.rank)) or read_axis_set(perm, x.rank) < 0:
            return DECLINED
        for axis in range(x.rank):
            order[axis] = normalize_axis(integer_at(perm, axis), x.rank)
        transpose(call, outputs, x, order)
        return DONE


cdef class Reverse(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int named = read_axis_set(inputs[1], x.rank), axis
        cdef View view
        if named < 0 or not is_plain(x):
            return DECLINED
        view_of(&view, x)
        for axis in range(x.rank):
            if named & (1 << axis):
                narrow(&view, axis, x.shape[axis] - 1, x.shape[axis], -1)
        materialize(call, outputs, x, &view, x.rank, x.shape)
        return DONE


cdef void roll_from(
    Call* call, int axis, const int64_t* shifts, const View* target, const View* source
) noexcept nogil:
    """Each shifted axis, from this one on, cuts the views into two parts that change places."""
    while axis < source.rank and not shifts[axis]:
        axis += 1
    if axis == source.rank:
        copy_view(call, target, source)
        return
    cdef int64_t shift = shifts[axis], rest = source.shape[axis] - shift
    cdef View to = target[0], origin = source[0]
    narrow(&to, axis, shift, rest, 1)
    narrow(&origin, axis, 0, rest, 1)
    roll_from(call, axis + 1, shifts, &to, &origin)
    narrow(&to, axis, -shift, shift, 1)
    narrow(&origin, axis, rest, shift, 1)
    roll_from(call, axis + 1, shifts, &to, &origin)


cdef class Roll(Moving):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* amounts = inputs[1]
        cdef const Tensor* axes = inputs[2]
        cdef int64_t shifts[MAX_RANK]
        cdef int64_t index, size
        cdef View target, source
        cdef int axis
        if not (is_plain(x) and x.rank and x.size and is_index(amounts) and is_index(axes)):
            return DECLINED
        if axes.rank > 1 or not same_shape(amounts, axes):
            return DECLINED
        memset(shifts, 0, sizeof(shifts))
        for index in range(axes.size):
            axis = normalize_axis(integer_at(axes, index), x.rank)
            if axis < 0:
                return DECLINED
            size = x.shape[axis]
            shifts[axis] = (shifts[axis] + integer_at(amounts, index) % size + size) % size
        allocate(call, outputs, x.dtype, x.rank, x.shape)
        view_of(&target, outputs)
        view_of(&source, x)
        roll_from(call, 0, shifts, &target, &source)
        return DONE


cdef class Padding(Kernel):
    """Copies the input to the middle, then fills the margins from the last axis to the first."""

    cdef int64_t widest_margin(self, int64_t size) noexcept nogil:
        return (<int64_t>1) << 62

    cdef void fill_margin(
        self, Call* call, Tensor** inputs, const View* region, int axis, int64_t start,
        int64_t count, bint is_after,
    ) noexcept nogil:
        pass

    cdef int pad(self, Call* call, Tensor** inputs, Tensor* output) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int64_t before[MAX_RANK]
        cdef int64_t after[MAX_RANK]
        cdef int64_t shape[MAX_RANK]
        cdef View source, region
        cdef int axis
        if not (is_plain(x) and are_margins(inputs[1], x.rank)):
            return DECLINED
        for axis in range(x.rank):
            before[axis] = integer_at(inputs[1], 2 * axis)
            after[axis] = integer_at(inputs[1], 2 * axis + 1)
            if max(before[axis], after[axis]) > self.widest_margin(x.shape[axis]):
                return DECLINED
            shape[axis] = before[axis] + x.shape[axis] + after[axis]
        allocate(call, output, x.dtype, x.rank, shape)
        view_of(&source, x)
        view_of(&region, output)
        for axis in range(x.rank):
            narrow(&region, axis, before[axis], x.shape[axis], 1)
        copy_view(call, &region, &source)
        for axis in reversed(range(x.rank)):
            narrow(&region, axis, -before[axis] if x.shape[axis] else 0, shape[axis], 1)
            if before[axis]:
                self.fill_margin(call, inputs, &region, axis, 0, before[axis], False)
            if after[axis]:
                self.fill_margin(
                    call, inputs, &region, axis, shape[axis] - after[axis], after[axis], True
                )
        return DONE


cdef class Pad(Padding):
    cdef bint has_constant

    def __init__(self, bint has_constant):
        self.has_constant = has_constant

    cdef void fill_margin(
        self, Call* call, Tensor** inputs, const View* region, int axis, int64_t start,
        int64_t count, bint is_after,
    ) noexcept nogil:
        cdef View margin = region[0]
        narrow(&margin, axis, start, count, 1)
        if self.has_constant:
            fill_view(call, &margin, inputs[2].data)
        else:
            fill_view(call, &margin, zero_of(inputs[0].dtype))

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if self.has_constant and inputs[2].rank:
            return DECLINED
        return self.pad(call, inputs, outputs)


cdef class MirrorPad(Padding):
    cdef int skipped  # REFLECT leaves the edge itself out of the image

    def __init__(self, bint reflects):
        self.skipped = reflects

    cdef int64_t widest_margin(self, int64_t size) noexcept nogil:
        return size - self.skipped

    cdef void fill_margin(
        self, Call* call, Tensor** inputs, const View* region, int axis, int64_t start,
        int64_t count, bint is_after,
    ) noexcept nogil:
        cdef View margin = region[0], image = region[0]
        cdef int64_t first = start - 1 - self.skipped if is_after else 2 * count - 1 + self.skipped
        narrow(&margin, axis, start, count, 1)
        narrow(&image, axis, first, count, -1)
        copy_view(call, &margin, &image)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return self.pad(call, inputs, outputs)


cdef class DepthBlocks(Kernel):
    """SpaceToDepth or its inverse, in NHWC."""

    cdef int64_t block
    cdef bint from_space

    def __init__(self, int64_t block, *, bint from_space):
        self.block = block
        self.from_space = from_space

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int64_t block = self.block
        if x.rank != 4 or x.size == 0 or not is_plain(x) or not 1 < block <= LARGEST_BLOCK:
            return DECLINED
        cdef int64_t height = x.shape[1], width = x.shape[2], depth = x.shape[3]
        cdef int64_t first, second, run
        cdef int64_t shape[4]
        if self.from_space:
            if height % block or width % block:
                return DECLINED
            shape[:] = [x.shape[0], height // block, width // block, depth * block * block]
            first, second, run = block, width // block, depth * block
        else:
            if depth % (block * block):
                return DECLINED
            shape[:] = [x.shape[0], height * block, width * block, depth // (block * block)]
            first, second, run = width, block, depth // block
        # Either way, the input is (rows, first, second, run), and the middle axes trade places.
        cdef int64_t size = item_size(x.dtype)
        cdef View view
        start_view(&view, x)
        add_axis(&view, x.size // (first * second * run), first * second * run * size)
        add_axis(&view, second, run * size)
        add_axis(&view, first, second * run * size)
        add_axis(&view, run, size)
        materialize(call, outputs, x, &view, 4, shape)
        return DONE


cdef class BatchBlocks(Kernel):
    """SpaceToBatchND or its inverse."""

    cdef bint from_space

    def __init__(self, *, bint from_space):
        self.from_space = from_space

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* margins = inputs[2]
        cdef int64_t blocks[MAX_RANK]
        cdef int count = read_sizes(inputs[1], blocks), axis
        if not (0 <= count < x.rank and x.size and is_plain(x) and are_margins(margins, count)):
            return DECLINED
        cdef Tensor result = x[0]
        cdef int64_t offsets = 1, margin, size, offset
        cdef bint has_margins = False
        for axis in range(count):
            if not 0 < blocks[axis] <= LARGEST_BLOCK // offsets:
                return DECLINED
            offsets *= blocks[axis]
            margin = integer_at(margins, 2 * axis) + integer_at(margins, 2 * axis + 1)
            has_margins |= margin > 0
            size = x.shape[axis + 1]
            size = size + margin if self.from_space else size * blocks[axis] - margin
            if size <= 0 or (self.from_space and size % blocks[axis]):
                return DECLINED
            result.shape[axis + 1] = size // blocks[axis] if self.from_space else size
        if not self.from_space and x.shape[0] % offsets:
            return DECLINED
        result.shape[0] = x.shape[0] * offsets if self.from_space else x.shape[0] // offsets
        allocate(call, outputs, x.dtype, x.rank, result.shape)
        if self.from_space and has_margins:
            fill(call, outputs, zero_of(x.dtype))
        for offset in range(offsets):
            self.copy_offset(call, x, outputs, margins, count, blocks, offset)
        return DONE

    cdef void copy_offset(
        self, Call* call, const Tensor* x, const Tensor* output, const Tensor* margins, int count,
        const int64_t* blocks, int64_t offset,
    ) noexcept nogil:
        """Copies the elements that lie at one offset within their blocks."""
        cdef View space, batch
        cdef int64_t block, origin, first, stop
        cdef int axis
        view_of(&space, x if self.from_space else output)
        view_of(&batch, output if self.from_space else x)
        narrow(&batch, 0, offset * space.shape[0], space.shape[0], 1)
        for axis in reversed(range(count)):
            block = blocks[axis]
            origin = offset % block - integer_at(margins, 2 * axis)
            offset //= block
            first = (block - 1 - origin) // block
            stop = (block - 1 - origin + space.shape[axis + 1]) // block
            narrow(&batch, axis + 1, first, stop - first, 1)
            narrow(&space, axis + 1, origin + first * block, stop - first, block)
        if self.from_space:
            copy_view(call, &batch, &space)
        else:
            copy_view(call, &space, &batch)
