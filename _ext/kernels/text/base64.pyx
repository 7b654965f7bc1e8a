"""Base64 with the alphabet that is safe in URLs."""

from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t

from tensorlet._ext.kernel cimport DONE, Kernel, invalid
from tensorlet._ext.kernels.text.text cimport total_size
from tensorlet._ext.memory cimport allocate, text_space
from tensorlet._ext.tensor cimport STRING, Call, Tensor, Text
from tensorlet._ext.threads cimport charge

cdef const char* DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
cdef int8_t[256] VALUES = [DIGITS[:64].find(byte) for byte in range(256)]


cdef char* encode(Text text, char* cursor, bint pad) noexcept nogil:
    cdef int64_t at
    cdef uint32_t bits = 0
    cdef int count = 0
    for at in range(text.size):
        bits, count = bits << 8 | <uint8_t>text.data[at], count + 8
        while count >= 6:
            count -= 6
            cursor[0] = DIGITS[bits >> count & 63]
            cursor += 1
    if count:
        cursor[0], cursor[1], cursor[2] = DIGITS[bits << (6 - count) & 63], c"=", c"="
        cursor += 4 - count // 2 if pad else 1
    return cursor


cdef char* decode(Text text, char* cursor) noexcept nogil:
    """NULL if the text is not valid. Its padding is either whole or absent."""
    cdef int64_t at, size = text.size
    cdef uint32_t bits = 0
    cdef int count = 0
    if size and size % 4 == 0 and text.data[size - 1] == c"=":
        size -= 1 + (text.data[size - 2] == c"=")
    for at in range(size):
        if VALUES[<uint8_t>text.data[at]] < 0:
            return NULL
        bits, count = bits << 6 | VALUES[<uint8_t>text.data[at]], count + 6
        if count >= 8:
            count -= 8
            cursor[0] = <char>(bits >> count)
            cursor += 1
    return NULL if size % 4 == 1 else cursor


cdef class Base64(Kernel):
    cdef bint decodes, pad

    def __init__(self, *, bint decodes, bint pad=False):
        self.decodes, self.pad = decodes, pad

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Text* texts = <const Text*>inputs[0].data
        cdef int64_t index, size = total_size(texts, inputs[0].size)
        allocate(call, outputs, STRING, inputs[0].rank, inputs[0].shape)
        cdef int64_t room = size if self.decodes else (size // 3 + outputs.size) * 4
        cdef char* end = text_space(call, room)
        cdef char* start
        charge(call, 2 * size)
        for index in range(outputs.size):
            start = end
            if self.decodes:
                end = decode(texts[index], start)
            else:
                end = encode(texts[index], start, self.pad)
            if end == NULL:
                return invalid("text %lld is not valid web-safe base64", index)
            (<Text*>outputs.data)[index] = Text(start, end - start)
        return DONE
