# Reads the small inputs that steer an op. What is invalid gives -1, so that the kernel declines.

from libc.stdint cimport int32_t, int64_t

from tensorlet._ext.tensor cimport INT32, MAX_RANK, Tensor, integer_at, is_index

cdef extern from *:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* product) nogil


cdef inline bint is_index_vector(const Tensor* tensor, int64_t length) noexcept nogil:
    return is_index(tensor) and tensor.rank == 1 and tensor.size == length


cdef inline bint is_index_scalar(const Tensor* tensor) noexcept nogil:
    return is_index(tensor) and tensor.rank == 0


cdef inline void set_integer(Tensor* tensor, int64_t index, int64_t value) noexcept nogil:
    """Sets an element of a tensor for which `is_index` holds."""
    if tensor.dtype == INT32:
        (<int32_t*>tensor.data)[index] = <int32_t>value
    else:
        (<int64_t*>tensor.data)[index] = value


cdef inline int normalize_axis(int64_t axis, int rank) noexcept nogil:
    if axis < 0:
        axis += rank
    return <int>axis if 0 <= axis < rank else -1


cdef inline int read_axis(const Tensor* axis, int rank) noexcept nogil:
    if not is_index(axis) or axis.size != 1 or axis.rank > 1:
        return -1
    return normalize_axis(integer_at(axis, 0), rank)


cdef inline int read_axis_set(const Tensor* axes, int rank) noexcept nogil:
    """A bit for each axis named. None may be named twice."""
    cdef int named = 0, axis
    cdef int64_t index
    if not is_index(axes) or axes.rank > 1:
        return -1
    for index in range(axes.size):
        axis = normalize_axis(integer_at(axes, index), rank)
        if axis < 0 or named & (1 << axis):
            return -1
        named |= 1 << axis
    return named


cdef inline int read_sizes(const Tensor* sizes, int64_t* shape) noexcept nogil:
    """Copies up to MAX_RANK sizes, none negative, and returns how many."""
    cdef int axis
    if not is_index(sizes) or sizes.rank != 1 or sizes.size > MAX_RANK:
        return -1
    for axis in range(sizes.size):
        shape[axis] = integer_at(sizes, axis)
        if shape[axis] < 0:
            return -1
    return sizes.size


cdef inline bint are_margins(const Tensor* margins, int rank) noexcept nogil:
    """Whether these are two amounts for each axis, small enough to add without overflow."""
    cdef int index
    if not is_index(margins) or margins.rank != 2:
        return False
    if margins.shape[0] != rank or margins.shape[1] != 2:
        return False
    for index in range(2 * rank):
        if not 0 <= integer_at(margins, index) < (<int64_t>1) << 60:
            return False
    return True


cdef inline int splice_shape(
    int64_t* shape, const Tensor* tensor, int start, int stop, int count, const int64_t* sizes
) noexcept nogil:
    """A tensor's shape with `sizes` in place of the axes [start, stop). Returns the rank."""
    cdef int rank = tensor.rank - (stop - start) + count, axis
    if rank > MAX_RANK:
        return -1
    for axis in range(rank):
        if axis < start:
            shape[axis] = tensor.shape[axis]
        elif axis < start + count:
            shape[axis] = sizes[axis - start]
        else:
            shape[axis] = tensor.shape[axis - start - count + stop]
    return rank
