"""Weighted sums along one axis: the inner loop of the separable image filters."""

cimport numpy as cnp
from libc.stdint cimport int64_t

import numpy as np

cnp.import_array()


cdef inline void add_row(
    float* total, const float* row, float weight, int64_t width
) noexcept nogil:
    """Three channels are spelled out: for so few, setting up a vector loop is most of the work."""
    cdef int64_t column
    if width == 3:
        total[0], total[1], total[2] = (
            total[0] + weight * row[0], total[1] + weight * row[1], total[2] + weight * row[2]
        )
        return
    for column in range(width):
        total[column] += weight * row[column]


def blend(
    cnp.ndarray[float, ndim=3, mode="c"] source not None,
    cnp.ndarray[int64_t, ndim=2] indices not None,
    cnp.ndarray[float, ndim=2] weights not None,
    int64_t size,
    bint transposed,
):
    """Resamples the middle axis to `size`.

    Computes result[:, i] += weights[i, k] * source[:, indices[i, k]]. If `transposed`, then `i`
    and `indices[i, k]` change places.
    """
    cdef int64_t steps = size, reach = source.shape[1]
    if transposed:
        steps, reach = reach, steps
    if (np.shape(indices) != np.shape(weights) or len(indices) != steps
            or ((indices < 0) | (indices >= reach)).any()):
        raise ValueError("the filter does not fit the images")
    cdef int64_t width = source.shape[2], block, step, tap
    cdef cnp.ndarray[float, ndim=3] result = np.zeros((len(source), size, width), np.float32)
    cdef const float* row
    cdef float* total
    cdef float weight

    with nogil:
        for block in range(source.shape[0]):
            for step in range(steps):
                for tap in range(indices.shape[1]):
                    weight = weights[step, tap]
                    if weight == 0:
                        continue
                    row = &source[block, step if transposed else indices[step, tap], 0]
                    total = &result[block, indices[step, tap] if transposed else step, 0]
                    add_row(total, row, weight, width)
    return result
