from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.vector.epilogue cimport Epilogue
from tensorlet._ext.vector.window cimport Axis, Window

cdef struct Strip:  # some pixels of one output row
    const float* row  # the first input row that the window covers
    const float* filters  # the weights for that row
    int64_t rows
    int64_t column  # the input column of the first tap, which may lie in the padding
    int64_t output  # an offset
    int64_t pixels
    int64_t first_channel
    int64_t stop_channel

cdef struct Job:
    const float* images
    const float* filters
    float* output
    int64_t channels
    Axis height
    Axis width
    Epilogue epilogue
    void (*kernel)(const Job*, const Strip*) noexcept nogil

# Fills in all of a job but its images.
cdef void describe(
    Job* job, const Window* window, const Tensor* filters, Tensor* output, const Epilogue* epilogue
) noexcept nogil
# Some of a job's output rows, numbered through the whole batch.
cdef void run_rows(const Job* job, int64_t start, int64_t stop) noexcept nogil
# The window is placed and the output allocated; the filters are [taps..., output channels].
cdef int convolve_depthwise(
    Call* call, const Window* window, const Tensor* images, const Tensor* filters, Tensor* output,
    const Epilogue* epilogue,
) except -1 nogil
