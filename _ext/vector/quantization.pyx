"""Float32 fake quantisation, rounding exactly as `ops.quantization.Grid` does."""

from libc.math cimport roundf
from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, Call, Tensor, floats, same_shape
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.lanes cimport (LANES, choose, clamp, larger, less, load, load_up_to,
                                          splat, store_up_to, vec)

cdef enum:
    RUN = 256  # with one range for all elements, they are taken as rows of this length

cdef enum:  # the rows of Snapping.grids
    LOW, HIGH, STEP, INVERSE_STEP, ZERO, GRID_FIELDS

cdef struct Snapping:
    const float* source
    float* target
    int64_t size
    int64_t row_length
    bint per_channel
    float* grids  # each field for each channel, or for one vector
    int64_t pitch


cdef inline vec floor(vec value) noexcept nogil:
    """For magnitudes below 2**22."""
    cdef vec no_fraction = splat(3 << 22)
    cdef vec nearest = (value + no_fraction) - no_fraction
    return choose(less(value, nearest), nearest - splat(1), nearest)


cdef inline vec snap(vec value, const float* grid, int64_t pitch, bint by_division) noexcept nogil:
    cdef vec low = load(grid + LOW * pitch), step = load(grid + STEP * pitch)
    value = clamp(value, low, load(grid + HIGH * pitch)) - low
    if by_division:
        value = value / step
    else:
        # The product is never negative; `larger` stops it from fusing with the subtraction.
        value = larger(splat(0), value * load(grid + INVERSE_STEP * pitch))
    return floor(value - load(grid + ZERO * pitch) + splat(0.5)) * step


cdef void snap_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Snapping job = (<const Snapping*>context)[0]
    cdef int64_t row, first, end, index
    cdef vec value
    for row in range(start, stop):
        index = first = row * job.row_length
        end = min(first + job.row_length, job.size)
        while index < end:
            value = load_up_to(job.source + index, end - index)
            if job.per_channel:
                value = snap(value, job.grids + index - first, job.pitch, False)
            else:
                value = snap(value, job.grids, job.pitch, True)
            store_up_to(job.target + index, value, end - index)
            index += LANES


cdef class FakeQuantize(Kernel):
    """Takes the range as two inputs: scalars, or vectors along the last axis."""

    cdef float first_level, last_level

    def __init__(self, float first_level, float last_level):
        self.first_level, self.last_level = first_level, last_level

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* lows = inputs[1]
        cdef const Tensor* highs = inputs[2]
        cdef Snapping job
        job.size, job.per_channel = x.size, lows.rank > 0
        if x.size == 0 or not same_shape(lows, highs) or lows.rank > min(x.rank, 1):
            return DECLINED
        if job.per_channel and lows.size != x.shape[x.rank - 1]:
            return DECLINED
        job.row_length = lows.size if job.per_channel else RUN
        job.pitch = lows.size + LANES
        job.grids = <float*>scratch(call, GRID_FIELDS * job.pitch, sizeof(float))
        cdef int64_t column, channel
        cdef float low, high
        for column in range(job.pitch):
            channel = min(column, lows.size - 1)
            low, high = (<const float*>lows.data)[channel], (<const float*>highs.data)[channel]
            if not low < high:
                return DECLINED
            self.place_grid(job.grids + column, job.pitch, low, high)
        allocate(call, &outputs[0], FLOAT32, x.rank, x.shape)
        job.source, job.target = floats(x), floats(outputs)
        parallel_for(call, snap_rows, &job, (x.size - 1) // job.row_length + 1,
                     2.0 * job.row_length / LANES)
        return DONE

    cdef void place_grid(self, float* grid, int64_t pitch, float low, float high) noexcept nogil:
        cdef float first = self.first_level, last = self.last_level
        cdef float step = (high - low) / (last - first)
        cdef float zero = roundf(min(max(first - low / step, first), last))
        grid[LOW * pitch], grid[HIGH * pitch] = (first - zero) * step, (last - zero) * step
        grid[STEP * pitch], grid[INVERSE_STEP * pitch] = step, (last - first) / (high - low)
        grid[ZERO * pitch] = zero - first
