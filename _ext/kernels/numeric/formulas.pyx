"""Elementwise loops that are made of other loops, and the kernels that run one."""

from libc.string cimport memchr, memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport ALIGNMENT, aligned, allocate, release
from tensorlet._ext.script cimport Sizes
from tensorlet._ext.tensor cimport BOOL, item_size, same_shape
from tensorlet._ext.threads cimport parallel_for

cdef enum:
    PIECE = 2048  # elements that a thread takes at a time
    MOST_INPUTS = 3


cdef class Formula(ElementLoop):
    """As a loop, it gives its last term.

    Args:
        input_sizes: The size of each input's elements.
        constants: The bytes of each.
        terms: (loop, operands, size of an element) each. Operands count the inputs, then the
            constants, then the terms.
        results: The operands that must still be on the sheet at the end.
    """

    def __cinit__(self, input_sizes, constants, terms, results):
        cdef ElementLoop loop
        cdef Term* term
        cdef bytes constant
        self.input_count, self.constant_count = len(input_sizes), len(constants)
        self.term_count, self.result_count = len(terms), len(results)
        first_term = self.input_count + self.constant_count
        if first_term + self.term_count > MOST_OPERANDS:
            raise ValueError("the formula is too long")
        for index, constant in enumerate(constants):
            memcpy(self.constants[index], <const char*>constant, min(len(constant), 16))
        for index, operand in enumerate(results):
            self.results[index] = operand
        last_use = {each: at for at, (_, operands, _) in enumerate(terms) for each in operands}
        free = list(range(MOST_TEMPORARIES))
        for index, (loop, operands, size) in enumerate(terms):
            term = &self.terms[index]
            term.function, term.data, term.item_size = loop.function, loop.data, size
            term.arity, term.temporary = len(operands), free.pop()
            self.nanoseconds += loop.nanoseconds
            for position, operand in enumerate(operands):
                term.operands[position] = operand
            for operand in set(operands).difference(results):
                if operand >= first_term and last_use[operand] == index:
                    free.append(self.terms[operand - first_term].temporary)
        self.loops = [each for each, _, _ in terms]
        self.block = TEMPORARY_BYTES // max(list(input_sizes) + [size for _, _, size in terms])
        self.function, self.data = run_formula, <void*>self

    def simplest(self):
        """Its only loop, if that takes the inputs as they are, or else itself."""
        operands = [self.terms[0].operands[index] for index in range(self.terms[0].arity)]
        is_direct = self.term_count == 1 and operands == list(range(self.input_count))
        return self.loops[0] if is_direct else self

    cdef void evaluate(self, Sheet* sheet, int64_t count, char* target) noexcept nogil:
        cdef char* memory = aligned(sheet.memory, ALIGNMENT)
        cdef char* operands[MOST_INPUTS + 1]
        cdef Py_ssize_t steps[MOST_INPUTS + 1]
        cdef Py_ssize_t varies, size
        cdef const Term* term
        cdef int index, position, value = self.input_count
        for index in range(self.constant_count):
            sheet.values[value], sheet.steps[value] = self.constants[index], 0
            value += 1
        for index in range(self.term_count):
            term, varies = &self.terms[index], 0
            for position in range(term.arity):
                operands[position] = sheet.values[term.operands[position]]
                steps[position] = sheet.steps[term.operands[position]]
                varies |= steps[position]
            sheet.values[value] = memory + term.temporary * TEMPORARY_BYTES
            if target != NULL and index == self.term_count - 1:
                sheet.values[value] = target
            sheet.steps[value], size = term.item_size if varies else 0, count if varies else 1
            operands[term.arity], steps[term.arity] = sheet.values[value], term.item_size
            term.function(operands, &size, steps, term.data)
            value += 1


cdef void run_formula(char** operands, Sizes count, Sizes steps, void* formula) noexcept nogil:
    cdef int index, arity = (<Formula>formula).input_count
    cdef int64_t start = 0, size
    cdef Sheet sheet
    while start < count[0]:
        size = min((<Formula>formula).block, count[0] - start)
        for index in range(arity):
            sheet.values[index] = operands[index] + start * steps[index]
            sheet.steps[index] = steps[index]
        (<Formula>formula).evaluate(&sheet, size, operands[arity] + start * steps[arity])
        start += size


cdef class OneResult(ElementLoop):
    """The first or the second result of a ufunc's loop from one input to two."""

    cdef ElementLoop loop
    cdef bint is_second

    def __init__(self, ElementLoop loop not None, bint is_second):
        self.loop, self.is_second = loop, is_second
        self.function, self.data, self.nanoseconds = keep_one, <void*>self, loop.nanoseconds


cdef void keep_one(char** operands, Sizes count, Sizes steps, void* one) noexcept nogil:
    cdef int kept = 1 + (<OneResult>one).is_second
    cdef double dropped[2]
    cdef char* both[3]
    cdef Py_ssize_t strides[3]
    both[0], both[kept], both[3 - kept] = operands[0], operands[1], <char*>dropped
    strides[0], strides[kept], strides[3 - kept] = steps[0], steps[1], 0
    (<OneResult>one).loop.function(both, count, strides, (<OneResult>one).loop.data)


cdef struct Application:
    LoopFunction function
    void* data
    char* operands[MOST_INPUTS + 1]
    Py_ssize_t steps[MOST_INPUTS + 1]
    int count  # of operands, the output included
    int64_t size


cdef void apply_to_pieces(void* context, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Application* job = <const Application*>context
    cdef Py_ssize_t size = min(stop * PIECE, job.size) - first * PIECE
    cdef char* operands[MOST_INPUTS + 1]
    cdef int index
    for index in range(job.count):
        operands[index] = job.operands[index] + first * PIECE * job.steps[index]
    job.function(operands, &size, job.steps, job.data)


cdef void apply_loop(
    Call* call, ElementLoop loop, Tensor** inputs, int count, Tensor* output
) noexcept nogil:
    cdef Application job
    cdef const Tensor* operand
    cdef int index
    job.function, job.data, job.count, job.size = loop.function, loop.data, count + 1, output.size
    for index in range(job.count):
        operand = inputs[index] if index < count else output
        job.operands[index], job.steps[index] = operand.data, item_size(operand.dtype)
    cdef double cost = min(job.size, PIECE) * (loop.nanoseconds + 0.05 * job.count)
    parallel_for(call, apply_to_pieces, &job, (job.size + PIECE - 1) // PIECE, cost)


cdef class Map(Kernel):
    """For an op whose inputs do not broadcast, but must all have one shape."""

    cdef ElementLoop loop
    cdef int count, dtype

    def __init__(self, ElementLoop loop not None, int count, int dtype):
        if not 0 < count <= MOST_INPUTS:
            raise ValueError(f"a loop cannot have {count} inputs")
        self.loop, self.count, self.dtype = loop, count, dtype

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int index
        for index in range(1, self.count):
            if not same_shape(inputs[0], inputs[index]):
                return DECLINED
        allocate(call, outputs, self.dtype, inputs[0].rank, inputs[0].shape)
        apply_loop(call, self.loop, inputs, self.count, outputs)
        return DONE


cdef class Guarded(Kernel):
    """Declines if a loop marks any element of one input, and otherwise runs a kernel."""

    cdef Kernel kernel
    cdef ElementLoop marking
    cdef int position

    def __init__(self, Kernel kernel not None, ElementLoop marking not None, int position):
        self.kernel, self.marking, self.position = kernel, marking, position

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor* watched = inputs[self.position]
        cdef Tensor marks
        marks.buffer = NULL
        allocate(call, &marks, BOOL, watched.rank, watched.shape)
        apply_loop(call, self.marking, &watched, 1, &marks)
        cdef bint is_marked = marks.size > 0 and memchr(marks.data, 1, marks.size) != NULL
        release(call, &marks)
        return DECLINED if is_marked else self.kernel.run(call, inputs, outputs)
