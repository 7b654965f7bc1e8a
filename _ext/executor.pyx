"""Plans: compiled functions, and what one call of a plan does."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_CLEAR, Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS

from tensorlet._ext.cell cimport Cell
from tensorlet._ext.memory cimport close_call, open_call, release
from tensorlet._ext.tensor cimport Call
from tensorlet._ext.threads cimport hold_gil, now
from tensorlet._ext.values cimport Constant, Type, adopt_argument, detach, type_of, view

from threading import get_ident

from tensorlet.core.collector import collector_paused
from tensorlet.core.errors import InvalidArgumentError

cdef dict observers = {}


def observe(observer):
    """Reports this thread's steps as `observer(site, start_ns, stop_ns)`, until given None."""
    if observer is None:
        observers.pop(get_ident(), None)
    else:
        observers[get_ident()] = observer


ctypedef int (*Unchecked)(PyObject* block, Frame* frame) noexcept nogil


cdef int run_block(PyObject* block, Frame* frame) except -1 nogil:
    return (<Block>block).run(frame)


cdef int run_to_gil(PyObject* block, Frame* frame) except -1 nogil:
    """A block may fail with the GIL released: take it back before the error propagates."""
    cdef int status = (<Unchecked>run_block)(block, frame)
    hold_gil(frame.call)
    return status


@cython.final
cdef class Limits:
    """What one call may use. Zero nanoseconds means no time limit."""

    def __init__(self, threads, memory, nanoseconds):
        self.threads = threads
        self.memory = memory
        self.nanoseconds = nanoseconds


@cython.final
cdef class Workspace:
    """The slots of one call. Between calls, only those of the constants are full."""

    def __cinit__(self, int slot_count, int widest_step):
        self.slots = <Tensor*>PyMem_Calloc(slot_count + 1, sizeof(Tensor))
        self.operands = <Tensor**>PyMem_Calloc(widest_step + 1, sizeof(Tensor*))
        if self.slots == NULL or self.operands == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.slots)
        PyMem_Free(self.operands)


@cython.final
cdef class Derivation:
    """The values of variables of the given shapes, then what a plan makes of those at `inputs`."""

    cdef list cells
    cdef Plan plan
    cdef object shapes, inputs, dtypes, recompile

    def __init__(self, cells, shapes, Plan plan, inputs, dtypes, recompile):
        self.cells, self.shapes = [<Cell?>cell for cell in cells], shapes
        self.plan, self.inputs, self.dtypes, self.recompile = plan, inputs, dtypes, recompile

    cdef list reshaped(self):
        return [cell for cell, shape in zip(self.cells, self.shapes) if cell.read().shape != shape]

    cdef list derive(self):
        values = [cell.read() for cell in self.cells]
        values += self.plan.call(tuple([values[index] for index in self.inputs]), True)
        with collector_paused():  # it makes an object for every variable
            return [Constant(*pair) for pair in zip(values, self.dtypes)]


@cython.final
cdef class Plan:
    """A function ready to run on arguments of any shape, from any number of threads.

    Arguments take the first slots. The last ones hold `constants`, then the results of
    `derivation`, which runs again only after one of its variables is assigned.
    """

    def __init__(
        self, Block block, arguments, int slot_count, int widest_step, constants, Limits limits,
        Derivation derivation,
    ):
        self.block = block
        self.limits = limits
        self.argument_names = [name for name, _ in arguments]
        self.argument_types = [type_of(dtype) for _, dtype in arguments]
        self.argument_count = len(arguments)
        self.result_count = block.results.count
        self.slot_count = slot_count
        self.widest_step = widest_step
        self.fixed = [Constant(value, dtype) for value, dtype in constants]
        self.constants = self.fixed if derivation is None else None
        self.derivation = derivation
        self.cells = [] if derivation is None else derivation.cells

    def __call__(self, *arguments):
        return self.call(arguments, False)

    def views(self, *arguments):
        """As a call, but the results are read-only and may share memory."""
        return self.call(arguments, True)

    cdef list call(self, tuple arguments, bint as_views):
        if len(arguments) != self.argument_count:
            raise InvalidArgumentError(
                f"expected {self.argument_count} arguments, got {len(arguments)}"
            )
        cdef list results = [None] * self.result_count
        cdef PyObject** items = PySequence_Fast_ITEMS(results)
        cdef Py_ssize_t index
        for index in range(self.result_count):
            Py_CLEAR(items[index])
        self.run(PySequence_Fast_ITEMS(arguments), items, as_views)
        return results

    cdef int execute(self, PyObject** arguments, PyObject** results) except -1:
        return self.run(arguments, results, False)

    cdef int refresh(self) except -1:
        """Versions only grow, so their sum changes whenever one of them does."""
        cdef PyObject** cells = PySequence_Fast_ITEMS(self.cells)
        cdef uint64_t versions = 0
        cdef Py_ssize_t index
        for index in range(len(self.cells)):
            versions += (<Cell>cells[index]).version
        if versions == self.versions and self.constants is not None:
            return 0
        cdef Derivation derivation = self.derivation
        self.spare = None
        if reshaped := derivation.reshaped():
            self.successor = derivation.recompile(reshaped)
        else:
            constants = self.fixed + derivation.derive()
            self.constants, self.versions = constants, versions
        return 0

    cdef Workspace take_workspace(self):
        cdef list constants = self.constants
        cdef Workspace workspace = self.spare
        cdef Py_ssize_t index, first = self.slot_count - len(constants)
        if workspace is None:
            workspace = Workspace.__new__(Workspace, self.slot_count, self.widest_step)
        else:
            self.spare, workspace.next = workspace.next, None
        if workspace.constants is not constants:
            for index in range(len(constants)):
                workspace.slots[first + index] = (<Constant>constants[index]).tensor
            workspace.constants = constants
        return workspace

    cdef int run(self, PyObject** arguments, PyObject** results, bint as_views) except -1:
        cdef Frame frame
        cdef Py_ssize_t index
        observer = observers.get(get_ident()) if observers else None
        if self.derivation is not None and self.successor is None:
            self.refresh()
        if self.successor is not None:
            return self.successor.run(arguments, results, as_views)
        cdef Workspace workspace = self.take_workspace()
        cdef Call* call = open_call()
        call.threads = self.limits.threads
        call.memory_limit = self.limits.memory
        frame = Frame(call, workspace.slots, workspace.operands, 0, 0, NULL, NULL)
        if self.limits.nanoseconds:
            frame.deadline = now() + self.limits.nanoseconds
        if observer is not None:
            frame.observer = <PyObject*>observer
        for index in range(self.result_count):
            results[index] = NULL
        try:
            return self.run_frame(&frame, arguments, results, as_views)
        except BaseException as error:
            for index in range(self.slot_count - len(workspace.constants)):
                release(call, &frame.slots[index])
            for index in range(self.result_count):
                Py_CLEAR(results[index])
            if frame.site != NULL:
                (<object>frame.site).explain(error)
            raise
        finally:
            close_call(call)
            workspace.next, self.spare = self.spare, workspace

    cdef int run_frame(
        self, Frame* frame, PyObject** arguments, PyObject** results, bint as_views
    ) except -1:
        cdef Call* call = frame.call
        cdef Tensor* tensor
        cdef Py_ssize_t index = 0
        try:
            for index in range(self.argument_count):
                declared = <Type>self.argument_types[index]
                adopt_argument(call, &frame.slots[index], <object>arguments[index], declared)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{self.argument_names[index]}: {error}") from None
        run_to_gil(<PyObject*>self.block, frame)
        for index in range(self.result_count):
            tensor = &frame.slots[self.block.results.items[index]]
            result = view(call, tensor) if as_views else detach(call, tensor)
            Py_INCREF(result)
            results[index] = <PyObject*>result
        for index in range(self.block.releases.count):
            release(call, &frame.slots[self.block.releases.items[index]])
        return 0
