"""The tokens of JSON text that ends in a zero byte. What fails to match may move the cursor."""

from libc.math cimport fma
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport strlen, strncmp

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow_error) except? -1

ctypedef const unsigned char* Cursor

cdef enum:
    MAX_DIGITS = 19  # so many always fit 64 bits
    MAX_PLACES = 22  # the last power of ten that a double holds exactly

cdef struct String:
    const char* data  # after the opening quote
    Py_ssize_t size
    bint is_plain  # ASCII without escapes, and so its own value

cdef struct Number:
    bint is_whole
    int64_t whole
    double real


cdef inline unsigned char peek(Cursor* at) noexcept:
    while at[0][0] in b" \n\r\t":
        at[0] += 1
    return at[0][0]


cdef inline bint take(Cursor* at, unsigned char mark) noexcept:
    if peek(at) != mark:
        return False
    at[0] += 1
    return True


cdef inline bint take_word(Cursor* at, const char* word) noexcept:
    peek(at)
    if strncmp(<const char*>at[0], word, strlen(word)):
        return False
    at[0] += strlen(word)
    return True


cdef inline bint take_string(Cursor* at, String* string) noexcept:
    if not take(at, b'"'):
        return False
    cdef Cursor end = at[0]
    string.is_plain = True
    while end[0] != b'"':
        if end[0] == b"\\":
            end += 1
            string.is_plain = False
        if end[0] < b" ":
            return False
        if end[0] > 127:
            string.is_plain = False
        end += 1
    string.data, string.size = <const char*>at[0], end - at[0]
    at[0] = end + 1
    return True


cdef inline bint take_number(Cursor* at, Number* number) except -1:
    cdef bint is_negative = peek(at) == b"-"
    cdef Cursor start = at[0], end = start + is_negative, fraction
    cdef uint64_t digits = 0
    cdef Py_ssize_t places = 0, count = 0
    if end[0] == b"0":
        end += 1
    else:
        count = take_digits(&end, &digits)
        if not count:
            return False
    if end[0] == b".":
        end += 1
        fraction = end
        while not count and end[0] == b"0":
            end += 1
        count += take_digits(&end, &digits)
        places = end - fraction
        if not places:
            return False
    at[0] = end
    number.is_whole = not places and end[0] not in b"eE"
    if number.is_whole:
        if count > MAX_DIGITS or digits > <uint64_t>INT64_MAX:
            return False
        number.whole = -<int64_t>digits if is_negative else <int64_t>digits
    elif end[0] not in b"eE" and count <= MAX_DIGITS and divide(digits, places, &number.real):
        number.real = -number.real if is_negative else number.real
    else:
        number.real = PyOS_string_to_double(<const char*>start, <char**>at, NULL)
    return True


cdef inline Py_ssize_t take_digits(Cursor* at, uint64_t* digits) noexcept:
    """Appends them to `digits`, which may wrap, and gives their count."""
    cdef Cursor start = at[0]
    while b"0" <= at[0][0] <= b"9":
        digits[0] = 10 * digits[0] + (at[0][0] - c"0")
        at[0] += 1
    return at[0] - start


cdef inline bint divide(uint64_t digits, Py_ssize_t places, double* real) noexcept:
    """The double nearest to `digits / 10**places`, unless that is too close to call."""
    if places > MAX_PLACES:
        return False
    cdef double power = 1
    for _ in range(places):
        power *= 10
    cdef double rounded = <double>digits, quotient = rounded / power
    cdef int64_t lost = <int64_t>(digits - <uint64_t>rounded)
    real[0] = quotient
    if not lost:  # Both operands are exact, so the division was the only rounding.
        return True
    cdef double correction = (fma(-quotient, power, rounded) + lost) / power
    real[0] = quotient + correction * (1 - 1e-15)
    return real[0] == quotient + correction * (1 + 1e-15)
