"""Beam search over the label sequences that CTC frames can spell."""

cimport numpy as cnp
from libc.math cimport INFINITY, exp, log1p
from libc.stdint cimport int64_t

from tensorlet._ext.kernels.heap cimport Entry, Heap, pop, push

import numpy as np

cnp.import_array()

cdef enum:
    ABSENT = -1

cdef struct Mass:  # log probabilities of a prefix, by how its alignment ends
    double total
    double on_blank
    double on_label

cdef struct Prefix:  # a node in the trie of all sequences that have been in the beam
    int64_t label
    int64_t parent
    int64_t first_child
    int64_t next_sibling
    Mass before  # the current frame
    Mass now  # IMPOSSIBLE outside the beam

cdef Mass IMPOSSIBLE = Mass(-INFINITY, -INFINITY, -INFINITY)


cdef inline double log_sum(double a, double b) noexcept:
    if a == -INFINITY or b == -INFINITY:
        return max(a, b)
    return max(a, b) + log1p(exp(-abs(a - b)))


cdef inline double extensible(const Prefix* prefix, int64_t label) noexcept:
    """The mass that a label can follow: a repeated label counts only after a blank."""
    return prefix.before.on_blank if label == prefix.label else prefix.before.total


cdef class Beam:
    """The most probable sequences for the frames seen so far. The last class is the blank."""

    cdef int64_t width, classes, prefix_count
    cdef cnp.ndarray trie_storage, heap_storage
    cdef Prefix* prefixes
    cdef Heap members  # scores are negated, to put the weakest first

    def __cinit__(self, int64_t width, int64_t classes):
        if width < 1 or classes < 1:
            raise ValueError(f"beam_width {width} and class count {classes} must be positive")
        self.width, self.classes = width, classes
        self.trie_storage = np.empty((0, sizeof(Prefix)), np.uint8)
        self.heap_storage = np.empty((width, sizeof(Entry)), np.uint8)
        self.members = Heap(<Entry*>self.heap_storage.data, 0)
        self.admit(self.add_prefix(ABSENT, ABSENT), Mass(0, 0, -INFINITY))

    def advance(self, cnp.ndarray[double, mode="c"] frame not None):
        """Takes in the log probabilities of one frame."""
        if len(frame) != self.classes:
            raise ValueError(f"expected {self.classes} classes, got {len(frame)}")
        cdef int64_t blank = self.classes - 1, index, label, child
        cdef Prefix* prefix
        cdef Mass mass
        cdef list branches = self.drain()
        cdef cnp.ndarray[int64_t] children = np.empty(blank, np.int64)

        for index in branches:
            self.prefixes[index].before = self.prefixes[index].now
        for index in branches:
            prefix = &self.prefixes[index]
            mass = prefix.before
            if prefix.parent != ABSENT:
                if self.is_member(prefix.parent):
                    mass.on_label = log_sum(
                        mass.on_label, extensible(&self.prefixes[prefix.parent], prefix.label)
                    )
                mass.on_label += frame[prefix.label]
            mass.on_blank = prefix.before.total + frame[blank]
            mass.total = log_sum(mass.on_blank, mass.on_label)
            self.admit(index, mass)

        for index in branches:
            if not self.would_admit(self.prefixes[index].before.total):
                continue
            for label in range(blank):
                children[label] = ABSENT
            child = self.prefixes[index].first_child
            while child != ABSENT:
                children[self.prefixes[child].label] = child
                child = self.prefixes[child].next_sibling
            for label in range(blank):
                self.extend(index, label, children[label], frame[label])

    def finish(self):
        """Empties the beam into (labels, log probability) pairs, best first."""
        cdef int64_t index
        for index in self.drain():
            score, labels = self.prefixes[index].now.total, []
            while self.prefixes[index].parent != ABSENT:
                labels.append(self.prefixes[index].label)
                index = self.prefixes[index].parent
            yield labels[::-1], score

    cdef int extend(self, int64_t parent, int64_t label, int64_t child, double chance) except -1:
        if child != ABSENT and self.is_member(child):
            return 0
        cdef double total = chance + extensible(&self.prefixes[parent], label)
        if self.would_admit(total):
            if child == ABSENT:
                child = self.add_prefix(parent, label)
            self.admit(child, Mass(total, -INFINITY, total))
        elif child != ABSENT:
            self.prefixes[child].before = IMPOSSIBLE
        return 0

    cdef inline bint is_member(self, int64_t index) noexcept:
        return self.prefixes[index].now.total != -INFINITY

    cdef inline bint would_admit(self, double total) noexcept:
        if self.members.size < self.width:
            return total > -INFINITY
        return total > -self.members.entries[0].score

    cdef void admit(self, int64_t index, Mass mass) noexcept:
        if self.members.size == self.width:
            self.prefixes[pop(&self.members).index].now = IMPOSSIBLE
        self.prefixes[index].now = mass
        push(&self.members, -mass.total, index)

    cdef list drain(self):
        """Removes the members, and returns them best first."""
        return [pop(&self.members).index for _ in range(self.members.size)][::-1]

    cdef int64_t add_prefix(self, int64_t parent, int64_t label) except -1:
        cdef int64_t index = self.prefix_count
        if index == len(self.trie_storage):
            self.trie_storage = np.resize(self.trie_storage, (2 * index + 256, sizeof(Prefix)))
            self.prefixes = <Prefix*>self.trie_storage.data
        self.prefix_count += 1
        cdef Prefix* prefix = &self.prefixes[index]
        prefix.label, prefix.parent = label, parent
        prefix.first_child = prefix.next_sibling = ABSENT
        prefix.before = prefix.now = IMPOSSIBLE
        if parent != ABSENT:
            prefix.next_sibling = self.prefixes[parent].first_child
            self.prefixes[parent].first_child = index
        return index
