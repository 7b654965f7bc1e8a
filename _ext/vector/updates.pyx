"""Adam, the commonest optimizer and one of the longest, as a single pass over float32 vectors."""

cimport numpy as cnp
from libc.math cimport sqrtf
from libc.stdint cimport int64_t

from tensorlet._ext.vector.lanes cimport LANES, load_up_to, root, splat, store_up_to, vec

cnp.import_array()


cdef float* contents(cnp.ndarray array, int64_t size) except? NULL:
    is_dense = cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32 and cnp.PyArray_ISCARRAY_RO(array)
    if not is_dense or cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"expected {size} contiguous float32 values")
    return <float*>cnp.PyArray_DATA(array)


cdef inline vec moving_average(vec average, vec sample, float decay) noexcept nogil:
    return average + (sample - average) * splat(1 - decay)


def adam(
    cnp.ndarray variable not None, cnp.ndarray mean not None, cnp.ndarray square not None,
    float beta1_power, float beta2_power, float rate, float beta1, float beta2, float epsilon,
    cnp.ndarray gradient not None, *, bint use_nesterov,
):
    """Changes the variable and its slots in place."""
    cdef int64_t size = cnp.PyArray_SIZE(gradient), at = 0
    cdef float* values = contents(variable, size)
    cdef float* means = contents(mean, size)
    cdef float* squares = contents(square, size)
    cdef const float* gradients = contents(gradient, size)
    cdef vec slope, direction, spread, step
    rate = rate * sqrtf(1 - beta2_power) / (1 - beta1_power)
    with nogil:
        while at < size:
            slope = load_up_to(gradients + at, size - at)
            direction = moving_average(load_up_to(means + at, size - at), slope, beta1)
            spread = moving_average(load_up_to(squares + at, size - at), slope * slope, beta2)
            store_up_to(means + at, direction, size - at)
            store_up_to(squares + at, spread, size - at)
            if use_nesterov:
                direction = moving_average(direction, slope, beta1)
            step = direction * splat(rate) / (root(spread) + splat(epsilon))
            store_up_to(values + at, load_up_to(values + at, size - at) - step, size - at)
            at += LANES
