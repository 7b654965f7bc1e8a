"""Runs elementwise instructions block by block, so that their results stay in the cache."""

from libc.string cimport memcpy

from tensorlet._ext.memory cimport scratch
from tensorlet._ext.tensor cimport MAX_RANK, item_size
from tensorlet._ext.threads cimport parallel_for

cdef struct Job:
    const Pass* work
    int64_t block  # in elements: BLOCK, or as many narrow ones as fill the same bytes as floats

cdef struct Cycle:  # a broadcast tensor repeats a short period throughout each span of elements
    int64_t period
    int64_t span
    int64_t held  # the start of the span that has been spread out, or -1


cdef inline void repeat_as(
    char* target, const char* items, int64_t size, int64_t count, int64_t times
) noexcept nogil:
    cdef int64_t item, index
    cdef char copies[16]
    for item in range(count):
        for index in range(16 // size):
            memcpy(copies + index * size, items + item * size, size)
        for index in range((times * size + 15) // 16):
            memcpy(target + 16 * index, copies, 16)
        target += times * size


cdef inline void repeat(
    char* target, const char* items, int64_t size, int64_t count, int64_t times
) noexcept nogil:
    """Each item several times over. May write up to 15 bytes more."""
    if size == 4:  # a constant size turns each copy into one move
        repeat_as(target, items, 4, count, times)
    elif size == 8:
        repeat_as(target, items, 8, count, times)
    elif size == 2:
        repeat_as(target, items, 2, count, times)
    elif size == 1:
        repeat_as(target, items, 1, count, times)
    else:
        repeat_as(target, items, size, count, times)


cdef inline void tile(char* target, const char* row, int64_t size, int64_t times) noexcept nogil:
    """A row of bytes several times over, by doubling."""
    cdef int64_t done = size
    memcpy(target, row, size)
    while done < size * times:
        memcpy(target + done, target, min(done, size * times - done))
        done *= 2


cdef char* spread(
    char* target, const Tensor* source, const Tensor* shape, int64_t start, int64_t count
) noexcept nogil:
    """Elements [start, start + count) of `source` broadcast to `shape`, in `target` if need be.

    The source is smaller than the shape, and larger than one element.
    """
    cdef int64_t sizes[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef int64_t position[MAX_RANK]
    cdef int64_t size = item_size(source.dtype), stride = size, offset = 0, done = 0, run, runs
    cdef int axis, rank = 0, extra = shape.rank - source.rank
    cdef bint repeats
    for axis in range(shape.rank - 1, -1, -1):  # merged, and with the innermost first
        if shape.shape[axis] == 1:
            continue
        repeats = axis < extra or source.shape[axis - extra] == 1
        if rank and repeats == (strides[rank - 1] == 0):
            sizes[rank - 1] *= shape.shape[axis]
        else:
            sizes[rank], strides[rank] = shape.shape[axis], 0 if repeats else stride
            rank += 1
        stride *= 1 if repeats else shape.shape[axis]
    for axis in range(rank):
        position[axis] = start % sizes[axis]
        start //= sizes[axis]
        offset += position[axis] * strides[axis]
    if strides[0] and position[0] + count <= sizes[0]:
        return source.data + offset
    while done < count:
        run = min(sizes[0] - position[0], count - done)
        runs = min(sizes[1] - position[1], (count - done) // run) if run == sizes[0] else 1
        # Merged axes alternate between repeating and not.
        if strides[0]:
            tile(target + done * size, source.data + offset, run * size, runs)
        else:
            repeat(target + done * size, source.data + offset, size, runs, run)
        done += run * runs
        position[1] += runs - 1
        offset += (runs - 1) * strides[1]
        offset -= position[0] * strides[0]
        position[0] = 0
        for axis in range(1, rank):
            position[axis] += 1
            offset += strides[axis]
            if position[axis] < sizes[axis]:
                break
            offset -= sizes[axis] * strides[axis]
            position[axis] = 0
    return target


cdef inline char* element_at(
    const Tensor* source, const Tensor* shape, int64_t index
) noexcept nogil:
    """That of `source` which broadcasting to `shape` puts at an index."""
    cdef char* element = source.data
    cdef int64_t stride = item_size(source.dtype), size
    cdef int axis
    for axis in range(1, source.rank + 1):
        size = shape.shape[shape.rank - axis]
        if source.shape[source.rank - axis] > 1:
            element, stride = element + index % size * stride, stride * size
        if size > 1:
            index //= size
    return element


cdef Cycle cycle_of(const Tensor* source, const Tensor* shape) noexcept nogil:
    cdef Cycle cycle = Cycle(1, 1, -1)
    cdef int axis
    for axis in range(1, shape.rank + 1):
        if axis <= source.rank and source.shape[source.rank - axis] > 1:
            if cycle.span * shape.shape[shape.rank - axis] > BLOCK:
                break
            cycle.period = cycle.span * shape.shape[shape.rank - axis]
        cycle.span *= shape.shape[shape.rank - axis]
    return cycle


cdef inline char* spread_cycle(
    Cycle* cycle, char* room, const Tensor* source, const Tensor* shape, int64_t start,
    int64_t count, int64_t block,
) noexcept nogil:
    """As `spread`, but fills the room only once for all the blocks within one span."""
    if not 0 <= cycle.held <= start <= cycle.held + cycle.span - count:
        cycle.held = start - start % cycle.span
        if cycle.span < 2 * block or start + count > cycle.held + cycle.span:
            cycle.held = -1
            return spread(room, source, shape, start, count)
        spread(room, source, shape, cycle.held, block + cycle.period)
    return room + start % cycle.period * item_size(source.dtype)


cdef void run_blocks(void* context, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Pass* work = (<Job*>context).work
    cdef char* memory = work.memory + worker * work.worker_bytes
    cdef char* values[MOST_VALUES]
    cdef Py_ssize_t steps[MOST_VALUES]
    cdef Cycle cycles[MOST_VALUES]
    cdef Cycle* cycle
    cdef char* room
    cdef const Tensor* tensor
    cdef int64_t block = (<Job*>context).block, index, start, count
    cdef int leaf, value
    for index in range(first, stop):
        start = index * block
        count = min(block, work.shape.size - start)
        room = memory + work.temporary_count * work.temporary_bytes
        for leaf in range(work.leaf_count):
            value = work.leaves[leaf]
            tensor = work.tensors[value]
            steps[value] = item_size(tensor.dtype) if tensor.size > 1 else 0
            if tensor.size in (1, work.shape.size):
                values[value] = tensor.data + start * steps[value]
                continue
            if index == first:
                cycles[leaf] = cycle_of(tensor, work.shape)
            cycle = &cycles[leaf]
            if cycle.period == 1 and start % cycle.span + count <= cycle.span:
                values[value], steps[value] = element_at(tensor, work.shape, start), 0
            else:
                values[value] = spread_cycle(cycle, room, tensor, work.shape, start, count, block)
            room += 2 * work.temporary_bytes
        run_block(work, memory, values, steps, start, count, NULL)


cdef int run_pass(Call* call, Pass* work, int64_t widest_item) except -1 nogil:
    cdef int64_t size = work.shape.size, temporaries = work.temporary_count
    cdef Job job = Job(work, BLOCK * max(1, 4 // widest_item))
    cdef double nanoseconds = 0.05 * work.leaf_count
    cdef int index
    for index in range(work.leaf_count):
        temporaries += 0 if work.tensors[work.leaves[index]].size in (1, size) else 2
    for index in range(work.instruction_count):
        nanoseconds += work.instructions[index].nanoseconds
    work.temporary_bytes = (min(size, job.block) * widest_item + 127) // 64 * 64
    work.worker_bytes = temporaries * work.temporary_bytes
    work.memory = <char*>scratch(call, call.threads, work.worker_bytes)
    nanoseconds *= min(size, job.block)
    parallel_for(call, run_blocks, &job, (size + job.block - 1) // job.block, nanoseconds)
    return 0
