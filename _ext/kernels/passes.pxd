from libc.stdint cimport int64_t, uint64_t

from tensorlet._ext.tensor cimport Call, Tensor

# An elementwise loop has the signature of a NumPy ufunc's inner loop, so those serve as they are.
# `operands` are the inputs and then the output. Each step is the item size, or 0 for one repeated
# value. The output is padded to a multiple of 64 bytes, and the padding may be written.
ctypedef void (*LoopFunction)(
    char** operands, const Py_ssize_t* count, const Py_ssize_t* steps, void* data
) noexcept nogil

cdef enum:
    BLOCK = 512  # elements
    MOST_VALUES = 192

cdef struct Instruction:
    LoopFunction function
    void* data
    int operands[3]  # values are numbered: the inputs, and then the instructions' results
    int arity
    int value
    int dtype
    int item_size
    int temporary
    int output  # where to store the result, or -1 for a temporary
    float nanoseconds
    uint64_t sources  # the inputs that it depends on

cdef struct Pass:  # instructions whose results are all broadcast to one shape
    const Instruction* instructions
    int instruction_count
    int temporary_count
    int64_t temporary_bytes
    char** outputs
    # The rest is only for `run_pass`.
    const Tensor* shape
    const Tensor** tensors  # by value
    const int* leaves  # the values that are read from `tensors`
    int leaf_count
    char* memory
    int64_t worker_bytes

cdef int run_pass(Call* call, Pass* work, int64_t widest_item) except -1 nogil


cdef inline void run_block(
    const Pass* work, char* memory, char** values, Py_ssize_t* steps, int64_t start, int64_t count
) noexcept nogil:
    """`values` and `steps` start with the leaves filled in."""
    cdef const Instruction* instruction = work.instructions
    cdef char* operands[4]
    cdef Py_ssize_t operand_steps[4]
    cdef Py_ssize_t length, varies
    cdef char* result
    cdef int operand
    for _ in range(work.instruction_count):
        varies = 0
        for operand in range(instruction.arity):
            operands[operand] = values[instruction.operands[operand]]
            operand_steps[operand] = steps[instruction.operands[operand]]
            varies |= operand_steps[operand]
        if instruction.output >= 0:
            result = work.outputs[instruction.output] + start * instruction.item_size
        else:
            result = memory + instruction.temporary * work.temporary_bytes
        operands[instruction.arity] = values[instruction.value] = result
        operand_steps[instruction.arity] = instruction.item_size
        steps[instruction.value] = instruction.item_size if varies else 0
        length = count if varies else 1
        instruction.function(operands, &length, operand_steps, instruction.data)
        instruction += 1
