# A binary heap of scored indices, in memory that the caller provides.

from libc.stdint cimport int64_t

cdef struct Entry:
    double score
    int64_t index

cdef struct Heap:
    Entry* entries  # the first has the highest score, and the lowest index among equals
    int64_t size


cdef inline bint precedes(Entry a, Entry b) noexcept nogil:
    return a.score > b.score or (a.score == b.score and a.index < b.index)


cdef inline void push(Heap* heap, double score, int64_t index) noexcept nogil:
    cdef Entry entry = Entry(score, index)
    cdef int64_t hole = heap.size
    heap.size += 1
    while hole > 0 and precedes(entry, heap.entries[(hole - 1) // 2]):
        heap.entries[hole] = heap.entries[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap.entries[hole] = entry


cdef inline Entry pop(Heap* heap) noexcept nogil:
    cdef Entry first = heap.entries[0], last = heap.entries[heap.size - 1]
    cdef int64_t hole = 0, child = 1
    heap.size -= 1
    while child < heap.size:
        if child + 1 < heap.size and precedes(heap.entries[child + 1], heap.entries[child]):
            child += 1
        if not precedes(heap.entries[child], last):
            break
        heap.entries[hole] = heap.entries[child]
        hole, child = child, 2 * child + 1
    heap.entries[hole] = last
    return first
