# Groups entries by an untrusted id, for the kernels that work on rows of sparse or ragged data.

from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.memory cimport scratch
from tensorlet._ext.tensor cimport Call, Tensor, integer_at
from tensorlet._ext.threads cimport charge

cdef struct Groups:
    # Group g holds the entries `entries[starts[g]:starts[g + 1]]`, in their original order.
    int64_t count
    int64_t* starts
    int64_t* entries
    bint is_sorted  # the ids never fall
    bint is_complete  # no entry was left out for a negative id


cdef inline int64_t* read_column(
    Call* call, const Tensor* matrix, int64_t length, int64_t columns, int64_t column
) except NULL nogil:
    """A copy of one column of an index tensor, as int64."""
    cdef int64_t* items = <int64_t*>scratch(call, length, sizeof(int64_t))
    cdef int64_t index
    charge(call, length)
    for index in range(length):
        items[index] = integer_at(matrix, index * columns + column)
    return items


cdef inline bint all_below(const int64_t* items, int64_t length, int64_t limit) noexcept nogil:
    """Whether every item is in [0, limit)."""
    cdef int64_t index
    cdef bint inside = True
    for index in range(length):
        inside &= (items[index] >= 0) & (items[index] < limit)
    return inside


cdef inline int group_by(
    Call* call, Groups* groups, const int64_t* ids, int64_t length, int64_t count
) except -1 nogil:
    """A counting sort. Returns False if the count is negative, or if an id is not below it."""
    cdef int64_t index, previous = 0
    cdef bint is_sorted = True, is_complete = True
    if not 0 <= count < (1LL << 62):
        return False
    # Group g is counted in slot g + 2, so that placing its entries leaves its end in slot g + 1.
    cdef int64_t* starts = <int64_t*>scratch(call, count + 2, sizeof(int64_t))
    cdef int64_t* entries = <int64_t*>scratch(call, length, sizeof(int64_t))
    charge(call, 3.0 * length + count)
    memset(starts, 0, (count + 2) * sizeof(int64_t))
    for index in range(length):
        if ids[index] >= count:
            return False
        if ids[index] < 0:
            is_complete = False
        else:
            starts[ids[index] + 2] += 1
        is_sorted &= ids[index] >= previous
        previous = ids[index]
    for index in range(count):
        starts[index + 2] += starts[index + 1]
    for index in range(length):
        if ids[index] >= 0:
            entries[starts[ids[index] + 1]] = index
            starts[ids[index] + 1] += 1
    groups.count, groups.starts, groups.entries = count, starts, entries
    groups.is_sorted, groups.is_complete = is_sorted, is_complete
    return True


cdef inline bint are_splits(const int64_t* splits, int64_t length, int64_t total) noexcept nogil:
    """Whether the items rise from 0 to `total`."""
    cdef int64_t index
    for index in range(1, length):
        if splits[index] < splits[index - 1]:
            return False
    return length > 0 and splits[0] == 0 and splits[length - 1] == total
