"""Reads or writes one item, at indices that a script looks up afresh on each turn."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.arrays.indexing cimport make_writable
from tensorlet._ext.memory cimport ALIGNMENT, allocate, scratch
from tensorlet._ext.script cimport Order, Script, Sizes, add_order
from tensorlet._ext.tensor cimport (
    INT32, MAX_RANK, Call, Tensor, extent, is_index, item_size, share,
)

cdef struct Place:
    const char* indices[MAX_RANK]
    int64_t limits[MAX_RANK]
    int count
    bint is_narrow  # whether the indices are int32
    int64_t item_bytes
    Script* script


cdef inline int64_t offset_of(const Place* place) noexcept nogil:
    """In bytes, or -1 if an index is out of bounds. A negative one counts from the end."""
    cdef int64_t position = 0, index
    cdef int axis
    for axis in range(place.count):
        if place.is_narrow:
            index = (<const int32_t*>place.indices[axis])[0]
        else:
            index = (<const int64_t*>place.indices[axis])[0]
        index += place.limits[axis] if index < 0 else 0
        if not 0 <= index < place.limits[axis]:
            return -1
        position = position * place.limits[axis] + index
    return position * place.item_bytes


cdef inline void move(char* target, const char* source, int64_t size) noexcept nogil:
    if size == 4:  # a constant size turns the copy into one move
        memcpy(target, source, 4)
    elif size == 8:
        memcpy(target, source, 8)
    else:
        memcpy(target, source, size)


cdef void run_move(char** operands, Sizes writes, Sizes _, void* data) noexcept nogil:
    """The operands are the array and the item. A bad index stops the script, by emptying it."""
    cdef const Place* place = <const Place*>data
    cdef int64_t offset = offset_of(place)
    if offset < 0:
        place.script.length = 0
    elif writes[0]:
        move(operands[0] + offset, operands[1], place.item_bytes)
    else:
        move(operands[1], operands[0] + offset, place.item_bytes)


cdef int add_move(
    Call* call, const Place* place, const Tensor* x, const Tensor* item, bint writes
) except -1 nogil:
    cdef Place* kept = <Place*>scratch(call, 1, sizeof(Place))
    cdef Order* order = add_order(call.script, run_move)
    kept[0] = place[0]
    kept.script = call.script
    order.operands[0], order.operands[1] = x.data, item.data
    order.counts[0], order.data = writes, kept
    return DONE


cdef class Indexing(Kernel):
    """The last `count` inputs hold one index each, for the first axes of the first input."""

    cdef int count

    def __init__(self, int count):
        self.count = count

    @cython.final
    cdef inline bint locate(self, Place* place, const Tensor* x, Tensor** indices) noexcept nogil:
        cdef int axis
        if not 0 < self.count <= x.rank or not x.size:
            return False
        for axis in range(self.count):
            if not is_index(indices[axis]) or indices[axis].size != 1:
                return False
            place.indices[axis], place.limits[axis] = indices[axis].data, x.shape[axis]
        place.count, place.is_narrow = self.count, indices[0].dtype == INT32
        place.item_bytes = extent(x, self.count, x.rank) * item_size(x.dtype)
        return True


@cython.final
cdef class GetItem(Indexing):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef Place place
        cdef int64_t offset = offset_of(&place) if self.locate(&place, x, inputs + 1) else -1
        if offset < 0:
            return DECLINED
        if place.item_bytes <= ALIGNMENT:  # A view would prevent writes in place.
            allocate(call, outputs, x.dtype, x.rank - self.count, x.shape + self.count)
            move(outputs.data, x.data + offset, place.item_bytes)
            return DONE
        share(outputs, x)
        outputs.data, outputs.rank = x.data + offset, x.rank - self.count
        outputs.size = extent(x, self.count, x.rank)
        memcpy(outputs.shape, x.shape + self.count, outputs.rank * sizeof(int64_t))
        return DONE

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef Place place
        if not self.locate(&place, x, inputs + 1):
            return DECLINED
        allocate(call, outputs, x.dtype, x.rank - self.count, x.shape + self.count)
        return add_move(call, &place, x, outputs, False)


@cython.final
cdef class SetItem(Indexing):
    """The second input is the new item. A script writes in place, which its loop must allow."""

    cdef inline bint fits(self, Place* place, Tensor** inputs) noexcept nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* item = inputs[1]
        return (
            self.locate(place, x, inputs + 2)
            and item.rank == x.rank - self.count
            and not memcmp(item.shape, x.shape + self.count, item.rank * sizeof(int64_t))
        )

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Place place
        cdef int64_t offset = offset_of(&place) if self.fits(&place, inputs) else -1
        if offset < 0:
            return DECLINED
        make_writable(call, inputs, outputs)
        move(outputs.data + offset, inputs[1].data, place.item_bytes)
        return DONE

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Place place
        if not self.fits(&place, inputs):
            return DECLINED
        share(outputs, inputs[0])
        return add_move(call, &place, outputs, inputs[1], True)
