"""The steps that run blocks: loops, branches, and the work that a loop does only once."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.compaction cimport compact_text
from tensorlet._ext.kernel cimport DONE, invalid
from tensorlet._ext.memory cimport allocate, recycle_scratch, release
from tensorlet._ext.script cimport (
    LARGEST_RECORDED, MOST_COUNTERS, MOST_ORDERS, Order, Script, Sizes, add_copy, add_order,
)
from tensorlet._ext.steps cimport (
    STEP_COST, Block, Frame, Slots, Step, fill, poll_if_due, release_all,
)
from tensorlet._ext.tensor cimport (
    BOOL, INT32, LIST, OPAQUE, Call, Tensor, item_size, same_shape, share,
)
from tensorlet._ext.threads cimport charge

cdef enum:
    LEAST_REPLAYED_TURNS = 4
    ORDER_COST = 20  # nanoseconds


cdef list listed(const Slots* slots):
    return [slots.items[index] for index in range(slots.count)]


cdef inline int32_t value_of(const Tensor* scalar) noexcept nogil:
    return (<const int32_t*>scalar.data)[0]


cdef inline bint is_true(const Tensor* condition) except -1 nogil:
    if condition.dtype != BOOL:
        invalid("the condition is not a boolean")
    return condition.data[0] != 0 if condition.rank == 0 else condition.size > 0


@cython.final
cdef class Loop(Step):
    """The loop variables live in the output slots. No variable's update is another variable.

    After its verdict, the condition's results pair each int32 counter with its limit. A regular
    loop's condition has no steps, and its turns differ only in the elements of its tensors.

    Args:
        moved: The input slots that nothing reads again, so that the variables can own their data.
        written: For a regular loop, the variables whose items the body sets in place; else None.
    """

    cdef Block condition
    cdef Block body
    cdef Slots moved
    cdef Slots written
    cdef Slots spent
    cdef Slots body_slots
    cdef int counter_count
    cdef bint is_regular

    def __init__(
        self, site, inputs, first_output, releases, Block condition, Block body, moved, written
    ):
        self.condition, self.body = condition, body
        self.counter_count = condition.results.count // 2
        self.is_regular = written is not None and self.counter_count <= MOST_COUNTERS
        fill(&self.moved, moved)
        fill(&self.written, written or ())
        variables = range(first_output, first_output + len(inputs))
        spent = [slot for slot in listed(&body.releases) if slot not in variables]
        fill(&self.spent, spent)
        released = [slot for step in body.steps for slot in listed(&(<Step>step).releases)]
        fill(&self.body_slots, spent + [slot for slot in released if slot not in variables])

    def __dealloc__(self):
        PyMem_Free(self.moved.items)
        PyMem_Free(self.written.items)
        PyMem_Free(self.spent.items)
        PyMem_Free(self.body_slots.items)

    cdef int run(self, Frame* frame) except -1 nogil:
        cdef Tensor* variables = &frame.slots[self.first_output]
        cdef int index
        cdef bint goes_on
        for index in range(self.inputs.count):
            share(&variables[index], &frame.slots[self.inputs.items[index]])
        release_all(frame, &self.moved)
        if self.is_regular and frame.observer == NULL and self.goes_on(frame):
            self.try_script(frame)
        while True:
            charge(frame.call, STEP_COST)
            poll_if_due(frame)
            if self.condition.step_count:
                self.condition.run(frame)
            goes_on = self.goes_on(frame)
            release_all(frame, &self.condition.releases)
            if not goes_on:
                return 0
            self.body.run(frame)
            self.update_variables(frame)
            release_all(frame, &self.spent)
            for index in range(self.counter_count):
                increment(frame.call, self.counter(frame, index))
            if frame.call.pinned != NULL:
                compact_text(frame)

    cdef inline void update_variables(self, Frame* frame) noexcept nogil:
        cdef Tensor* variable = &frame.slots[self.first_output]
        cdef int index
        for index in range(self.inputs.count):
            update = &frame.slots[self.body.results.items[index]]
            if update != variable:
                release(frame.call, variable)
                share(variable, update)
            variable += 1

    cdef int try_script(self, Frame* frame) except -1 nogil:
        """Runs all the turns from a script or, if one cannot be written, none."""
        cdef const Tensor* verdict = &frame.slots[self.condition.results.items[0]]
        cdef PyObject* authors[MOST_ORDERS + 1]
        cdef Script script
        script.turns, script.length = self.count_turns(frame), 0
        if script.turns < LEAST_REPLAYED_TURNS or verdict.rank:
            return 0
        if not self.pin_variables(frame, &script):
            return 0
        cdef bint is_recorded = self.body.record(frame, &script, authors) == DONE
        if is_recorded and self.record_updates(frame, &script):
            replay(frame, &script, verdict.data, authors)
            self.update_variables(frame)
        release_all(frame, &self.body_slots)
        recycle_scratch(frame.call)
        return 0

    cdef inline Tensor* counter(self, Frame* frame, int index) noexcept nogil:
        return &frame.slots[self.condition.results.items[2 * index + 1]]

    cdef inline Tensor* limit(self, Frame* frame, int index) noexcept nogil:
        return &frame.slots[self.condition.results.items[2 * index + 2]]

    cdef inline bint is_overwritten(self, Frame* frame, int index) noexcept nogil:
        """Whether a script copies to this variable. Lists and items are set where they are."""
        cdef int slot = self.first_output + index, position
        for position in range(self.written.count):
            if self.written.items[position] == index:
                return False
        return self.body.results.items[index] != slot and frame.slots[slot].dtype != LIST

    cdef int64_t count_turns(self, Frame* frame) noexcept nogil:
        cdef int64_t limit, turns = INT64_MAX
        cdef int index
        for index in range(self.counter_count):
            limit = value_of(self.limit(frame, index))
            turns = min(turns, limit - value_of(self.counter(frame, index)))
        return turns

    cdef bint pin_variables(self, Frame* frame, Script* script) except -1 nogil:
        """Gives those that change storage of their own, which the script may overwrite."""
        cdef Tensor* variables = &frame.slots[self.first_output]
        cdef Tensor* variable
        cdef int index
        for index in range(self.inputs.count):
            if self.is_overwritten(frame, index):
                if variables[index].dtype == OPAQUE or variables[index].size > LARGEST_RECORDED:
                    return False
                make_private(frame.call, &variables[index])
        for index in range(self.written.count):
            variable = &variables[self.written.items[index]]
            if variable.dtype == OPAQUE:
                return False
            if not is_private(variable):
                make_private(frame.call, variable)
        memset(script.counters, 0, sizeof(script.counters))
        for index in range(self.counter_count):
            script.counters[index] = make_private(frame.call, self.counter(frame, index))
        return True

    cdef bint record_updates(self, Frame* frame, Script* script) noexcept nogil:
        cdef const Tensor* variables = &frame.slots[self.first_output]
        cdef const Tensor* update
        cdef int index, other
        for index in range(self.inputs.count):
            if not self.is_overwritten(frame, index):
                continue
            update = &frame.slots[self.body.results.items[index]]
            if update.dtype != variables[index].dtype or not same_shape(update, &variables[index]):
                return False
            for other in range(self.inputs.count):
                if update.buffer == variables[other].buffer:
                    return False  # a view of a variable, which may be overwritten first
            size = update.size * item_size(update.dtype)
            add_copy(script, variables[index].data, update.data, size)
            if script.length > MOST_ORDERS:
                return False
        for index in range(self.counter_count):
            add_order(script, count_up).operands[0] = <char*>script.counters[index]
        return script.length <= MOST_ORDERS

    cdef inline bint goes_on(self, Frame* frame) except -1 nogil:
        cdef const Tensor* limit
        cdef int index
        for index in range(self.counter_count):
            limit = self.limit(frame, index)
            if limit.dtype != INT32 or limit.size != 1:
                invalid("the limit of the loop is not an int32 scalar")
            if value_of(self.counter(frame, index)) >= value_of(limit):
                return False
        return is_true(&frame.slots[self.condition.results.items[0]])


cdef inline bint is_private(const Tensor* variable) noexcept nogil:
    return variable.buffer.references == 1 and variable.buffer.memory != NULL


cdef inline int increment(Call* call, Tensor* counter) except -1 nogil:
    cdef int32_t value = value_of(counter) + 1
    if not is_private(counter):
        release(call, counter)
        allocate(call, counter, INT32, 0, NULL)
    (<int32_t*>counter.data)[0] = value
    return 0


cdef char* make_private(Call* call, Tensor* variable) except NULL nogil:
    cdef Tensor copy
    allocate(call, &copy, variable.dtype, variable.rank, variable.shape)
    memcpy(copy.data, variable.data, copy.size * item_size(copy.dtype))
    release(call, variable)
    variable[0] = copy
    return copy.data


cdef void count_up(char** operands, Sizes _, Sizes __, void* ___) noexcept nogil:
    (<int32_t*>operands[0])[0] += 1


cdef int replay(
    Frame* frame, Script* script, const char* verdict, PyObject** authors
) except -1 nogil:
    """An order that cannot be carried out empties the script. Its step then says what is wrong."""
    cdef int64_t turns = script.turns, position
    cdef Order* order
    while turns and verdict[0]:
        charge(frame.call, ORDER_COST * (script.length + 1))
        poll_if_due(frame)
        position = 0
        while position < script.length:
            order = &script.orders[position]
            order.function(order.operands, order.counts, order.steps, order.data)
            position += 1
        if position > script.length:
            return explain_failure(frame, authors[position - 1])
        turns -= 1
    return 0


cdef int explain_failure(Frame* frame, PyObject* step) except -1 nogil:
    frame.site = <PyObject*>(<Step>step).site
    release(frame.call, &frame.slots[(<Step>step).first_output])
    (<Step>step).run(frame)
    return invalid("a step failed only when it was replayed")


@cython.final
cdef class Branch(Step):
    """True picks the first block and false the second; an index out of range picks the last."""

    cdef tuple blocks
    cdef PyObject** first_block
    cdef int last

    def __init__(self, site, inputs, first_output, releases, *blocks):
        self.blocks = blocks
        self.first_block = PySequence_Fast_ITEMS(blocks)
        self.last = len(blocks) - 1

    cdef int run(self, Frame* frame) except -1 nogil:
        cdef const Tensor* selector = &frame.slots[self.inputs.items[0]]
        cdef int index
        if selector.dtype != INT32:
            index = not is_true(selector)
        elif selector.rank == 0:
            index = (<const int32_t*>selector.data)[0]
        else:
            return invalid("the branch index must be a scalar, but has rank %lld", selector.rank)
        index = index if 0 <= index <= self.last else self.last
        return run_into(frame, self.first_block[index], self.first_output)


cdef inline int run_into(Frame* frame, PyObject* block, int first_output) except -1 nogil:
    cdef int index
    (<Block>block).run(frame)
    for index in range((<Block>block).results.count):
        share(&frame.slots[first_output + index], &frame.slots[(<Block>block).results.items[index]])
    release_all(frame, &(<Block>block).releases)
    return 0


@cython.final
cdef class Once(Step):
    """Runs its block if its outputs are empty. A loop around it empties them when it ends."""

    cdef Block block

    def __init__(self, site, inputs, first_output, releases, Block block):
        self.block = block

    cdef int run(self, Frame* frame) except -1 nogil:
        if frame.slots[self.first_output].buffer != NULL:
            return 0
        return run_into(frame, <PyObject*>self.block, self.first_output)

    cdef int record(self, Frame* frame) except -1 nogil:
        """Runs at once. It comes first in its block, so the script has no scratch to lose yet."""
        cdef Script* script = frame.call.script
        frame.call.script = NULL
        self.run(frame)
        frame.call.script = script
        return DONE
