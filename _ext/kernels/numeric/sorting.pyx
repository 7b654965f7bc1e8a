"""TopK, which sorts if k is the whole length."""

from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.bits cimport leading_zeros
from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport is_index_scalar, set_integer, splice_shape
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Call, Tensor, integer_at,
)
from tensorlet._ext.threads cimport parallel_for

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef enum:
    SPARE_CANDIDATES = 16
    MOST_INSERTED = 40
    MOST_DIGIT_BITS = 11
    EXPONENT_BITS = 12  # with the sign; they tell few of a float's neighbours from it

cdef struct Candidate:
    int64_t key
    int64_t index

cdef struct Job:
    const Tensor* x
    Tensor* outputs
    int64_t length
    int64_t k
    Candidate* candidates  # two arrays of `capacity` for each worker
    int64_t capacity


cdef inline int64_t key_of(number value) noexcept nogil:
    """An integer that sorts as the value does, with NaN as the smallest."""
    cdef double wide
    cdef int64_t bits = 0
    if number is float or number is double:
        wide = value + 0.0  # makes the two zeros one
        memcpy(&bits, &wide, sizeof(bits))
        return INT64_MIN if wide != wide else bits ^ (bits >> 63 & INT64_MAX)
    else:
        return value


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - leading_zeros(value)


cdef inline uint64_t bits_from(int shift, const Candidate* item, int64_t highest) noexcept nogil:
    """Those of a number that rises as the key falls."""
    return (<uint64_t>highest - <uint64_t>item.key) >> shift


cdef inline void insert_each(Candidate* items, int64_t count) noexcept nogil:
    cdef int64_t index, place
    cdef Candidate item
    for index in range(1, count):
        item, place = items[index], index
        while place and items[place - 1].key < item.key:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


cdef void deal_by_digit(
    Candidate* target, const Candidate* items, int64_t count, int64_t highest, int shift, int bits
) noexcept nogil:
    cdef int64_t places[1 << MOST_DIGIT_BITS]
    cdef int64_t mask = (1 << bits) - 1, index, digit, total = 0
    memset(places, 0, (mask + 1) * sizeof(int64_t))
    for index in range(count):
        places[bits_from(shift, items + index, highest) & mask] += 1
    for digit in range(mask + 1):
        places[digit], total = total, total + places[digit]
    for index in range(count):
        digit = bits_from(shift, items + index, highest) & mask
        target[places[digit]] = items[index]
        places[digit] += 1


cdef void sort_descending(Candidate* items, Candidate* spare, int64_t count) noexcept nogil:
    """A stable radix sort by as many leading bits as tell most keys apart, and then of the ties."""
    cdef int64_t lowest = INT64_MAX, highest = INT64_MIN, index, start = 0
    if count <= MOST_INSERTED:
        insert_each(items, count)
        return
    for index in range(count):
        lowest, highest = min(lowest, items[index].key), max(highest, items[index].key)
    if lowest == highest:
        return
    cdef int span = bit_length(<uint64_t>highest - <uint64_t>lowest)
    cdef int wanted = min(span, bit_length(count) + EXPONENT_BITS)
    cdef int digits = (wanted - 1) // min(bit_length(count), <int>MOST_DIGIT_BITS) + 1
    cdef int bits = (wanted - 1) // digits + 1, shift = max(span - digits * bits, 0), digit
    for digit in range(digits):
        if digit % 2:
            deal_by_digit(items, spare, count, highest, shift + digit * bits, bits)
        else:
            deal_by_digit(spare, items, count, highest, shift + digit * bits, bits)
    if digits % 2:
        memcpy(items, spare, count * sizeof(Candidate))
    while shift and start < count:
        index = start + 1
        while index < count and (
            bits_from(shift, items + index, highest) == bits_from(shift, items + start, highest)
        ):
            index += 1
        if index > start + 1:
            sort_descending(items + start, spare, index - start)
        start = index


cdef inline int64_t position_of_largest(const number* values, int64_t length) noexcept nogil:
    """The first of equals. NaN is chosen only if there is nothing else."""
    cdef int64_t position = 0, index
    while values[position] != values[position]:
        position += 1
        if position == length:
            return 0
    cdef number largest = values[position]
    for index in range(position + 1, length):
        largest = values[index] if values[index] > largest else largest
    while values[position] != largest:
        position += 1
    return position


cdef void find_first(const Job* job, const number* x, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t row, best
    for row in range(start, stop):
        best = position_of_largest(x + row * job.length, job.length)
        (<number*>job.outputs[0].data)[row] = x[row * job.length + best]
        set_integer(&job.outputs[1], row, best)


cdef inline int64_t next_above(
    number threshold, const number* values, int64_t index, int64_t length
) noexcept nogil:
    while index < length and values[index] <= threshold:
        index += 1
    return index


cdef void find_top(
    const Job* job, const number* x, int64_t start, int64_t stop, int worker
) noexcept nogil:
    """Collects what could be in the top k, and drops the rest whenever the array is full."""
    cdef int64_t k = job.k, length = job.length, capacity = job.capacity, row, index, count
    cdef Candidate* best = job.candidates + 2 * worker * capacity
    cdef const number* values
    cdef number threshold
    if k == 1:
        find_first(job, x, start, stop)
        return
    for row in range(start, stop):
        values = x + row * length
        for index in range(capacity):
            best[index] = Candidate(key_of(values[index]), index)
        sort_descending(best, best + capacity, capacity)
        index = capacity
        while index < length:
            count, threshold = k, values[best[k - 1].index]
            while count < capacity:
                index = next_above(threshold, values, index, length)
                if index == length:
                    break
                best[count] = Candidate(key_of(values[index]), index)
                count, index = count + 1, index + 1
            sort_descending(best, best + capacity, count)
        for index in range(k):
            (<number*>job.outputs[0].data)[row * k + index] = values[best[index].index]
            set_integer(&job.outputs[1], row * k + index, best[index].index)


cdef void run_job(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    if job.x.dtype == FLOAT32:
        find_top(job, <const float*>job.x.data, start, stop, worker)
    elif job.x.dtype == FLOAT64:
        find_top(job, <const double*>job.x.data, start, stop, worker)
    elif job.x.dtype == INT32:
        find_top(job, <const int32_t*>job.x.data, start, stop, worker)
    else:
        find_top(job, <const int64_t*>job.x.data, start, stop, worker)


cdef class TopK(Kernel):
    cdef int index_type

    def __init__(self, int index_type):
        self.index_type = index_type

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        if x.dtype not in (FLOAT32, FLOAT64, INT32, INT64) or self.index_type not in (INT32, INT64):
            return DECLINED
        if not (x.rank and x.size and is_index_scalar(inputs[1])):
            return DECLINED
        cdef int64_t length = x.shape[x.rank - 1], k = integer_at(inputs[1], 0)
        cdef int64_t shape[MAX_RANK]
        if not 0 < k <= length or (self.index_type == INT32 and length > INT32_MAX):
            return DECLINED
        splice_shape(shape, x, x.rank - 1, x.rank, 1, &k)
        allocate(call, &outputs[0], x.dtype, x.rank, shape)
        allocate(call, &outputs[1], self.index_type, x.rank, shape)
        cdef int64_t rows = x.size // length, capacity = min(2 * k + SPARE_CANDIDATES, length)
        cdef int workers = call.threads if rows > 1 else 1
        cdef void* candidates = scratch(call, 2 * workers * capacity, sizeof(Candidate))
        cdef Job job = Job(x, outputs, length, k, <Candidate*>candidates, capacity)
        parallel_for(call, run_job, &job, rows, length + 15 * capacity)
        return DONE
