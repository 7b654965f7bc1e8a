"""Searches for a choice among classes of characters."""

from cpython.object cimport PyObject

from tensorlet._ext.bits cimport lowest_bit
from tensorlet._ext.kernels.text.characters cimport MALFORMED, next_character, property_of

CLASS_LIMIT, ENGINE_FLAG = MAX_CLASSES, NEEDS_ENGINE


cdef inline int32_t next_classes(
    PyObject* table, Call* call, Text line, int64_t* at
) except -1 nogil:
    cdef int32_t code = next_character(line, at)
    return NEEDS_ENGINE if code == MALFORMED else property_of(table, call, code)


cdef class Choice:
    def __init__(self, CharacterTable classes not None, int32_t repeating):
        self.classes = classes
        self.repeating = repeating

    cdef int32_t find_next(self, Call* call, Text line, Match* match) except -1 nogil:
        cdef PyObject* table = <PyObject*>self.classes
        cdef int64_t further, start = 0, stop = match.stop
        cdef int32_t following, shared = 0
        while not shared & (SEARCHED | NEEDS_ENGINE):
            if stop == line.size:
                return 0
            start = stop
            shared = next_classes(table, call, line, &stop)
        if shared & NEEDS_ENGINE:
            return NEEDS_ENGINE
        cdef int32_t run = self.repeating & 1 << lowest_bit(shared)
        while run and stop < line.size:
            further = stop
            following = next_classes(table, call, line, &further)
            if following & NEEDS_ENGINE:
                return NEEDS_ENGINE
            if not following & run:
                break
            shared &= following & self.repeating
            stop = further
        match.start, match.stop = start, stop
        return shared
