# A window sliding over two or three axes of a channels-last tensor. Two are taken as three.

from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Tensor

cdef struct Axis:
    int64_t stride
    int64_t dilation
    int64_t before  # padding
    int64_t after
    int64_t taps
    int64_t size  # of the input
    int64_t steps  # the size of the output

cdef struct Window:
    int rank  # of the tensor
    bint pads_to_same
    Axis axes[3]


cdef inline Window read_window(object window) except *:
    """From an `ops.windows.Window`."""
    cdef Window result
    cdef int stride, dilation, before, after, index = 5 - window.rank
    result.rank, result.pads_to_same = window.rank, window.pads_to_same
    result.axes[0] = Axis(1, 1, 0, 0, 1, 1, 1)
    for stride, dilation, before, after in zip(
        window.strides, window.dilations, window.before, window.after
    ):
        result.axes[index] = Axis(stride, dilation, before, after, 1, 1, 1)
        index += 1
    return result


cdef inline bint fits(
    const Window* window, const Tensor* images, const Tensor* filters
) noexcept nogil:
    """Whether both have the window's rank, and are not empty."""
    return images.rank == filters.rank == window.rank and images.size > 0 and filters.size > 0


cdef inline int64_t reach(const Axis* axis) noexcept nogil:
    return (axis.taps - 1) * axis.dilation + 1


cdef inline bint place(Window* window, const int64_t* sizes, const int64_t* taps) noexcept nogil:
    """Fits the window to an input's spatial sizes. False if the output would be empty."""
    cdef int index, skipped = 5 - window.rank
    cdef int64_t padding
    cdef Axis* axis
    for index in range(window.rank - 2):
        axis = &window.axes[index + skipped]
        axis.size, axis.taps = sizes[index], taps[index]
        if axis.size < 1 or not 0 < axis.taps < 1 << 30:
            return False
        if window.pads_to_same:
            padding = max((axis.size - 1) // axis.stride * axis.stride + reach(axis) - axis.size, 0)
            axis.before, axis.after = padding // 2, padding - padding // 2
        if axis.before + axis.size + axis.after < reach(axis):
            return False
        axis.steps = (axis.before + axis.size + axis.after - reach(axis)) // axis.stride + 1
    return True


cdef inline void output_shape(
    const Window* window, int64_t batch, int64_t channels, int64_t* shape
) noexcept nogil:
    cdef int index
    shape[0], shape[window.rank - 1] = batch, channels
    for index in range(1, window.rank - 1):
        shape[index] = window.axes[index + 4 - window.rank].steps
