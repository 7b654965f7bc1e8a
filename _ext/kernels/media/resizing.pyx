"""Bilinear and nearest-neighbour sampling of images.

Models cast these results back to integers, where the last bit shows. So the arithmetic is
TensorFlow's, in its order, and this module is not built with fused multiply-adds.
"""

from libc.math cimport isfinite, roundf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.media.sampling cimport (
    OUTSIDE, Tap, allocate_result, are_boxes, can_sample, span_taps, tap_at,
)
from tensorlet._ext.memory cimport scratch
from tensorlet._ext.tensor cimport FLOAT32, UINT8, Call, Tensor, item_size, share
from tensorlet._ext.threads cimport Task, parallel_for

ctypedef fused pixel:
    float
    uint8_t

cdef struct Sampling:
    const Tensor* images
    Tensor* result
    Tap* taps  # the rows, then the columns: once for all results, or for each if they are crops
    const int32_t* image_of_crop  # NULL unless the results are crops
    float fill
    float* stretched  # two rows for each worker


cdef inline float between(float start, float end, float fraction) noexcept nogil:
    return start + (end - start) * fraction


cdef inline void interpolate_columns(
    const pixel* source, const Tap* columns, int64_t count, int64_t channels, float fill,
    float* target,
) noexcept nogil:
    cdef int64_t index, channel
    cdef Tap column
    for index in range(count):
        column = columns[index]
        for channel in range(channels):
            target[index * channels + channel] = fill if column.lower == OUTSIDE else between(
                source[column.lower * channels + channel],
                source[column.upper * channels + channel],
                column.fraction,
            )


cdef void stretch_row(
    const Sampling* job, int64_t row, const Tap* columns, float* target
) noexcept nogil:
    """Resamples one row, counted through all the images, to the result's width."""
    cdef int64_t width = job.result.shape[2], channels = job.images.shape[3]
    cdef int64_t offset = row * job.images.shape[2] * channels
    cdef const uint8_t* integers = <const uint8_t*>job.images.data
    cdef const float* floats = <const float*>job.images.data
    # A constant channel count unrolls the loop over an RGB pixel.
    if job.images.dtype == UINT8 and channels == 3:
        interpolate_columns(integers + offset, columns, width, 3, job.fill, target)
    elif job.images.dtype == UINT8:
        interpolate_columns(integers + offset, columns, width, channels, job.fill, target)
    elif channels == 3:
        interpolate_columns(floats + offset, columns, width, 3, job.fill, target)
    else:
        interpolate_columns(floats + offset, columns, width, channels, job.fill, target)


cdef void interpolate_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """Blends pairs of stretched rows, which are kept for as long as the next result needs them."""
    cdef const Sampling* job = <const Sampling*>context
    cdef int64_t height = job.result.shape[1], width = job.result.shape[2]
    cdef int64_t length = width * job.result.shape[3], index, image, element
    cdef float* top = job.stretched + 2 * worker * length
    cdef float* bottom = top + length
    cdef int64_t top_row = OUTSIDE, bottom_row = OUTSIDE
    cdef const Tap* taps = job.taps
    cdef float* target
    cdef Tap row
    for index in range(start, stop):
        image, target = index // height, <float*>job.result.data + index * length
        if job.image_of_crop != NULL:
            taps, image = job.taps + image * (height + width), job.image_of_crop[image]
        if index % height == 0:
            top_row = bottom_row = OUTSIDE
        row = taps[index % height]
        if row.lower == OUTSIDE:
            for element in range(length):
                target[element] = job.fill
            continue
        if row.lower != top_row and row.lower == bottom_row:
            top, top_row, bottom, bottom_row = bottom, bottom_row, top, top_row
        if row.lower != top_row:
            stretch_row(job, image * job.images.shape[1] + row.lower, taps + height, top)
        if row.upper != bottom_row:
            stretch_row(job, image * job.images.shape[1] + row.upper, taps + height, bottom)
        top_row, bottom_row = row.lower, row.upper
        for element in range(length):
            target[element] = between(top[element], bottom[element], row.fraction)


cdef inline void copy_pixels(
    const char* source, const Tap* columns, int64_t count, int64_t pixel_bytes, char* target
) noexcept nogil:
    cdef int64_t index
    for index in range(count):
        memcpy(target + index * pixel_bytes, source + columns[index].lower * pixel_bytes,
               pixel_bytes)


cdef void copy_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Sampling* job = <const Sampling*>context
    cdef int64_t height = job.result.shape[1], width = job.result.shape[2], index, row
    cdef int64_t pixel_bytes = job.result.shape[3] * item_size(job.result.dtype)
    cdef const Tap* columns = job.taps + height
    cdef const char* source
    cdef char* target
    for index in range(start, stop):
        row = index // height * job.images.shape[1] + job.taps[index % height].lower
        source = job.images.data + row * job.images.shape[2] * pixel_bytes
        target = job.result.data + index * width * pixel_bytes
        # A constant size turns each copy of an RGB pixel into plain moves.
        if pixel_bytes == 3:
            copy_pixels(source, columns, width, 3, target)
        elif pixel_bytes == 12:
            copy_pixels(source, columns, width, 12, target)
        else:
            copy_pixels(source, columns, width, pixel_bytes, target)


cdef int sample(Call* call, Task task, Sampling job) except -1 nogil:
    cdef const int64_t* shape = job.result.shape
    job.stretched = <float*>scratch(call, shape[2] * shape[3], 2 * call.threads * sizeof(float))
    parallel_for(call, task, &job, shape[0] * shape[1], shape[2] * (2 + 0.3 * shape[3]))
    return DONE


cdef class Resize(Kernel):
    cdef bint nearest, align_corners, half_pixel_centers

    def __init__(self, bint nearest, bint align_corners, bint half_pixel_centers):
        self.nearest = nearest
        self.align_corners, self.half_pixel_centers = align_corners, half_pixel_centers

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef Tensor* result = &outputs[0]
        cdef int dtype = images.dtype if self.nearest else FLOAT32
        if not (self.nearest or images.dtype in (FLOAT32, UINT8)):
            return DECLINED
        if not self.can_resize(images, inputs[1]):
            return DECLINED
        cdef int64_t height = (<const int32_t*>inputs[1].data)[0]
        cdef int64_t width = (<const int32_t*>inputs[1].data)[1]
        if dtype == images.dtype and height == images.shape[1] and width == images.shape[2]:
            share(result, images)
            return DONE
        allocate_result(call, result, dtype, images.shape[0], inputs[1], images.shape[3])
        cdef Tap* taps = self.list_taps(call, images, result)
        cdef Sampling job = Sampling(images, result, taps, NULL, 0, NULL)
        return sample(call, copy_rows if self.nearest else interpolate_rows, job)

    cdef bint can_resize(self, const Tensor* images, const Tensor* size) noexcept nogil:
        return can_sample(images, size) and not (self.align_corners and self.half_pixel_centers)

    cdef Tap* list_taps(
        self, Call* call, const Tensor* original, const Tensor* resized
    ) except NULL nogil:
        cdef Tap* taps = <Tap*>scratch(call, resized.shape[1] + resized.shape[2], sizeof(Tap))
        self.stretch(taps, original.shape[1], resized.shape[1])
        self.stretch(taps + resized.shape[1], original.shape[2], resized.shape[2])
        return taps

    cdef void stretch(self, Tap* taps, int64_t source, int64_t target) noexcept nogil:
        cdef int64_t corners = self.align_corners and target > 1, index
        cdef float scale = <float>(source - corners) / <float>(target - corners)
        cdef float centre = 0.5 if self.half_pixel_centers else 0, position
        for index in range(target):
            position = (<float>index + centre) * scale
            if not self.nearest:
                position -= centre
            elif self.align_corners:
                position = roundf(position)
            taps[index] = tap_at(position, source)


cdef void add_back(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is an image. Here the taps belong to `images`, and point into the result."""
    cdef const Sampling* job = <const Sampling*>context
    cdef int64_t height = job.images.shape[1], width = job.images.shape[2]
    cdef int64_t channels = job.images.shape[3], size = job.result.size // job.result.shape[0]
    cdef const float* source = <const float*>job.images.data + start * height * width * channels
    cdef int64_t image, row, column, pixel, channel
    cdef float* totals
    for image in range(start, stop):
        totals = <float*>memset(<float*>job.result.data + image * size, 0, size * sizeof(float))
        for row in range(height):
            for column in range(width):
                pixel = job.taps[row].lower * job.result.shape[2] + job.taps[height + column].lower
                for channel in range(channels):
                    totals[pixel * channels + channel] += source[channel]
                source += channels


cdef class NearestGradient(Resize):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* gradient = inputs[0]
        if gradient.dtype != FLOAT32 or not self.can_resize(gradient, inputs[1]):
            return DECLINED
        allocate_result(call, outputs, FLOAT32, gradient.shape[0], inputs[1], gradient.shape[3])
        cdef Sampling job = Sampling(
            gradient, outputs, self.list_taps(call, outputs, gradient), NULL, 0, NULL
        )
        cdef int64_t count = gradient.shape[0]
        parallel_for(call, add_back, &job, count, 0.2 * gradient.size / count)
        return DONE


cdef class Crop(Kernel):
    cdef bint nearest
    cdef float fill

    def __init__(self, bint nearest, float fill):
        self.nearest, self.fill = nearest, fill

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* images = inputs[0]
        cdef const float* boxes = <const float*>inputs[1].data
        cdef const int32_t* which = <const int32_t*>inputs[2].data
        cdef int64_t count = inputs[2].size
        if images.dtype not in (FLOAT32, UINT8) or not can_sample(images, inputs[3]):
            return DECLINED
        if not are_boxes(inputs[1], inputs[2], images.shape[0]):
            return DECLINED
        if not isfinite(self.fill):
            return DECLINED  # blending two rows of it would give NaN
        cdef Tensor* result = &outputs[0]
        allocate_result(call, result, FLOAT32, count, inputs[3], images.shape[3])
        cdef int64_t height = result.shape[1], width = result.shape[2]
        cdef Tap* taps = <Tap*>scratch(call, count * (height + width), sizeof(Tap))
        cdef Sampling job = Sampling(images, result, taps, which, self.fill, NULL)
        for _ in range(count):
            span_taps(taps, boxes[0], boxes[2], images.shape[1], height, self.nearest)
            span_taps(taps + height, boxes[1], boxes[3], images.shape[2], width, self.nearest)
            taps += height + width
            boxes += 4
        return sample(call, interpolate_rows, job)
