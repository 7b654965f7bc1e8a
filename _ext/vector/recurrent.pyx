"""The fused LSTM of TF1 models in float32, for one step or a whole sequence."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats, integer_at, same_shape
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport no_epilogue
from tensorlet._ext.vector.functions cimport sigmoid, tanh
from tensorlet._ext.vector.gemm cimport (
    Packed, Product, Run, multiply, pack, packed_layout, packed_size, set_matrices,
)
from tensorlet._ext.vector.lanes cimport LANES, clamp, load_up_to, splat, store_up_to, vec

cdef enum:  # the inputs, after the length of a sequence
    X, FIRST_MEMORY, FIRST_STATE, WEIGHTS, PEEPHOLES
    BIAS = 7

cdef enum:  # the outputs
    ADMIT, MEMORY, FORGET, REVEAL, CANDIDATE, SQUASHED, STATE, OUTPUT_COUNT

cdef struct Job:
    float forget_bias
    float clip
    bint has_peepholes
    int64_t batch
    int64_t width
    int64_t units
    Tensor** inputs
    Tensor* outputs
    Packed weights
    float* joined  # for each row of the batch, its input and then its state
    float* gates


cdef void pack_panels(void* context, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const Packed* target = &job.weights
    pack(target, first, stop, 0, target.depth, floats(job.inputs[WEIGHTS]), target.columns, 1)


cdef inline void update_units(
    const Job* job, const float* gates, const float* old_memory, int64_t offset, int64_t unit
) noexcept nogil:
    cdef int64_t units = job.units, lanes = units - unit
    cdef vec memory = load_up_to(old_memory + unit, lanes)
    cdef vec admit = load_up_to(gates + unit, lanes)
    cdef vec candidate = tanh(load_up_to(gates + units + unit, lanes))
    cdef vec forget = load_up_to(gates + 2 * units + unit, lanes) + splat(job.forget_bias)
    cdef vec reveal = load_up_to(gates + 3 * units + unit, lanes)
    if job.has_peepholes:
        admit += memory * load_up_to(floats(job.inputs[PEEPHOLES]) + unit, lanes)
        forget += memory * load_up_to(floats(job.inputs[PEEPHOLES + 1]) + unit, lanes)
    admit, forget = sigmoid(admit), sigmoid(forget)
    memory = clamp(candidate * admit + memory * forget, splat(-job.clip), splat(job.clip))
    if job.has_peepholes:
        reveal += memory * load_up_to(floats(job.inputs[PEEPHOLES + 2]) + unit, lanes)
    reveal = sigmoid(reveal)
    cdef vec squashed = tanh(memory)
    cdef vec[7] results = [admit, memory, forget, reveal, candidate, squashed, squashed * reveal]
    cdef int index
    for index in range(OUTPUT_COUNT):
        store_up_to(floats(&job.outputs[index]) + offset + unit, results[index], lanes)


cdef void run_step(Call* call, const Job* job, int64_t step) noexcept nogil:
    cdef int64_t width = job.width, units = job.units, depth = width + units, row, vector
    cdef const float* x = floats(job.inputs[X]) + step * job.batch * width
    cdef const float* memory = floats(job.inputs[FIRST_MEMORY])
    cdef const float* state = floats(job.inputs[FIRST_STATE])
    if step:
        memory = floats(&job.outputs[MEMORY]) + (step - 1) * job.batch * units
        state = floats(&job.outputs[STATE]) + (step - 1) * job.batch * units
    for row in range(job.batch):
        memcpy(job.joined + row * depth, x + row * width, width * sizeof(float))
        memcpy(job.joined + row * depth + width, state + row * units, units * sizeof(float))
    cdef Run run
    cdef Product product
    product.right, product.epilogue = job.weights, no_epilogue()
    product.epilogue.shift = floats(job.inputs[BIAS])
    set_matrices(&product, &run, job.joined, job.batch, job.gates)
    multiply(call, &product)
    for row in range(job.batch):
        for vector in range((units - 1) // LANES + 1):
            update_units(
                job, job.gates + row * 4 * units, memory + row * units,
                (step * job.batch + row) * units, vector * LANES,
            )


cdef bint read_sizes(Job* job, Tensor** inputs, int rank) noexcept nogil:
    cdef const Tensor* x = inputs[X]
    cdef const Tensor* state = inputs[FIRST_STATE]
    cdef const Tensor* weights = inputs[WEIGHTS]
    cdef int index
    if x.dtype != FLOAT32 or x.rank != rank or state.rank != 2 or weights.rank != 2:
        return False
    job.inputs, job.batch, job.width = inputs, x.shape[rank - 2], x.shape[rank - 1]
    job.units = state.shape[1]
    for index in range(PEEPHOLES, BIAS + 1):
        if inputs[index].rank != 1 or inputs[index].size != job.units * (4 if index == BIAS else 1):
            return False
    return (x.size and job.units and state.shape[0] == job.batch
            and same_shape(state, inputs[FIRST_MEMORY])
            and weights.shape[0] == job.width + job.units and weights.shape[1] == 4 * job.units)


cdef class Lstm(Kernel):
    cdef Job settings
    cdef bint is_sequence

    def __init__(self, bint is_sequence, float forget_bias, float clip, bint has_peepholes):
        self.is_sequence = is_sequence
        self.settings.forget_bias, self.settings.has_peepholes = forget_bias, has_peepholes
        self.settings.clip = clip if clip > 0 else INFINITY

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job = self.settings
        cdef int index, rank = 2 + self.is_sequence
        cdef int64_t step, steps = 1, capacity = 1
        if not read_sizes(&job, inputs + self.is_sequence, rank):
            return DECLINED
        if self.is_sequence:
            steps = integer_at(inputs[0], 0) if inputs[0].rank == 0 else -1
            capacity = job.inputs[X].shape[0]
        if not 0 <= steps <= capacity:
            return DECLINED
        cdef int64_t[3] shape = [capacity, job.batch, job.units]
        cdef int64_t filled = steps * job.batch * job.units, depth = job.width + job.units
        for index in range(OUTPUT_COUNT):
            allocate(call, &outputs[index], FLOAT32, rank, shape + 3 - rank)
            memset(floats(&outputs[index]) + filled, 0, (outputs.size - filled) * sizeof(float))
        job.outputs, job.weights = outputs, packed_layout(NULL, depth, 4 * job.units)
        job.weights.data = <float*>scratch(call, packed_size(&job.weights), sizeof(float))
        job.joined = <float*>scratch(call, job.batch, depth * sizeof(float))
        job.gates = <float*>scratch(call, job.batch, 4 * job.units * sizeof(float))
        parallel_for(call, pack_panels, &job, job.weights.panels, depth * job.weights.width / 4.0)
        for step in range(steps):
            run_step(call, &job, step)
        return DONE
