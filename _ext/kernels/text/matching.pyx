"""Matches regular expressions by backtracking, in time linear in the text.

Every edge of an automaton reads a character or accepts, so the way back is one edge for each
position. Where ways can meet, a bit remembers that a state has been tried at a position.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from tensorlet._ext.bits cimport lowest_bit
from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.text.characters cimport MALFORMED, next_character, property_of
from tensorlet._ext.kernels.text.text cimport append, is_continuation, slice_of, text_of
from tensorlet._ext.memory cimport allocate, scratch, text_space
from tensorlet._ext.tensor cimport BOOL, STRING, Call, Tensor, Text
from tensorlet._ext.threads cimport charge

cdef extern from "Python.h" nogil:
    PyObject* PyTuple_GET_ITEM(PyObject* items, Py_ssize_t index)

cpdef enum Place:
    TEXT_START = 1
    TEXT_END = 2
    LINE_START = 4
    LINE_END = 8
    WORD_EDGE = 16
    NO_WORD_EDGE = 32

cpdef enum:
    ACCEPT = -1
    EXHAUSTED = -2  # ends each list of edges
    GROUPS = 10  # that a rewrite can name, with the whole match
    CLASSES_IN_TABLE = 30

cdef enum:
    MOST_WORKSPACE = 1 << 26  # bytes; RE2 takes longer texts in constant memory
    NO_MATCH = -1
    UNDECIDED = -2  # RE2 takes some malformed characters for members of some classes

cdef struct Edge:
    int32_t target  # a row of `firsts`
    int32_t character_class
    int32_t needs  # Places
    int32_t saves  # a bit for each end of a group
    int32_t join  # the target's bit in `tried`, or -1

cdef struct Search:
    Call* call
    const uint8_t* symbols  # of the bytes. The end of the text is symbol 0
    const int32_t* firsts  # for each state and symbol, where its edges start; 0 if it has none
    const Edge* edges
    PyObject* tables  # CharacterTables, of the classes that hold a character beyond ASCII
    int64_t pitch  # of `tried`
    Text text
    int32_t* path  # the edge taken at each position
    uint8_t* tried

cdef struct Output:
    char* data
    int64_t size, capacity


cdef inline bint is_word(uint8_t byte) noexcept nogil:
    return (<uint8_t>((byte | 32) - c"a") < 26) | (<uint8_t>(byte - c"0") < 10) | (byte == c"_")


cdef inline int places_at(Text text, int64_t at) noexcept nogil:
    cdef uint8_t before = text.data[at - 1] if at else c"\n"
    cdef uint8_t after = text.data[at] if at < text.size else c"\n"
    return (
        (at == 0) * TEXT_START | (at == text.size) * TEXT_END
        | (before == c"\n") * LINE_START | (after == c"\n") * LINE_END
        | (WORD_EDGE if is_word(before) != is_word(after) else NO_WORD_EDGE)
    )


cdef inline int32_t first_edge(const Search* search, int32_t state, int64_t at) noexcept nogil:
    if at == search.text.size:
        return search.firsts[state]
    return search.firsts[state + search.symbols[<uint8_t>search.text.data[at]]]


cdef int64_t wide_character_end(const Search* search, int64_t at, int32_t number) except -3 nogil:
    """Of one beyond ASCII, if it is in the class."""
    cdef int64_t after = at
    cdef int32_t code = next_character(search.text, &after)
    if code == MALFORMED:
        if is_continuation(search.text.data[at]) or at + 1 == search.text.size:
            return NO_MATCH
        return UNDECIDED if is_continuation(search.text.data[at + 1]) else NO_MATCH
    cdef PyObject* table = PyTuple_GET_ITEM(search.tables, number // CLASSES_IN_TABLE)
    if property_of(table, search.call, code) >> number % CLASSES_IN_TABLE & 1:
        return after
    return NO_MATCH


cdef inline bint is_first_visit(const Search* search, int32_t join, int64_t at) noexcept nogil:
    cdef uint8_t* bits = search.tried + at * search.pitch + (join >> 3)
    cdef uint8_t before = bits[0]
    bits[0] |= 1 << (join & 7)
    return bits[0] != before


cdef int64_t match_end(const Search* shared, int64_t start) except -3 nogil:
    """Of the preferred match that starts here."""
    cdef Search search = shared[0]  # which the stores below cannot alias
    cdef int64_t after, at = start
    cdef int32_t index = first_edge(&search, 0, at)
    cdef const Edge* edge
    while True:
        edge = search.edges + index
        if edge.target == EXHAUSTED:
            if at == start:
                return NO_MATCH
            at -= 1
            while is_continuation(search.text.data[at]):
                at -= 1
            index = search.path[at]
        elif not (edge.needs and edge.needs & ~places_at(search.text, at)):
            search.path[at], after = index, at + 1
            if edge.target == ACCEPT:
                return at
            if <uint8_t>search.text.data[at] >= 0x80:
                after = wide_character_end(shared, at, edge.character_class)
                if after == UNDECIDED:
                    return UNDECIDED
            if after != NO_MATCH and (edge.join < 0 or is_first_visit(&search, edge.join, after)):
                at, index = after, first_edge(&search, edge.target, after)
                continue
        index += 1


cdef inline void begin(Search* search, Text text) noexcept nogil:
    """What fails in one search of a text fails in the later ones too, so they share `tried`."""
    search.text = text
    if search.pitch:
        memset(search.tried, 0, (text.size + 1) * search.pitch)
    charge(search.call, 10 + 3 * text.size)


cdef void find_groups(
    const Search* search, int64_t start, int64_t stop, int64_t* ends
) noexcept nogil:
    cdef int64_t at
    cdef int32_t saves
    memset(ends, 0, 2 * GROUPS * sizeof(int64_t))
    ends[0], ends[1] = start, stop
    for at in range(start, stop + 1):
        if at == stop or not is_continuation(search.text.data[at]):
            saves = search.edges[search.path[at]].saves
            while saves:
                ends[lowest_bit(saves)] = at
                saves &= saves - 1


cdef inline int write(Call* call, Output* output, Text text) except -1 nogil:
    if output.size + text.size > output.capacity:
        output.capacity = 2 * (output.size + text.size)
        output.data = <char*>memcpy(scratch(call, output.capacity, 1), output.data, output.size)
    output.size = append(output.data + output.size, text) - output.data
    return 0


@cython.final
cdef class Automaton:
    """Trusts its tables, which `ops.text.automata` makes."""

    cdef bytes symbols, firsts, edges
    cdef tuple tables
    cdef Search search

    def __init__(self, bytes symbols, bytes firsts, bytes edges, tuple tables, int64_t joins):
        self.symbols, self.firsts, self.edges, self.tables = symbols, firsts, edges, tables
        self.search.symbols = symbols
        self.search.firsts = <const int32_t*><const char*>firsts
        self.search.edges = <const Edge*><const char*>edges
        self.search.tables = <PyObject*>tables
        self.search.pitch = (joins + 7) // 8

    cdef int prepare(self, Call* call, const Tensor* strings, Search* search) except -1 nogil:
        """False if a text is too long."""
        cdef int64_t index, positions = 1
        for index in range(strings.size):
            positions = max(positions, (<const Text*>strings.data)[index].size + 1)
        if positions * (self.search.pitch + <int64_t>sizeof(int32_t)) > MOST_WORKSPACE:
            return False
        search[0] = self.search
        search.call = call
        search.path = <int32_t*>scratch(call, positions, sizeof(int32_t))
        search.tried = <uint8_t*>scratch(call, positions * search.pitch, 1)
        return True


cdef class Matches(Kernel):
    """Says of each text whether a match starts where it does."""

    cdef Automaton automaton

    def __init__(self, Automaton automaton not None):
        self.automaton = automaton

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Search search
        cdef int64_t index, stop
        if not self.automaton.prepare(call, inputs[0], &search):
            return DECLINED
        allocate(call, outputs, BOOL, inputs[0].rank, inputs[0].shape)
        for index in range(outputs.size):
            begin(&search, (<const Text*>inputs[0].data)[index])
            stop = match_end(&search, 0)
            if stop == UNDECIDED:
                return DECLINED
            outputs.data[index] = stop != NO_MATCH
        return DONE


cdef class Replace(Kernel):
    cdef Automaton automaton
    cdef bytes template_bytes
    cdef Text template
    cdef bint is_global, is_literal

    def __init__(self, Automaton automaton not None, bytes rewrite not None, bint is_global):
        """In `rewrite`, every backslash is followed by a digit or by another."""
        self.automaton, self.is_global, self.is_literal = automaton, is_global, b"\\" not in rewrite
        self.template_bytes = rewrite
        self.template = text_of(rewrite)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Search search
        cdef Output output = Output(<char*>scratch(call, 256, 1), 0, 256)
        cdef int64_t index
        if not self.automaton.prepare(call, inputs[0], &search):
            return DECLINED
        allocate(call, outputs, STRING, inputs[0].rank, inputs[0].shape)
        for index in range(outputs.size):
            begin(&search, (<const Text*>inputs[0].data)[index])
            if self.replace(&search, &output, <Text*>outputs.data + index) == DECLINED:
                return DECLINED
        return DONE

    cdef int replace(self, const Search* search, Output* output, Text* result) except -1 nogil:
        cdef Text text = search.text
        cdef int64_t stop, at = 0, copied = -1  # until there is a match
        output.size = 0
        while at <= text.size:
            stop = match_end(search, at) if first_edge(search, 0, at) else NO_MATCH
            if stop == UNDECIDED:
                return DECLINED
            if stop == NO_MATCH or stop == copied == text.size:
                at += 1
            elif stop == copied:  # An empty match may not follow another match: skip a character.
                if next_character(text, &at) == MALFORMED:
                    return DECLINED
            else:
                write(search.call, output, slice_of(text, max(copied, 0), at))
                self.rewrite(search, at, stop, output)
                at = copied = stop
                if not self.is_global:
                    break
        result[0] = text
        if copied >= 0:
            write(search.call, output, slice_of(text, copied, text.size))
            result.size = output.size
            result.data = <char*>memcpy(
                text_space(search.call, output.size), output.data, output.size
            )
        return DONE

    cdef int rewrite(
        self, const Search* search, int64_t start, int64_t stop, Output* output
    ) except -1 nogil:
        if self.is_literal:
            return write(search.call, output, self.template)
        cdef int64_t ends[2 * GROUPS]
        cdef int64_t* group
        cdef int64_t at = 0
        cdef bint is_escaped
        find_groups(search, start, stop, ends)
        while at < self.template.size:
            is_escaped = self.template.data[at] == c"\\"
            at += is_escaped
            if is_escaped and self.template.data[at] != c"\\":
                group = ends + 2 * (self.template.data[at] - c"0")
                write(search.call, output, slice_of(search.text, group[0], group[1]))
            else:
                write(search.call, output, slice_of(self.template, at, at + 1))
            at += 1
        return 0
