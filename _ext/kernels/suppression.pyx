"""The greedy selection behind every non-max suppression op."""

cimport numpy as cnp
from libc.math cimport expf
from libc.stdint cimport int32_t, int64_t

from tensorlet._ext.kernels.heap cimport Entry, Heap, pop, push

import numpy as np

cnp.import_array()


cdef inline float shared_length(const float* a, const float* b) noexcept nogil:
    """Along the axis whose ends, in either order, are elements 0 and 2."""
    cdef float start = max(min(a[0], a[2]), min(b[0], b[2]))
    cdef float end = min(max(a[0], a[2]), max(b[0], b[2]))
    return end - start


cdef inline float intersection_over_union(const float* a, const float* b) noexcept nogil:
    cdef float height = shared_length(a, b), width = shared_length(a + 1, b + 1)
    if height <= 0 or width <= 0:
        return 0
    cdef float area_a = abs((a[2] - a[0]) * (a[3] - a[1]))
    cdef float area_b = abs((b[2] - b[0]) * (b[3] - b[1]))
    return height * width / (area_a + area_b - height * width)


def select(
    cnp.ndarray[float, ndim=2, mode="c"] table not None,
    cnp.ndarray[float] scores not None,
    int64_t limit,
    float overlap_threshold,
    float score_threshold,
    float sigma=0,
    bint precomputed=False,
):
    """The indices and scores of the boxes that survive, best first.

    The table holds a box in each row or, if `precomputed`, the overlap of each pair. With a
    positive `sigma`, an overlap lowers a box's score instead of removing the box.
    """
    cdef int64_t count = len(scores), columns = count if precomputed else 4
    if table.shape[0] != count or table.shape[1] != columns:
        raise ValueError(f"{count} scores do not suit boxes or overlaps of shape {np.shape(table)}")
    cdef cnp.ndarray[int32_t] chosen = np.empty(min(limit, count), np.int32)
    cdef cnp.ndarray[float] chosen_scores = np.empty(len(chosen), np.float32)
    # How many of the chosen boxes each box has been compared with.
    cdef cnp.ndarray[int32_t] compared = np.zeros(count, np.int32)
    cdef cnp.ndarray storage = np.empty((count, sizeof(Entry)), np.uint8)
    cdef Heap candidates = Heap(<Entry*>storage.data, 0)
    cdef Entry best
    cdef int64_t taken = 0, box, earlier
    cdef float score, overlap, decay = -0.5 / sigma

    with nogil:
        for box in range(count):
            if scores[box] > score_threshold:
                push(&candidates, scores[box], box)
        while taken < limit and candidates.size:
            best = pop(&candidates)
            box, score = best.index, best.score
            for earlier in range(taken - 1, compared[box] - 1, -1):
                if precomputed:
                    overlap = table[box, chosen[earlier]]
                else:
                    overlap = intersection_over_union(&table[box, 0], &table[chosen[earlier], 0])
                if sigma > 0:
                    score *= expf(decay * overlap * overlap)
                elif overlap > overlap_threshold:
                    score = score_threshold
                if score <= score_threshold:
                    break
            compared[box] = taken
            if score == best.score:
                chosen[taken], chosen_scores[taken] = box, score
                taken += 1
            elif score > score_threshold:
                push(&candidates, score, box)
    return chosen[:taken], chosen_scores[:taken]
