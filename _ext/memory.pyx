"""Reference-counted buffers, recycled within a call and from one call to the next.

A steady stream of calls allocates nothing. The buffer freed last is reused first, while it is
still in the cache. The memory of a large result comes back once Python has dropped it, since the
system would take it away and then clear each page anew.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdlib cimport calloc, free, malloc

from tensorlet._ext.bits cimport leading_zeros
from tensorlet._ext.kernel cimport invalid
from tensorlet._ext.tensor cimport LIST, SMALL_CLASSES, item_size
from tensorlet._ext.threads cimport hold_gil

from tensorlet.core.errors import ResourceExhaustedError

cdef extern from *:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* product) nogil
    void drop_reference "Py_DECREF"(PyObject* value) nogil  # callers take the GIL themselves

cdef extern from "<sys/mman.h>":
    """
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #endif
    """
    int MADV_HUGEPAGE
    int madvise(void* address, size_t size, int advice) nogil

cdef extern from "atomics.h" nogil:
    int64_t atomic_swap(int64_t* target, int64_t value)

cdef extern from "poison.h" nogil:
    void poison(const char* address, size_t size)
    void unpoison(const char* address, size_t size)

cdef enum:
    LARGEST_SMALL = ALIGNMENT << (SMALL_CLASSES - 1)
    PAGE = 4096
    HUGE_PAGE = 2 << 20
    MOST_IDLE_BYTES = 256 << 20
    MOST_RETURNED = 1024  # buffers, which are searched one by one

cdef int64_t MOST_ELEMENTS = (<int64_t>1) << 48
cdef Call* idle_calls = NULL

cdef struct Returned:  # the memory of dropped results
    int64_t is_busy  # whoever finds it so does without
    int64_t count
    int64_t size
    Buffer* first

cdef Returned returned


cdef Call* open_call() except NULL:
    global idle_calls
    cdef Call* call = idle_calls
    if call != NULL:
        idle_calls = call.next
    else:
        call = <Call*>calloc(1, sizeof(Call))
        if call == NULL:
            raise MemoryError
    call.script = NULL
    call.work_with_gil = call.work_since_poll = 0
    return call


cdef void close_call(Call* call) noexcept:
    global idle_calls
    recycle_scratch(call)
    recycle_chain(call, &call.pinned)
    call.text_room = 0
    cdef Buffer** link = &call.large
    cdef int64_t idle = 0
    while link[0] != NULL:
        if idle + link[0].capacity > MOST_IDLE_BYTES:
            destroy(pop(link))
        else:
            idle += link[0].capacity
            link = &link[0].next
    call.next = idle_calls
    idle_calls = call


cdef int exhausted(const Call* call, double size) except -1 with gil:
    raise ResourceExhaustedError(
        f"cannot allocate {size:,.0f} bytes: the call holds {call.live_bytes:,} "
        f"and its limit is {call.memory_limit:,}"
    )


cdef int too_many_elements() except -1 with gil:
    raise ResourceExhaustedError(f"a tensor cannot have more than {MOST_ELEMENTS:,} elements")


cdef inline void push(Buffer** chain, Buffer* buffer) noexcept nogil:
    buffer.next = chain[0]
    chain[0] = buffer


cdef inline Buffer* pop(Buffer** chain) noexcept nogil:
    cdef Buffer* buffer = chain[0]
    chain[0] = buffer.next
    return buffer


cdef inline int size_class(int64_t size) noexcept nogil:
    return 0 if size <= ALIGNMENT else 58 - leading_zeros(size - 1)


cdef void destroy(Buffer* buffer) noexcept nogil:
    free(buffer.memory)
    free(buffer)


cdef void prefer_huge_pages(void* memory, int64_t size) noexcept nogil:
    if size >= HUGE_PAGE:
        madvise(aligned(memory, PAGE), size - PAGE, MADV_HUGEPAGE)


cdef inline Buffer* new_header(Call* call) noexcept nogil:
    """NULL if memory has run out. A buffer that is disowned leaves its header to be used again."""
    return pop(&call.headers) if call.headers != NULL else <Buffer*>calloc(1, sizeof(Buffer))


cdef Buffer* create(Call* call, int64_t capacity) except NULL nogil:
    # Aligned by hand: glibc's aligned allocations fragment the heap when freed and repeated.
    cdef Buffer* buffer = new_header(call)
    cdef char* memory = <char*>malloc(capacity + ALIGNMENT)
    if buffer == NULL or memory == NULL:
        free(buffer)
        free(memory)
        exhausted(call, capacity)
    prefer_huge_pages(memory, capacity)
    poison(memory, capacity + ALIGNMENT)
    buffer.memory, buffer.keeper = memory, NULL
    buffer.capacity = capacity
    return buffer


cdef inline Buffer* remove_returned(Buffer** link) noexcept nogil:
    returned.count -= 1
    returned.size -= link[0].capacity
    return pop(link)


cdef Buffer* take_returned(int64_t size, int64_t most) noexcept nogil:
    """The closest fit. If there is none, one that is a little too small makes way for a new one."""
    cdef Buffer** link = &returned.first
    cdef Buffer** closest = NULL
    cdef Buffer** outgrown = NULL
    cdef Buffer* buffer = NULL
    if atomic_swap(&returned.is_busy, True):
        return NULL
    while link[0] != NULL and most >= size:
        if size <= link[0].capacity <= most:
            closest, most = link, link[0].capacity - PAGE
        elif link[0].capacity < size < 2 * link[0].capacity:
            outgrown = link
        link = &link[0].next
    if closest != NULL:
        buffer = remove_returned(closest)
    elif outgrown != NULL:
        destroy(remove_returned(outgrown))
    atomic_swap(&returned.is_busy, False)
    return buffer


cdef void give_back(object capsule) noexcept:
    """Keeps the memory of a dropped result, and lets go of the oldest if there is too much."""
    cdef Buffer* buffer = <Buffer*>PyCapsule_GetPointer(capsule, NULL)
    cdef Buffer** link = &returned.first
    cdef bint is_worth_keeping = LARGEST_SMALL < buffer.capacity <= MOST_IDLE_BYTES
    if not is_worth_keeping or atomic_swap(&returned.is_busy, True):
        destroy(buffer)
        return
    poison(buffer.memory, buffer.capacity + ALIGNMENT)
    push(link, buffer)
    returned.count += 1
    returned.size += buffer.capacity
    while returned.count > MOST_RETURNED or returned.size > MOST_IDLE_BYTES:
        link = &returned.first
        while link[0].next != NULL:
            link = &link[0].next
        destroy(remove_returned(link))
    atomic_swap(&returned.is_busy, False)


def free_idle_buffers():
    """For after work whose large tensors later calls will not need again."""
    cdef Call* call = idle_calls
    while call != NULL:
        while call.large != NULL:
            destroy(pop(&call.large))
        call = call.next
    if not atomic_swap(&returned.is_busy, True):
        while returned.first != NULL:
            destroy(remove_returned(&returned.first))
        atomic_swap(&returned.is_busy, False)


cdef Buffer* take_large(Call* call, int64_t size) except NULL nogil:
    cdef Buffer** link = &call.large
    cdef Buffer** outgrown = NULL
    # What a larger buffer wastes counts against the limit, so it must be a small part of that.
    cdef int64_t most = min(8 * size, size + PAGE + (call.memory_limit - call.live_bytes) // 64)
    most = min(most, call.memory_limit - call.live_bytes)
    while link[0] != NULL:
        if link[0].capacity < size:
            outgrown = link
        elif link[0].capacity <= most:
            return pop(link)
        link = &link[0].next
    cdef Buffer* buffer = take_returned(size, min(most, 2 * size - 1))
    if buffer != NULL:
        if call.headers != NULL:  # It brings a header, so the one that it left would pile up.
            free(pop(&call.headers))
        return buffer
    # Replacing a buffer, rather than adding one, keeps growing shapes from piling them up.
    if outgrown != NULL:
        destroy(pop(outgrown))
    return create(call, (size + PAGE - 1) // PAGE * PAGE)


cdef inline Buffer* take(Call* call, int64_t size) except NULL nogil:
    cdef Buffer* buffer
    cdef int index = size_class(size)
    if size > call.memory_limit - call.live_bytes:
        exhausted(call, size)
    if size > LARGEST_SMALL:
        buffer = take_large(call, size)
    elif call.small[index] != NULL:
        buffer = pop(&call.small[index])
    else:
        buffer = create(call, ALIGNMENT << index)
    call.live_bytes += buffer.capacity
    buffer.references = 1
    return buffer


cdef inline char* use(const Buffer* buffer, int64_t offset, int64_t size) noexcept nogil:
    cdef char* start = aligned(buffer.memory, ALIGNMENT) + offset
    unpoison(start, (size + ALIGNMENT - 1) & -ALIGNMENT)
    return start


cdef inline char* use_middle(const Buffer* buffer, int64_t size) noexcept nogil:
    """Threads split data evenly, so this way each mostly writes what its own cache held before."""
    cdef int64_t margin = (buffer.capacity - size) // 2 & -ALIGNMENT if size > LARGEST_SMALL else 0
    return use(buffer, margin, size)


cdef void recycle(Call* call, Buffer* buffer) noexcept nogil:
    cdef TensorList* tensors
    cdef int64_t index
    if buffer.is_list:
        buffer.is_list = False
        tensors = <TensorList*>aligned(buffer.memory, ALIGNMENT)
        for index in range(tensors.length):
            release(call, &tensors.items[index])
    call.live_bytes -= buffer.capacity
    if buffer.memory == NULL:
        hold_gil(call)
        drop_reference(buffer.keeper)
        push(&call.headers, buffer)
        return
    poison(buffer.memory, buffer.capacity + ALIGNMENT)
    if buffer.capacity > LARGEST_SMALL:
        push(&call.large, buffer)
    else:
        push(&call.small[size_class(buffer.capacity)], buffer)


cdef void recycle_chain(Call* call, Buffer** chain) noexcept nogil:
    while chain[0] != NULL:
        recycle(call, pop(chain))


cdef void recycle_scratch(Call* call) noexcept nogil:
    recycle_chain(call, &call.step_scratch)


cdef inline int64_t count_elements(int rank, const int64_t* shape) except -1 nogil:
    cdef int64_t product = 1
    cdef bint is_empty = False
    cdef int axis
    for axis in range(rank):
        if shape[axis] < 0:
            invalid("dimension %lld is negative: %lld", axis, shape[axis])
        if shape[axis] == 0:
            is_empty = True
        elif multiply_overflows(product, shape[axis], &product) or product > MOST_ELEMENTS:
            too_many_elements()
    return 0 if is_empty else product


cdef int64_t checked_size(int rank, const int64_t* shape) except -1 nogil:
    return count_elements(rank, shape)


cdef int allocate(
    Call* call, Tensor* tensor, int dtype, int rank, const int64_t* shape
) except -1 nogil:
    cdef int axis
    tensor.size = count_elements(rank, shape)
    for axis in range(rank):
        tensor.shape[axis] = shape[axis]
    tensor.dtype = dtype
    tensor.rank = rank
    cdef int64_t size = tensor.size * item_size(dtype)
    tensor.buffer = take(call, size)
    tensor.data = use_middle(tensor.buffer, size)
    return 0


cdef TensorList* allocate_list(
    Call* call, Tensor* tensor, int64_t length, int64_t capacity
) except NULL nogil:
    cdef int64_t index, size = sizeof(TensorList) + checked_size(1, &capacity) * sizeof(Tensor)
    tensor.buffer = take(call, size)
    tensor.buffer.is_list = True
    tensor.data = use(tensor.buffer, 0, size)
    tensor.dtype = LIST
    tensor.rank = 0
    tensor.size = 1
    cdef TensorList* tensors = <TensorList*>tensor.data
    tensors.length = length
    tensors.capacity = capacity
    tensors.items = <Tensor*>(tensors + 1)
    for index in range(length):
        tensors.items[index].buffer = NULL
    return tensors


cdef void* scratch(Call* call, int64_t count, int64_t item_bytes) except NULL nogil:
    cdef int64_t size = 0
    if multiply_overflows(count, item_bytes, &size) or size < 0:
        exhausted(call, <double>count * item_bytes)
    push(&call.step_scratch, take(call, size))
    return use_middle(call.step_scratch, size)


cdef char* text_space(Call* call, int64_t size) except NULL nogil:
    if size < 0:
        exhausted(call, size)
    if size >= call.text_room:
        # Chunks grow with the call's appetite, which keeps their number logarithmic.
        call.text_room = max(size, LARGEST_SMALL)
        if call.pinned != NULL:
            call.text_room = max(call.text_room, min(2 * call.pinned.capacity, 16 * HUGE_PAGE))
        push(&call.pinned, take(call, call.text_room))
        call.text_cursor = use(call.pinned, 0, call.text_room)
    call.text_cursor += size
    call.text_room -= size
    return call.text_cursor - size


cdef Buffer* keep(Call* call, object keeper, int64_t size) except NULL:
    if size > 0 and size > call.memory_limit - call.live_bytes:
        exhausted(call, size)
    cdef Buffer* buffer = new_header(call)
    if buffer == NULL:
        raise MemoryError
    Py_INCREF(keeper)
    buffer.keeper = <PyObject*>keeper
    buffer.references = 1
    buffer.capacity = size
    call.live_bytes += size
    return buffer


cdef object disown(Buffer* buffer):
    cdef Buffer* header
    if buffer.memory != NULL:
        header = <Buffer*>calloc(1, sizeof(Buffer))
        if header == NULL:
            raise MemoryError
        header.memory, header.capacity = buffer.memory, buffer.capacity
        capsule = PyCapsule_New(header, NULL, give_back)
        Py_INCREF(capsule)
        buffer.keeper = <PyObject*>capsule
        buffer.memory = NULL
    return <object>buffer.keeper
