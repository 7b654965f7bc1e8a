"""Dynamic programs that align two sequences: edit distance, and the paths of CTC."""

cimport numpy as cnp
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t

import numpy as np

cnp.import_array()


cdef int64_t edit_distance(
    const int64_t* a, int64_t a_size, const int64_t* b, int64_t b_size, int64_t* costs
) noexcept nogil:
    """`costs` holds one row of Levenshtein's table, less its first column."""
    cdef int64_t row, column, diagonal, left
    while a_size and b_size and a[0] == b[0]:
        a, a_size, b, b_size = a + 1, a_size - 1, b + 1, b_size - 1
    for column in range(b_size):
        costs[column] = column + 1
    left = b_size
    for row in range(a_size):
        diagonal, left = row, row + 1
        for column in range(b_size):
            left = min(min(diagonal + (a[row] != b[column]), costs[column] + 1), left + 1)
            diagonal, costs[column] = costs[column], left
    return left


def edit_distances(
    cnp.ndarray[int64_t, mode="c"] items not None,
    cnp.ndarray[int64_t, ndim=2, mode="c"] spans not None,
):
    """Each row of `spans` is the start and stop of one sequence among the items, then another's."""
    starts, stops = spans[:, ::2], spans[:, 1::2]
    if spans.shape[1] != 4 or ((starts < 0) | (starts > stops) | (stops > len(items))).any():
        raise ValueError("the spans do not fit the items")
    cdef cnp.ndarray[int64_t] distances = np.empty(len(spans), np.int64)
    cdef cnp.ndarray[int64_t] costs = np.empty(len(items) + 1, np.int64)
    cdef const int64_t* first = <const int64_t*>cnp.PyArray_DATA(items)
    cdef const int64_t* ends
    cdef int64_t pair
    with nogil:
        for pair in range(spans.shape[0]):
            ends = &spans[pair, 0]
            distances[pair] = edit_distance(
                first + ends[0], ends[1] - ends[0], first + ends[2], ends[3] - ends[2], &costs[0]
            )
    return distances


cdef inline double log_sum(double a, double b, double c) noexcept nogil:
    if b > a:
        a, b = b, a
    if c > a:
        a, c = c, a
    return a + b + c if a == -INFINITY else a + log(1 + exp(b - a) + exp(c - a))


def arrivals(
    cnp.ndarray[double, ndim=2] scores not None,
    cnp.ndarray[int64_t] states not None,
    int64_t blank,
    bint merge_repeated,
):
    """For each frame and state, the log probability that the earlier frames lead to it."""
    if scores.shape[1] != states.shape[0]:
        raise ValueError("the scores do not fit the states")
    cdef cnp.ndarray[double, ndim=2] result = np.full(np.shape(scores), -INFINITY)
    cdef double here, last, before_last  # of the paths that leave three states in a row
    cdef int64_t frame, state
    cdef bint stays, skips
    result[:1, :2] = 0
    with nogil:
        for frame in range(1, scores.shape[0]):
            last = before_last = -INFINITY
            for state in range(states.shape[0]):
                here = result[frame - 1, state] + scores[frame - 1, state]
                stays = merge_repeated or states[state] == blank
                skips = state >= 2 and states[state] != blank
                skips = skips and not (merge_repeated and states[state] == states[state - 2])
                result[frame, state] = log_sum(
                    last, here if stays else -INFINITY, before_last if skips else -INFINITY
                )
                last, before_last = here, last
    return result
