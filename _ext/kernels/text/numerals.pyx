"""Kernels that read and write numbers, and read CSV. They decline all but the plain forms."""

from libc.math cimport copysign, fabs, fma, rint, signbit
from libc.stdint cimport int64_t
from libc.stdlib cimport strtod
from libc.string cimport memchr, memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport is_index_scalar, set_integer, splice_shape
from tensorlet._ext.kernels.text.text cimport same_text, slice_of, text_of
from tensorlet._ext.memory cimport allocate, text_space
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, STRING, Call, Tensor, Text, floats, integer_at,
    is_index, item_size,
)
from tensorlet._ext.threads cimport charge

cdef enum:
    EXACT_DIGITS = 15  # a double holds such integers, so one division rounds them correctly
    LONGEST_FLOAT = 31
    LONGEST_FIXED = 20  # a sign, a point and 18 digits

cpdef enum:
    MOST_DECIMALS = 12  # a double holds a float32 times ten to this power exactly


cdef bint read_decimal(Text text, bint allows_point, double* value) noexcept nogil:
    """Reads a short number of the form -12.5, and refuses all others."""
    cdef bint is_negative = text.size > 0 and text.data[0] == c"-"
    cdef int64_t at, digits = 0, mantissa = 0, divisor = 0
    for at in range(is_negative, text.size):
        if c"0" <= text.data[at] <= c"9" and digits < EXACT_DIGITS:
            mantissa = mantissa * 10 + (text.data[at] - c"0")
            divisor *= 10
            digits += 1
        elif text.data[at] == c"." and allows_point and divisor == 0:
            divisor = 1
        else:
            return False
    value[0] = (-1.0 if is_negative else 1.0) * mantissa / max(divisor, 1)
    return digits > 0


cdef bint read_scientific(Text text, double* value) noexcept nogil:
    """For more digits, or an exponent. In a locale with a decimal comma, it refuses a point."""
    cdef char copy[LONGEST_FLOAT + 1]
    cdef char* end
    cdef int64_t at
    if not 0 < text.size <= LONGEST_FLOAT:
        return False
    for at in range(text.size):
        copy[at] = text.data[at]
        if copy[at] not in b"0123456789+-.eE":
            return False
    copy[text.size] = 0
    value[0] = strtod(copy, &end)
    return end == copy + text.size


cdef inline bint can_parse(int dtype) noexcept nogil:
    return dtype in (FLOAT32, FLOAT64, INT32, INT64)


cdef bint parse_into(Tensor* numbers, int64_t index, Text text) noexcept nogil:
    cdef double value
    if is_index(numbers):
        if not read_decimal(text, False, &value):
            return False
        set_integer(numbers, index, <int64_t>value)
        return integer_at(numbers, index) == value
    if not (read_decimal(text, True, &value) or read_scientific(text, &value)):
        return False
    if numbers.dtype == FLOAT32:
        (<float*>numbers.data)[index] = <float>value
    else:
        (<double*>numbers.data)[index] = value
    return True


cdef class ParseNumbers(Kernel):
    cdef int dtype

    def __init__(self, int dtype):
        self.dtype = dtype

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t index
        if not can_parse(self.dtype):
            return DECLINED
        allocate(call, outputs, self.dtype, inputs[0].rank, inputs[0].shape)
        charge(call, 10 * outputs.size)
        for index in range(outputs.size):
            if not parse_into(outputs, index, (<Text*>inputs[0].data)[index]):
                return DECLINED
        return DONE


cdef class FormatFixed(Kernel):
    """Writes floats as printf's %f does."""

    cdef int decimals
    cdef double scale

    def __init__(self, decimals):
        if not 0 < decimals <= MOST_DECIMALS:
            raise ValueError(f"cannot write {decimals} decimals")
        self.decimals, self.scale = decimals, 10 ** decimals

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef bint is_wide = inputs[0].dtype == FLOAT64
        if not (is_wide or inputs[0].dtype == FLOAT32):
            return DECLINED
        allocate(call, outputs, STRING, inputs[0].rank, inputs[0].shape)
        charge(call, 15 * outputs.size)
        cdef char* stop = text_space(call, outputs.size * LONGEST_FIXED)
        cdef int64_t index
        cdef double x, most = 2.0 ** 52 if is_wide else 1e18
        for index in range(outputs.size):
            x = (<const double*>inputs[0].data)[index] if is_wide else floats(inputs[0])[index]
            if not fabs(x * self.scale) < most:
                return DECLINED
            stop += LONGEST_FIXED
            (<Text*>outputs.data)[index] = write_fixed(nearest(x, self.scale), self.decimals, stop)
        return DONE


cdef inline double nearest(double x, double scale) noexcept nogil:
    """The integer nearest to the exact product, which matters where the rounded one is a tie."""
    cdef double product = x * scale, whole = rint(product)
    cdef double error = fma(x, scale, -product) if fabs(product - whole) == 0.5 else 0
    return copysign(product + copysign(0.5, error), x) if error else whole


cdef inline Text write_fixed(double scaled, int decimals, char* stop) noexcept nogil:
    cdef int64_t digits = <int64_t>fabs(scaled)
    cdef int size = 0
    while digits or size <= decimals + 1:
        size += 1
        if size == decimals + 1:
            stop[-size] = c"."
        else:
            stop[-size], digits = c"0" + digits % 10, digits // 10
    if signbit(scaled):
        size += 1
        stop[-size] = c"-"
    return Text(stop - size, size)


cdef class DecodeRaw(Kernel):
    """Reads bytes as they lie in memory. Padded strings come with their length."""

    cdef int dtype
    cdef bint is_padded

    def __init__(self, int dtype, bint is_padded):
        self.dtype, self.is_padded = dtype, is_padded

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Text* texts = <const Text*>inputs[0].data
        cdef int64_t shape[MAX_RANK]
        if not inputs[0].size or self.is_padded and not is_index_scalar(inputs[1]):
            return DECLINED
        cdef int64_t length = integer_at(inputs[1], 0) if self.is_padded else texts[0].size
        cdef int64_t index, size, count = length // item_size(self.dtype)
        cdef int rank = splice_shape(shape, inputs[0], inputs[0].rank, inputs[0].rank, 1, &count)
        if rank < 0 or length <= 0 or length % item_size(self.dtype):
            return DECLINED
        allocate(call, outputs, self.dtype, rank, shape)
        charge(call, inputs[0].size * (5 + 0.05 * length))
        for index in range(inputs[0].size):
            if texts[index].size != length and not self.is_padded:
                return DECLINED
            size = min(texts[index].size, length)
            if size:
                memcpy(outputs.data + index * length, texts[index].data, size)
            memset(outputs.data + index * length + size, 0, length - size)
        return DONE


cdef class DecodeCsv(Kernel):
    """Takes the records, and a default for each column."""

    cdef int64_t columns
    cdef char delimiter
    cdef bint has_quotes
    cdef bytes missing_owner
    cdef Text missing

    def __init__(self, int64_t columns, bytes delimiter, bint has_quotes, bytes missing):
        self.columns, self.delimiter, self.has_quotes = columns, <char>ord(delimiter), has_quotes
        self.missing_owner, self.missing = missing, text_of(missing)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* records = inputs[0]
        cdef Tensor** defaults = inputs + 1
        cdef int64_t row, column, at, size
        cdef Text record, field
        for column in range(self.columns):
            if defaults[column].rank > 1 or defaults[column].size > 1:
                return DECLINED
            if not (can_parse(defaults[column].dtype) or defaults[column].dtype == STRING):
                return DECLINED
            allocate(call, &outputs[column], defaults[column].dtype, records.rank, records.shape)
        charge(call, 20.0 * records.size * self.columns)
        for row in range(records.size):
            record, at = (<const Text*>records.data)[row], 0
            for column in range(self.columns):
                at = self.read_field(record, at, &field) if at <= record.size else -1
                if at < 0:
                    return DECLINED
                if not field.size or same_text(field, self.missing):
                    if not defaults[column].size:
                        return DECLINED
                    size = item_size(outputs[column].dtype)
                    memcpy(outputs[column].data + row * size, defaults[column].data, size)
                elif outputs[column].dtype == STRING:
                    (<Text*>outputs[column].data)[row] = field
                elif not parse_into(&outputs[column], row, field):
                    return DECLINED
            if at <= record.size or not record.size:
                return DECLINED
        return DONE

    cdef int64_t read_field(self, Text record, int64_t start, Text* field) noexcept nogil:
        """Returns where the next field starts, or -1 for an escape or a stray character."""
        cdef int64_t stop = start
        cdef const char* closing
        if self.has_quotes and start < record.size and record.data[start] == c'"':
            closing = <const char*>memchr(record.data + start + 1, c'"', record.size - start - 1)
            if closing == NULL:
                return -1
            stop = closing + 1 - record.data
            field[0] = slice_of(record, start + 1, stop - 1)
            return stop + 1 if stop == record.size or record.data[stop] == self.delimiter else -1
        while stop < record.size and record.data[stop] != self.delimiter:
            if record.data[stop] in b"\r\n" or (self.has_quotes and record.data[stop] == c'"'):
                return -1
            stop += 1
        field[0] = slice_of(record, start, stop)
        return stop + 1
