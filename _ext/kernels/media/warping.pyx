"""Projective transforms of images. As in resizing, the arithmetic is TensorFlow's, in its order."""

from libc.math cimport fabsf, fmodf
from libc.stdint cimport int64_t, uint8_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.media.sampling cimport allocate_result, can_sample
from tensorlet._ext.tensor cimport FLOAT32, FLOAT64, UINT8, Call, Tensor, extent, floats
from tensorlet._ext.threads cimport parallel_for

cpdef enum FillMode:
    CONSTANT
    NEAREST
    REFLECT
    WRAP

ctypedef fused pixel:
    float
    double
    uint8_t

cdef enum:
    FARTHEST = 1 << 30  # a coordinate that still converts to an integer

cdef struct Job:
    const Tensor* images
    const Tensor* transforms
    Tensor* result
    FillMode mode
    bint is_bilinear
    float fill
    bint is_lost  # some coordinate was too far away, or not a number


cdef inline float fold_inside(float x, int64_t size, FillMode mode) noexcept nogil:
    """Maps a coordinate that lies outside an axis to the one that supplies its value."""
    cdef float length = size, last = size - 1, one = 1, laps
    if mode == CONSTANT or 0 <= x <= last:
        return x
    if mode == REFLECT and size > 1:
        x = fmodf(x, length + length)
        if x < 0:
            x = x + (length + length) if x < -length else -x - one
        elif x >= length:
            x = length + length - x - one
    elif mode == WRAP and size > 1:
        laps = <int64_t>(x / last)
        x = x + length * (one - laps) if x < 0 else x - length * laps
    return min(max(x, <float>0), last)


cdef inline int64_t rounded_down(float x) noexcept nogil:
    return <int64_t>x - (x < <float><int64_t>x)


cdef inline int64_t rounded(float x) noexcept nogil:
    """Halves go away from zero."""
    return <int64_t>(<double>x + (0.5 if x > 0 else -0.5))


cdef inline const pixel* pixel_at(
    const Job* job, const pixel* image, int64_t row, int64_t column
) noexcept nogil:
    """NULL outside the image."""
    if 0 <= row < job.images.shape[1] and 0 <= column < job.images.shape[2]:
        return image + (row * job.images.shape[2] + column) * job.images.shape[3]
    return NULL


cdef inline void interpolate(
    const Job* job, const pixel* image, float y, float x, pixel* target
) noexcept nogil:
    cdef int64_t row = rounded_down(y), column = rounded_down(x), i
    cdef const pixel* a = pixel_at(job, image, row, column)
    cdef const pixel* b = pixel_at(job, image, row, column + 1)
    cdef const pixel* c = pixel_at(job, image, row + 1, column)
    cdef const pixel* d = pixel_at(job, image, row + 1, column + 1)
    cdef float one = 1, upper, lower, fill = <pixel>job.fill
    cdef float left = <float>column + one - x, right = x - <float>column
    cdef float top = <float>row + one - y, bottom = y - <float>row
    for i in range(job.images.shape[3]):
        upper = left * (<float>a[i] if a else fill) + right * (<float>b[i] if b else fill)
        lower = left * (<float>c[i] if c else fill) + right * (<float>d[i] if d else fill)
        if pixel is uint8_t:  # far outside the image, rounded weights can add up to more than one
            target[i] = <pixel><int>(top * upper + bottom * lower)
        else:
            target[i] = top * upper + bottom * lower


cdef void warp_row(Job* job, int64_t index, pixel* target) noexcept nogil:
    cdef int64_t number = index // job.result.shape[1], channels = job.images.shape[3], column, i
    cdef const pixel* image = <const pixel*>job.images.data + number * extent(job.images, 1, 4)
    cdef const float* m = floats(job.transforms) + 8 * min(number, job.transforms.shape[0] - 1)
    cdef float x, y = index % job.result.shape[1], projection, across, down
    cdef const pixel* source
    target += index * job.result.shape[2] * channels
    for column in range(job.result.shape[2]):
        x = column
        projection = m[6] * x + m[7] * y + <float>1
        across = (m[0] * x + m[1] * y + m[2]) / projection
        down = (m[3] * x + m[4] * y + m[5]) / projection
        if not (fabsf(across) < <float>FARTHEST and fabsf(down) < <float>FARTHEST):
            job.is_lost = True
            return
        across = fold_inside(across, job.images.shape[2], job.mode)
        down = fold_inside(down, job.images.shape[1], job.mode)
        if job.is_bilinear:
            interpolate(job, image, down, across, target)
        else:
            source = pixel_at(job, image, rounded(down), rounded(across))
            for i in range(channels):
                target[i] = source[i] if source else <pixel>job.fill
        target += channels


cdef void warp_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t index
    for index in range(start, stop):
        if job.images.dtype == FLOAT32:
            warp_row(job, index, <float*>job.result.data)
        elif job.images.dtype == FLOAT64:
            warp_row(job, index, <double*>job.result.data)
        else:
            warp_row(job, index, <uint8_t*>job.result.data)


cdef class Warp(Kernel):
    cdef FillMode mode
    cdef bint is_bilinear, has_fill

    def __init__(self, FillMode mode, bint is_bilinear, bint has_fill):
        self.mode, self.is_bilinear, self.has_fill = mode, is_bilinear, has_fill

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef const Tensor* transforms = inputs[1]
        if images.dtype not in (FLOAT32, FLOAT64, UINT8) or not can_sample(images, inputs[2]):
            return DECLINED
        if transforms.rank != 2 or transforms.shape[1] != 8 or self.has_fill and inputs[3].rank:
            return DECLINED
        cdef float fill = floats(inputs[3])[0] if self.has_fill else 0
        if transforms.shape[0] not in (1, images.shape[0]):
            return DECLINED
        if images.dtype == UINT8 and not 0 <= fill <= 255:
            return DECLINED
        allocate_result(call, outputs, images.dtype, images.shape[0], inputs[2], images.shape[3])
        cdef Job job
        job.images, job.transforms, job.result, job.fill = images, transforms, outputs, fill
        job.mode, job.is_bilinear, job.is_lost = self.mode, self.is_bilinear, False
        cdef double row_cost = outputs.shape[2] * (10.0 + 2 * outputs.shape[3])
        parallel_for(call, warp_rows, &job, extent(outputs, 0, 2), row_cost)
        return DECLINED if job.is_lost else DONE
