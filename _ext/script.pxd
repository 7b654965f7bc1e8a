# One turn of a loop, written down as bare calls on fixed addresses. Replaying it needs none of the
# checks, allocations and reference counts on which small steps spend most of their time.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

ctypedef const Py_ssize_t* Sizes

# An elementwise loop has the signature of a NumPy ufunc's inner loop, so those serve as they are.
# `operands` are the inputs and then the output. Each step is the item size, or 0 for one repeated
# value. The output is padded to a multiple of 64 bytes, and the padding may be written.
ctypedef void (*LoopFunction)(char** operands, Sizes count, Sizes steps, void* data) noexcept nogil

cdef enum:
    MOST_ORDERS = 256
    MOST_COUNTERS = 2
    LARGEST_RECORDED = 4096  # elements; larger tensors gain nothing, and all are held at once

cdef struct Order:
    LoopFunction function
    char* operands[4]
    Py_ssize_t counts[3]
    Py_ssize_t steps[4]
    void* data

cdef struct Script:
    int64_t turns
    const char* counters[MOST_COUNTERS]  # the int32 scalars that go up by one each turn
    int64_t length  # more than MOST_ORDERS makes the script void
    Order orders[MOST_ORDERS + 1]


cdef inline Order* add_order(Script* script, LoopFunction function) noexcept nogil:
    cdef Order* order = &script.orders[min(script.length, MOST_ORDERS)]
    order.function = function
    script.length += 1
    return order


cdef inline void run_copy(char** operands, Sizes size, Sizes _, void* __) noexcept nogil:
    memcpy(operands[1], operands[0], size[0])


cdef inline void add_copy(Script* script, char* target, char* source, int64_t size) noexcept nogil:
    cdef Order* order = add_order(script, run_copy)
    order.operands[0], order.operands[1], order.counts[0] = source, target, size


cdef inline int64_t positions(const Script* script, const char* index) noexcept nogil:
    """How many values an index takes, given that it is a counter or else never changes."""
    cdef int counter
    for counter in range(MOST_COUNTERS):
        if index == script.counters[counter]:
            return script.turns
    return 1
