"""Float32 kernels that sum over all but the last axis: batch norm, its gradient, and a bias's.

Rows are summed in chunks that depend only on their length, so the number of threads has no effect
on the result.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, may_overwrite, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats, same_shape, share
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport LANES, choose, less, load_up_to, splat, store_up_to, vec

cdef enum:
    BAND_ROWS = 8  # rows read side by side: few enough for the prefetcher to follow
    MOST_CHUNK_BANDS = 16
    CHUNK_FLOATS = 32 << 10

cdef struct Job:
    # Below, `centred` is x - mean, and `term` is the gradient or, if there is none, `centred`.
    int64_t rows
    int64_t channels
    int64_t chunk_rows
    const float* x
    const float* gradient
    const float* mean
    float* partial  # the sums of each chunk
    double* sums  # of term for each channel, and then of term * centred
    float* target  # gets centred * gain + shift + gradient * gradient_gain, less NULL terms
    float* gain
    float* shift
    float* gradient_gain
    float low  # of a clamp whose result is x
    float high
    bint has_high


cdef inline void sum_band(const Job* job, int64_t first, int64_t stop, float* sums) noexcept nogil:
    cdef int64_t channels = job.channels, channel = 0, lanes, row, at
    cdef vec mean, centred, term, terms, products
    while channel < channels:
        lanes = channels - channel
        mean = load_up_to(job.mean + channel, lanes)
        terms = products = splat(0)
        for row in range(first, stop):
            at = row * channels + channel
            centred = load_up_to(job.x + at, lanes) - mean
            term = load_up_to(job.gradient + at, lanes) if job.gradient else centred
            terms, products = terms + term, products + term * centred
        store_up_to(sums + channel, load_up_to(sums + channel, lanes) + terms, lanes)
        at = channels + channel
        store_up_to(sums + at, load_up_to(sums + at, lanes) + products, lanes)
        channel += LANES


cdef inline void gate_band(const Job* job, int64_t first, int64_t stop, float* sums) noexcept nogil:
    """Passes the gradient to the target wherever x is between the bounds, and sums what passed."""
    cdef int64_t channels = job.channels, channel = 0, lanes, row, at
    cdef vec x, term, terms
    while channel < channels:
        lanes = channels - channel
        terms = load_up_to(sums + channel, lanes)
        for row in range(first, stop):
            at = row * channels + channel
            x, term = load_up_to(job.x + at, lanes), load_up_to(job.gradient + at, lanes)
            term = choose(less(splat(job.low), x), term, splat(0))
            if job.has_high:
                term = choose(less(x, splat(job.high)), term, splat(0))
            store_up_to(job.target + at, term, lanes)
            terms += term
        store_up_to(sums + channel, terms, lanes)
        channel += LANES


cdef void sum_chunks(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Job job = (<const Job*>context)[0]
    cdef int64_t row = start * job.chunk_rows, size = 2 * job.channels
    memset(job.partial + start * size, 0, (stop - start) * size * sizeof(float))
    while row < min(stop * job.chunk_rows, job.rows):
        sums = job.partial + row // job.chunk_rows * size
        if job.target:
            gate_band(&job, row, min(row + BAND_ROWS, job.rows), sums)
        else:
            sum_band(&job, row, min(row + BAND_ROWS, job.rows), sums)
        row += BAND_ROWS


cdef int sum_rows(Call* call, Job* job) except -1 nogil:
    cdef int64_t bands = CHUNK_FLOATS // (BAND_ROWS * job.channels)
    job.chunk_rows = BAND_ROWS * min(max(bands, 2), MOST_CHUNK_BANDS)
    cdef int64_t chunk, index, size = 2 * job.channels
    cdef int64_t chunks = (job.rows - 1) // job.chunk_rows + 1
    job.partial = <float*>scratch(call, chunks * size, sizeof(float))
    job.sums = <double*>memset(scratch(call, size, sizeof(double)), 0, size * sizeof(double))
    parallel_for(call, sum_chunks, job, chunks, job.chunk_rows * row_time(job))
    for chunk in range(chunks):
        for index in range(size):
            job.sums[index] += job.partial[chunk * size + index]
    return 0


cdef void scale_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Job job = (<const Job*>context)[0]
    cdef int64_t row, channel, lanes, at
    cdef vec y, centred
    for row in range(start, stop):
        channel = 0
        while channel < job.channels:
            at, lanes = row * job.channels + channel, job.channels - channel
            y = load_up_to(job.shift + channel, lanes)
            if job.gain:
                centred = load_up_to(job.x + at, lanes) - load_up_to(job.mean + channel, lanes)
                y += centred * load_up_to(job.gain + channel, lanes)
            if job.gradient:
                y += (load_up_to(job.gradient + at, lanes)
                      * load_up_to(job.gradient_gain + channel, lanes))
            store_up_to(job.target + at, y, lanes)
            channel += LANES


cdef inline double row_time(const Job* job) noexcept nogil:
    return 1 + 0.1 * job.channels


cdef float* zeros(Call* call, int64_t count) except NULL nogil:
    return <float*>memset(scratch(call, count, sizeof(float)), 0, count * sizeof(float))


cdef float* new_vector(Call* call, Tensor* output, int64_t size) except? NULL nogil:
    allocate(call, output, FLOAT32, 1, &size)
    return floats(output)


cdef bint read_rows(Job* job, const Tensor* x, int lowest_rank, int highest_rank) noexcept nogil:
    if x.dtype != FLOAT32 or not lowest_rank <= x.rank <= highest_rank or not x.size:
        return False
    job.x, job.gradient, job.channels = floats(x), NULL, x.shape[x.rank - 1]
    job.rows, job.target = x.size // job.channels, NULL
    return True


cdef bint are_per_channel(const Job* job, Tensor** vectors, int count) noexcept nogil:
    cdef const Tensor* vector
    for vector in vectors[:count]:
        if vector.dtype != FLOAT32 or vector.rank != 1 or vector.size != job.channels:
            return False
    return True


cdef int finish(Call* call, Job* job, const Tensor* x, Tensor* output) except -1 nogil:
    allocate(call, output, FLOAT32, x.rank, x.shape)
    job.target = floats(output)
    parallel_for(call, scale_rows, job, job.rows, 2 * row_time(job))
    return DONE


cdef int give_sums(Call* call, Job* job, Tensor* output) except -1 nogil:
    cdef int64_t channel
    sum_rows(call, job)
    cdef float* totals = new_vector(call, output, job.channels)
    for channel in range(job.channels):
        totals[channel] = job.sums[channel]
    return DONE


cdef class BiasGradient(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not read_rows(&job, inputs[0], 2, inputs[0].rank):
            return DECLINED
        job.mean = zeros(call, job.channels)
        return give_sums(call, &job, outputs)


cdef class ClampGradient(Kernel):
    """Takes a clamp's result and its gradient. Gives the gradients of its input and of a bias."""

    cdef float low, high
    cdef bint has_high

    def __init__(self, low, high=None):
        self.low, self.high, self.has_high = low, high or 0, high is not None

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        if not (read_rows(&job, inputs[0], 2, inputs[0].rank) and same_shape(inputs[0], inputs[1])):
            return DECLINED
        if may_overwrite(call, inputs, 1):
            share(outputs, inputs[1])
        else:
            allocate(call, outputs, FLOAT32, inputs[1].rank, inputs[1].shape)
        job.gradient, job.target = floats(inputs[1]), floats(outputs)
        job.low, job.high, job.has_high = self.low, self.high, self.has_high
        return give_sums(call, &job, outputs + 1)


cdef class BatchNorm(Kernel):
    """`latest_weight` is the share of this batch in the running statistics."""

    cdef float epsilon, latest_weight
    cdef bint is_training, has_spare_output

    def __init__(self, float epsilon, float latest_weight, bint is_training, bint has_spare_output):
        self.epsilon, self.latest_weight = epsilon, latest_weight
        self.is_training, self.has_spare_output = is_training, has_spare_output

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef bint reads_statistics = not self.is_training or self.latest_weight != 1
        cdef int64_t channel
        cdef int index
        cdef Job job
        if not read_rows(&job, inputs[0], 4, 5):
            return DECLINED
        if not are_per_channel(&job, inputs + 1, 4 if reads_statistics else 2):
            return DECLINED
        if self.is_training:
            self.measure(call, &job, inputs + 3, outputs + 1)
        else:
            for index in range(4):
                share(&outputs[1 + index], inputs[3 + index % 2])
        if self.has_spare_output:
            allocate(call, &outputs[5], FLOAT32, 0, NULL)
            floats(&outputs[5])[0] = 0
        cdef const float* scale = floats(inputs[1])
        cdef const float* variance = floats(&outputs[4])
        job.mean, job.shift = floats(&outputs[3]), floats(inputs[2])
        job.gain = zeros(call, job.channels)
        for channel in range(job.channels):
            job.gain[channel] = scale[channel] / sqrtf(variance[channel] + self.epsilon)
        return finish(call, &job, inputs[0], outputs)

    cdef int measure(self, Call* call, Job* job, Tensor** running, Tensor* outputs) except -1 nogil:
        """Gives the new running mean and variance, and then those of the batch."""
        cdef int64_t channel
        cdef int moment
        cdef float* latest
        cdef float* blended
        cdef float weight = self.latest_weight
        cdef double[2] unbiasing = [1, job.rows / max(job.rows - 1.0, 1.0)]
        job.mean = zeros(call, job.channels)
        for moment in range(2):
            sum_rows(call, job)
            blended = new_vector(call, &outputs[moment], job.channels)
            latest = new_vector(call, &outputs[2 + moment], job.channels)
            for channel in range(job.channels):
                latest[channel] = job.sums[moment * job.channels + channel] / job.rows
                blended[channel] = weight * unbiasing[moment] * latest[channel]
                if weight != 1:
                    blended[channel] += (1 - weight) * floats(running[moment])[channel]
            job.mean = floats(&outputs[2])
        return 0


cdef class BatchNormGradient(Kernel):
    cdef float epsilon
    cdef bint is_training

    def __init__(self, float epsilon, bint is_training):
        self.epsilon, self.is_training = epsilon, is_training

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[1]
        cdef Job job
        if not (read_rows(&job, x, 4, 5) and same_shape(x, inputs[0])):
            return DECLINED
        if not are_per_channel(&job, inputs + 2, 3):
            return DECLINED
        job.gradient, job.mean = floats(inputs[0]), floats(inputs[3])
        sum_rows(call, &job)
        cdef int64_t channel, channels = job.channels
        cdef float* for_scale = new_vector(call, &outputs[1], channels)
        cdef float* for_offset = new_vector(call, &outputs[2], channels)
        cdef float inverse_deviation, gain
        new_vector(call, &outputs[3], 0)
        new_vector(call, &outputs[4], 0)
        job.shift, job.gradient_gain = zeros(call, channels), zeros(call, channels)
        job.gain = zeros(call, channels) if self.is_training else NULL
        for channel in range(channels):
            inverse_deviation = 1 / sqrtf(floats(inputs[4])[channel] + self.epsilon)
            for_offset[channel] = job.sums[channel]
            for_scale[channel] = job.sums[channels + channel] * inverse_deviation
            gain = job.gradient_gain[channel] = floats(inputs[2])[channel] * inverse_deviation
            if self.is_training:
                job.gain[channel] = -gain * inverse_deviation * for_scale[channel] / job.rows
                job.shift[channel] = -gain * for_offset[channel] / job.rows
        return finish(call, &job, x, outputs)
