"""The gradients of CropAndResize, in float32."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.media.sampling cimport OUTSIDE, Tap, are_boxes, span_taps
from tensorlet._ext.kernels.operands cimport read_sizes
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, MAX_RANK, Call, Tensor, extent, floats
from tensorlet._ext.threads cimport parallel_for

cdef struct Job:
    const Tensor* gradient
    const Tensor* images  # read for the boxes' gradient, or else the result
    const float* boxes
    const int32_t* which
    bint nearest
    float* by_boxes  # or NULL
    Tap* taps  # the columns and the rows, for each worker


cdef inline void add_to_ends(
    double* ends, double slope, int64_t index, int64_t count
) noexcept nogil:
    """Positions are linear in the two ends of a box, whose gradients are two places apart."""
    cdef double share = <double>index / (count - 1) if count > 1 else 0.5
    ends[0] += slope * (1 - share)
    ends[2] += slope * share


cdef void pass_back(const Job* job, int64_t box, Tap* columns) noexcept nogil:
    cdef int64_t height = job.gradient.shape[1], width = job.gradient.shape[2]
    cdef int64_t channels = job.images.shape[3], pitch = extent(job.images, 2, 4), y, x, i
    cdef const float* corners = job.boxes + 4 * box
    cdef float* image = floats(job.images) + job.which[box] * extent(job.images, 1, 4)
    cdef const float* gradient
    cdef float* top
    cdef float* bottom
    cdef int64_t left, right
    cdef float down, across, upper, lower, rise, by_row, by_column
    cdef double[4] ends = [0, 0, 0, 0]
    cdef Tap* rows = columns + width
    span_taps(rows, corners[0], corners[2], job.images.shape[1], height, job.nearest)
    span_taps(columns, corners[1], corners[3], job.images.shape[2], width, job.nearest)
    for y in range(height):
        for x in range(0 if rows[y].lower == OUTSIDE else width):
            if columns[x].lower == OUTSIDE:
                continue
            top, bottom = image + rows[y].lower * pitch, image + rows[y].upper * pitch
            left, right = columns[x].lower * channels, columns[x].upper * channels
            down, across = rows[y].fraction, columns[x].fraction
            gradient = floats(job.gradient) + ((box * height + y) * width + x) * channels
            if job.by_boxes == NULL:
                for i in range(channels):
                    upper, lower = gradient[i] * (<float>1 - down), gradient[i] * down
                    top[left + i] += upper * (<float>1 - across)
                    top[right + i] += upper * across
                    bottom[left + i] += lower * (<float>1 - across)
                    bottom[right + i] += lower * across
                continue
            by_row = by_column = 0
            for i in range(channels):
                upper, lower = top[right + i] - top[left + i], bottom[right + i] - bottom[left + i]
                rise = bottom[left + i] - top[left + i]
                by_row += gradient[i] * (rise + across * (lower - upper))
                by_column += gradient[i] * (upper + down * (lower - upper))
            add_to_ends(&ends[0], by_row, y, height)
            add_to_ends(&ends[1], by_column, x, width)
    for i in range(4 if job.by_boxes else 0):
        job.by_boxes[4 * box + i] = <float>(ends[i] * (job.images.shape[1 + i % 2] - 1))


cdef void pass_boxes_back(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is a box or, where the boxes add to their images, an image."""
    cdef const Job* job = <const Job*>context
    cdef Tap* taps = job.taps + worker * (job.gradient.shape[1] + job.gradient.shape[2])
    cdef int64_t box, size = extent(job.images, 1, 4)
    if job.by_boxes:
        for box in range(start, stop):
            pass_back(job, box, taps)
        return
    memset(floats(job.images) + start * size, 0, (stop - start) * size * sizeof(float))
    for box in range(job.gradient.shape[0]):
        if start <= job.which[box] < stop:
            pass_back(job, box, taps)


cdef int run_job(Call* call, Job* job, const Tensor* boxes, const Tensor* which) except -1 nogil:
    cdef const Tensor* gradient = job.gradient
    if gradient.rank != 4 or not (gradient.size and job.images.size):
        return DECLINED
    if gradient.shape[0] != which.size or gradient.shape[3] != job.images.shape[3]:
        return DECLINED
    if not are_boxes(boxes, which, job.images.shape[0]):
        return DECLINED
    job.boxes, job.which = floats(boxes), <const int32_t*>which.data
    job.taps = <Tap*>scratch(
        call, gradient.shape[1] + gradient.shape[2], call.threads * sizeof(Tap)
    )
    cdef int64_t count = which.size if job.by_boxes else job.images.shape[0]
    parallel_for(call, pass_boxes_back, job, count, 3.0 * gradient.size / count)
    return DONE


cdef class ForImages(Kernel):
    cdef bint nearest

    def __init__(self, bint nearest):
        self.nearest = nearest

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t shape[MAX_RANK]
        if read_sizes(inputs[3], shape) != 4:
            return DECLINED
        allocate(call, outputs, FLOAT32, 4, shape)
        cdef Job job = Job(inputs[0], outputs, NULL, NULL, self.nearest, NULL, NULL)
        return run_job(call, &job, inputs[1], inputs[2])


cdef class ForBoxes(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if inputs[1].dtype != FLOAT32 or inputs[1].rank != 4:
            return DECLINED
        allocate(call, outputs, FLOAT32, inputs[2].rank, inputs[2].shape)
        cdef Job job = Job(inputs[0], inputs[1], NULL, NULL, False, floats(outputs), NULL)
        return run_job(call, &job, inputs[2], inputs[3])
