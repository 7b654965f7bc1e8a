"""The elementwise loops that NumPy has no ufunc for: selection and string equality."""

from libc.stdint cimport int8_t, int16_t, int64_t, uint8_t
from libc.string cimport memcmp

from tensorlet._ext.kernels.numeric.elementwise cimport make_loop
from tensorlet._ext.script cimport LoopFunction, Sizes
from tensorlet._ext.tensor cimport Text, item_size
from tensorlet._ext.vector import maps

ctypedef fused Word:
    int8_t
    int16_t
    int64_t

ctypedef fused Item:
    int8_t
    int16_t
    int64_t
    Text


cdef void select_by_index(Item** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    """Indexes by the condition, since a branch on it would be mispredicted."""
    cdef const uint8_t* condition = <const uint8_t*>operands[0]
    cdef const Item* choices[2]
    cdef Py_ssize_t strides[2]
    cdef Py_ssize_t index, choice, stride = steps[0]
    cdef Item* target = operands[3]
    choices[0], strides[0] = operands[2], steps[2] != 0
    choices[1], strides[1] = operands[1], steps[1] != 0
    for index in range(count[0]):
        choice = condition[index * stride] != 0
        target[index] = choices[choice][index * strides[choice]]


cdef inline void select_by_mask(
    Word** operands, Py_ssize_t count, bint yes_varies, bint no_varies
) noexcept nogil:
    cdef const uint8_t* condition = <const uint8_t*>operands[0]
    cdef const Word* yes = operands[1]
    cdef const Word* no = operands[2]
    cdef Word* target = operands[3]
    cdef Word only_yes = yes[0], only_no = no[0], mask
    cdef Py_ssize_t index
    for index in range(count):
        mask = -<Word>(condition[index] != 0)
        target[index] = (
            mask & (yes[index] if yes_varies else only_yes)
            | ~mask & (no[index] if no_varies else only_no)
        )


cdef void select(Word** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    if not steps[0]:
        select_by_index[Word](operands, count, steps, NULL)
    elif steps[1] and steps[2]:
        select_by_mask(operands, count[0], True, True)
    elif steps[1]:
        select_by_mask(operands, count[0], True, False)
    elif steps[2]:
        select_by_mask(operands, count[0], False, True)
    else:
        select_by_mask(operands, count[0], False, False)


def select_loop(int dtype):
    return {
        1: make_loop(<LoopFunction>select[int8_t], 0.05),
        2: make_loop(<LoopFunction>select[int16_t], 0.05),
        4: maps.SELECT,  # it only moves bits
        8: make_loop(<LoopFunction>select[int64_t], 0.2),
        16: make_loop(<LoopFunction>select_by_index[Text], 1),
    }[item_size(dtype)]


cdef void compare_text(char** operands, Sizes count, Sizes steps, void* negated) noexcept nogil:
    cdef const Text* a
    cdef const Text* b
    cdef bint same
    cdef Py_ssize_t index
    for index in range(count[0]):
        a, b = <Text*>(operands[0] + index * steps[0]), <Text*>(operands[1] + index * steps[1])
        same = a.size == b.size and (a.size == 0 or memcmp(a.data, b.data, a.size) == 0)
        operands[2][index] = same != (negated != NULL)


def text_equality_loop(bint negated):
    loop = make_loop(compare_text, 2)
    loop.data = <void*><size_t>negated
    return loop
