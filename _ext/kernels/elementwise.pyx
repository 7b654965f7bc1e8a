"""Runs a chain of elementwise ops block by block, so that its intermediates stay in the cache."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, may_overwrite, scratch
from tensorlet._ext.tensor cimport MAX_RANK, Call, Tensor, item_size, same_shape, share
from tensorlet._ext.threads cimport parallel_for

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t value) nogil

cnp.import_array()

cpdef enum:
    MAX_INPUTS = 48
    MAX_INSTRUCTIONS = 128

cpdef enum Rule:  # what an op asks of two operands' shapes, beyond broadcasting
    SAME = 0
    SAME_OR_SCALAR = 1
    LAST_AXIS = 2

cdef enum:
    BLOCK = 512
    STACK_BYTES = 8192

cdef struct Instruction:
    LoopFunction function
    void* data
    int operands[3]  # numbered as the inputs, and then the instructions
    int arity
    int dtype
    int item_size
    int temporary
    int output  # which of the step's outputs this is, or -1
    uint64_t sources  # the inputs that it depends on

cdef struct Check:
    Rule rule
    uint64_t first
    uint64_t second

cdef struct Pass:  # computes the outputs that have one shape
    const Instruction* instructions
    int instruction_count
    int input_count
    int temporary_count
    Tensor** inputs
    Tensor* outputs
    const Tensor* shape  # may be NULL if every output has it
    uint64_t sources
    uint64_t spread  # the inputs that have to be broadcast into temporaries
    char* memory
    int64_t temporary_bytes
    int64_t worker_bytes


cdef class Loop:
    """One elementwise op on one combination of dtypes."""


cdef Loop make_loop(LoopFunction function, double nanoseconds):
    cdef Loop loop = Loop.__new__(Loop)
    loop.function, loop.nanoseconds = function, nanoseconds
    return loop


def ufunc_loop(cnp.ufunc ufunc, str signature, double nanoseconds):
    """NumPy's own loop for a signature such as "ii->?", if it has one."""
    signatures = (<object>ufunc).types
    if signature not in signatures:
        return None
    cdef int index = signatures.index(signature)
    cdef Loop loop = make_loop(<LoopFunction><void*>ufunc.functions[index], nanoseconds)
    loop.data = ufunc.data[index] if ufunc.data != NULL else NULL
    return loop if loop.function != NULL else None


cdef inline bint broadcast(Tensor* result, Tensor** inputs, uint64_t sources) noexcept nogil:
    """Sets the rank and shape that some inputs broadcast to."""
    cdef const Tensor* tensor
    cdef int64_t* sizes
    cdef int axis, extra
    result.rank = 0
    while sources:
        tensor = inputs[lowest_bit(sources)]
        sources &= sources - 1
        extra = tensor.rank - result.rank
        if extra > 0:
            for axis in range(tensor.rank - 1, -1, -1):
                result.shape[axis] = result.shape[axis - extra] if axis >= extra else 1
            result.rank = tensor.rank
        sizes = &result.shape[result.rank - tensor.rank]
        for axis in range(tensor.rank):
            if sizes[axis] == 1:
                sizes[axis] = tensor.shape[axis]
            elif tensor.shape[axis] != 1 and tensor.shape[axis] != sizes[axis]:
                return False
    return True


cdef bint passes(const Check* check, Tensor** inputs) noexcept nogil:
    cdef Tensor first, second
    if not (broadcast(&first, inputs, check.first) and broadcast(&second, inputs, check.second)):
        return False
    if check.rule == LAST_AXIS:
        return first.rank > 1 == second.rank and first.shape[first.rank - 1] == second.shape[0]
    return same_shape(&first, &second) or (check.rule == SAME_OR_SCALAR and second.rank == 0)


cdef inline void repeat(char* target, const char* item, int64_t size, int64_t count) noexcept nogil:
    cdef int64_t index
    cdef int32_t word
    if size == 4:
        word = (<const int32_t*>item)[0]
        for index in range(count):
            (<int32_t*>target)[index] = word
    else:
        for index in range(count):
            memcpy(target + index * size, item, size)


cdef char* spread(
    char* target, const Tensor* source, const Tensor* shape, int64_t start, int64_t count
) noexcept nogil:
    """Elements [start, start + count) of `source` broadcast to `shape`, in `target` if need be."""
    cdef int64_t sizes[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef int64_t position[MAX_RANK]
    cdef int64_t size = item_size(source.dtype), stride = size, offset = 0, done = 0, run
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
        if strides[0]:
            memcpy(target + done * size, source.data + offset, run * size)
        else:
            repeat(target + done * size, source.data + offset, size, run)
        done += run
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


cdef inline bint is_short_cycle(const Tensor* source, const Tensor* shape) noexcept nogil:
    """Whether broadcasting just repeats the whole of a tensor that fits in a block."""
    cdef int64_t trailing = 1
    cdef int axis
    for axis in range(1, source.rank + 1):
        if trailing == source.size:
            break
        if source.shape[source.rank - axis] != shape.shape[shape.rank - axis]:
            return False
        trailing *= source.shape[source.rank - axis]
    return source.size <= BLOCK and shape.size > BLOCK


cdef void run_blocks(void* context, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Pass* work = <const Pass*>context
    cdef char* memory = work.memory + worker * work.worker_bytes
    cdef char* values[MAX_INPUTS + MAX_INSTRUCTIONS]
    cdef Py_ssize_t steps[MAX_INPUTS + MAX_INSTRUCTIONS]
    cdef char* room
    cdef const Tensor* tensor
    cdef int64_t block, start, count
    cdef uint64_t sources
    cdef int index
    for block in range(first, stop):
        start = block * BLOCK
        count = min(BLOCK, work.shape.size - start)
        room = memory + work.temporary_count * work.temporary_bytes
        sources = work.sources
        while sources:
            index = lowest_bit(sources)
            sources &= sources - 1
            tensor = work.inputs[index]
            steps[index] = item_size(tensor.dtype) if tensor.size > 1 or work.shape.size == 1 else 0
            if not (work.spread >> index) & 1:
                values[index] = tensor.data + start * steps[index]
                continue
            if is_short_cycle(tensor, work.shape):
                if block == first:
                    spread(room, tensor, work.shape, 0, BLOCK + tensor.size)
                values[index] = room + start % tensor.size * steps[index]
            else:
                values[index] = spread(room, tensor, work.shape, start, count)
            room += 2 * work.temporary_bytes
        run_instructions(work, memory, values, steps, start, count)


cdef void run_instructions(
    const Pass* work, char* memory, char** values, Py_ssize_t* steps, int64_t start, int64_t count
) noexcept nogil:
    cdef const Instruction* instruction
    cdef const Tensor* output
    cdef char* operands[4]
    cdef Py_ssize_t operand_steps[4]
    cdef Py_ssize_t length, varies
    cdef char* result
    cdef int index, operand
    for index in range(work.instruction_count):
        instruction = &work.instructions[index]
        if instruction.sources & ~work.sources:
            continue
        varies = 0
        for operand in range(instruction.arity):
            operands[operand] = values[instruction.operands[operand]]
            operand_steps[operand] = steps[instruction.operands[operand]]
            varies |= operand_steps[operand]
        result = memory + instruction.temporary * work.temporary_bytes
        if instruction.output >= 0:
            output = &work.outputs[instruction.output]
            if work.shape == NULL or same_shape(output, work.shape):
                result = output.data + start * instruction.item_size
        operands[instruction.arity] = values[work.input_count + index] = result
        operand_steps[instruction.arity] = instruction.item_size
        steps[work.input_count + index] = instruction.item_size if varies else 0
        length = count if varies else 1
        instruction.function(operands, &length, operand_steps, instruction.data)


@cython.final
cdef class Program(Kernel):
    """Outputs may differ in shape: there is a pass for each shape, over what that shape needs.

    Args:
        instructions: (loop, operands, dtype) each. Operands count inputs, then instructions.
        outputs: The values to return, numbered as operands are.
        checks: (rule, operand, operand) each.
    """

    cdef Instruction* instructions
    cdef Check* checks
    cdef int output_instructions[MAX_INSTRUCTIONS]
    cdef int input_count, instruction_count, output_count, check_count, temporary_count
    cdef int64_t widest
    cdef double nanoseconds

    def __cinit__(self, input_dtypes, instructions, outputs, checks):
        cdef Instruction* instruction
        cdef Loop loop
        self.input_count, self.instruction_count = len(input_dtypes), len(instructions)
        self.output_count, self.check_count = len(outputs), len(checks)
        if self.input_count > MAX_INPUTS or self.instruction_count > MAX_INSTRUCTIONS:
            raise ValueError("the program is too long")
        self.instructions = <Instruction*>PyMem_Calloc(len(instructions), sizeof(Instruction))
        self.checks = <Check*>PyMem_Calloc(len(checks), sizeof(Check))
        if self.instructions == NULL or self.checks == NULL:
            raise MemoryError
        self.widest = max([item_size(dtype) for dtype in input_dtypes])
        sources = [(<uint64_t>1) << index for index in range(self.input_count)]
        for index, (loop, operands, dtype) in enumerate(instructions):
            instruction = &self.instructions[index]
            instruction.function, instruction.data = loop.function, loop.data
            instruction.arity, instruction.output = len(operands), -1
            instruction.dtype, instruction.item_size = dtype, item_size(dtype)
            for position, operand in enumerate(operands):
                instruction.operands[position] = operand
                instruction.sources |= sources[operand]
            sources.append(instruction.sources)
            self.nanoseconds += loop.nanoseconds
            self.widest = max(self.widest, instruction.item_size)
        for index, value in enumerate(outputs):
            self.output_instructions[index] = value - self.input_count
            self.instructions[value - self.input_count].output = index
        for index, (rule, first, second) in enumerate(checks):
            self.checks[index] = Check(rule, sources[first], sources[second])
        self.assign_temporaries([operands for _, operands, _ in instructions])

    def __dealloc__(self):
        PyMem_Free(self.instructions)
        PyMem_Free(self.checks)

    cdef assign_temporaries(self, list operands):
        last_use = {value: index for index, values in enumerate(operands) for value in values}
        free = []
        for index in range(self.instruction_count):
            if not free:
                free.append(self.temporary_count)
                self.temporary_count += 1
            self.instructions[index].temporary = free.pop()
            for value in set(operands[index]):
                if value >= self.input_count and last_use[value] == index:
                    free.append(self.instructions[value - self.input_count].temporary)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Instruction* instruction
        cdef Tensor shape
        cdef int index, other
        for index in range(self.check_count):
            if not passes(&self.checks[index], inputs):
                return DECLINED
        if self.run_small(call, inputs, outputs):
            return DONE
        for index in range(self.output_count):
            instruction = &self.instructions[self.output_instructions[index]]
            if not broadcast(&shape, inputs, instruction.sources):
                return DECLINED
            if not self.reuse_input(call, inputs, &outputs[index], &shape, instruction.dtype):
                allocate(call, &outputs[index], instruction.dtype, shape.rank, shape.shape)
        for index in range(self.output_count):
            for other in range(index):
                if same_shape(&outputs[other], &outputs[index]):
                    break
            else:
                self.run_pass(call, inputs, outputs, index)
        return DONE

    cdef inline bint run_small(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        """The short way, for one block whose inputs are scalars or have the outputs' shape."""
        cdef char stack[STACK_BYTES + 64]
        cdef char* values[MAX_INPUTS + MAX_INSTRUCTIONS]
        cdef Py_ssize_t steps[MAX_INPUTS + MAX_INSTRUCTIONS]
        cdef const Tensor* shape = inputs[0]
        cdef uint64_t shaped = 0
        cdef int index, dtype
        cdef Pass work
        for index in range(self.input_count):
            values[index], steps[index] = inputs[index].data, 0
            if inputs[index].rank:
                if shaped and not same_shape(shape, inputs[index]):
                    return False
                shape, steps[index] = inputs[index], item_size(inputs[index].dtype)
                shaped |= (<uint64_t>1) << index
        work.temporary_bytes = (shape.size * self.widest + 63) & -64
        if not 0 < work.temporary_bytes * self.temporary_count <= STACK_BYTES:
            return False
        for index in range(self.output_count if shaped else 0):
            if not self.instructions[self.output_instructions[index]].sources & shaped:
                return False
        for index in range(self.output_count):
            dtype = self.instructions[self.output_instructions[index]].dtype
            allocate(call, &outputs[index], dtype, shape.rank, shape.shape)
        work.instructions, work.instruction_count = self.instructions, self.instruction_count
        work.input_count, work.sources = self.input_count, <uint64_t>-1
        work.outputs, work.shape = outputs, NULL
        cdef char* memory = <char*>((<uintptr_t>stack + 63) & -64)
        run_instructions(&work, memory, values, steps, 0, shape.size)
        return True

    cdef inline bint reuse_input(
        self, Call* call, Tensor** inputs, Tensor* output, const Tensor* shape, int dtype
    ) noexcept nogil:
        """A lone output is written last, so it may replace an input that is not needed again."""
        cdef uint64_t candidates = call.expiring if self.output_count == 1 else 0
        cdef int index
        while candidates:
            index = lowest_bit(candidates)
            candidates &= candidates - 1
            if (
                may_overwrite(call, inputs, index)
                and inputs[index].dtype == dtype
                and same_shape(inputs[index], shape)
                and <uintptr_t>inputs[index].data % 64 == 0
            ):
                share(output, inputs[index])
                return True
        return False

    cdef inline int run_pass(
        self, Call* call, Tensor** inputs, Tensor* outputs, int first
    ) except -1 nogil:
        cdef int64_t size = outputs[first].size
        cdef int64_t temporaries = self.temporary_count
        cdef int index
        cdef Pass work
        work.instructions, work.instruction_count = self.instructions, self.instruction_count
        work.input_count, work.temporary_count = self.input_count, self.temporary_count
        work.inputs, work.outputs, work.shape = inputs, outputs, &outputs[first]
        work.sources = work.spread = 0
        for index in range(first, self.output_count):
            if index == first or same_shape(&outputs[index], work.shape):
                work.sources |= self.instructions[self.output_instructions[index]].sources
        for index in range(self.input_count):
            if (work.sources >> index) & 1 and inputs[index].size not in (1, size):
                work.spread |= (<uint64_t>1) << index
                temporaries += 2
        work.temporary_bytes = (min(size, BLOCK) * self.widest + 127) // 64 * 64
        work.worker_bytes = temporaries * work.temporary_bytes
        work.memory = <char*>scratch(call, call.threads, work.worker_bytes)
        cdef double nanoseconds = min(size, BLOCK) * (self.nanoseconds + 0.05 * self.input_count)
        parallel_for(call, run_blocks, &work, (size + BLOCK - 1) // BLOCK, nanoseconds)
        return 0
