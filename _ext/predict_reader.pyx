"""The text of a predict request to arrays, without a Python object for each value.

Whatever is unusual or wrong gives None, and is left to the general reader, which has the messages.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy, memset, strstr

from tensorlet._ext.json_items cimport MAX_RANK, store_real, store_string, store_whole
from tensorlet._ext.json_tokens cimport (
    Cursor, Number, String, peek, take, take_number, take_string, take_word,
)

from json import JSONDecoder

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject* value)

cnp.import_array()

cdef enum:
    UNKNOWN = -1
    KEPT_BYTES = 1 << 14  # A request up to this size leaves its memory to the next one.

cdef const char* SIGNATURE_KEY = b'"signature_name"'
cdef object decode = JSONDecoder().raw_decode


cdef bytes value_of(const String* string):
    """Raises ValueError if the string is not valid."""
    if string.is_plain:
        return string.data[:string.size]
    return decode((string.data - 1)[:string.size + 2].decode("utf-8"))[0].encode()


@cython.final
cdef class Column:
    """Collects one input. Strings stay in the request's text until the array is made."""

    cdef str name
    cdef bytes key
    cdef int kind, rank
    cdef cnp.npy_intp shape[MAX_RANK]
    cdef Py_ssize_t item_size, count, capacity
    cdef Py_ssize_t mentions  # how many objects have had its key
    cdef void* items
    cdef cnp.ndarray array

    def __cinit__(self, str name not None, cnp.dtype dtype not None):
        self.name, self.key, self.kind = name, name.encode(), dtype.type_num
        self.item_size = sizeof(String) if self.kind == cnp.NPY_OBJECT else dtype.itemsize

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef void clear(self) noexcept:
        self.rank, self.count, self.mentions = UNKNOWN, 0, 0
        memset(self.shape, 0, sizeof(self.shape))

    cdef bint take_value(self, Cursor* at, int axis) except -1:
        cdef Py_ssize_t size = 0
        if not take(at, b"["):
            if self.rank == UNKNOWN:
                self.rank = axis
            return self.rank == axis and self.take_item(at)
        if axis == MAX_RANK:
            return False
        while size == 0 or take(at, b","):
            if not self.take_value(at, axis + 1):
                return False
            size += 1
        if self.shape[axis] == 0:
            self.shape[axis] = size
        return self.shape[axis] == size and take(at, b"]")

    cdef inline bint take_item(self, Cursor* at) except -1:
        cdef Py_ssize_t index = self.count
        cdef Number number = Number(False, 0, 0)
        if index == self.capacity:
            self.grow()
        self.count += 1
        if self.kind == cnp.NPY_OBJECT:
            return take_string(at, <String*>self.items + index)
        if self.kind == cnp.NPY_BOOL:
            (<char*>self.items)[index] = peek(at) == b"t"
            return take_word(at, b"true") or take_word(at, b"false")
        if not take_number(at, &number):
            return False
        if number.is_whole:
            return store_whole(number.whole, self.kind, self.items, index)
        return store_real(number.real, self.kind, self.items, index)

    cdef int grow(self) except -1:
        cdef Py_ssize_t capacity = 2 * self.capacity + 16
        cdef void* items = PyMem_Realloc(self.items, capacity * self.item_size)
        if items == NULL:
            raise MemoryError
        self.items, self.capacity = items, capacity
        return 0

    cdef cnp.ndarray finish(self):
        """Making an array costs more than filling it, so the last one serves again if free."""
        cdef Py_ssize_t index
        if not (
            self.array is not None
            and reference_count(<PyObject*>self.array) == 1
            and cnp.PyArray_NDIM(self.array) == self.rank
            and cnp.PyArray_CompareLists(cnp.PyArray_DIMS(self.array), self.shape, self.rank)
        ):
            self.array = cnp.PyArray_SimpleNew(self.rank, self.shape, self.kind)
        cdef void* data = cnp.PyArray_DATA(self.array)
        if self.kind == cnp.NPY_OBJECT:
            for index in range(self.count):
                store_string(value_of(<String*>self.items + index), data, index)
        else:
            memcpy(data, self.items, self.count * self.item_size)
        return self.array


@cython.final
cdef class Form:
    """The columns of one signature, which one request at a time fills."""

    cdef dict by_key
    cdef list columns
    cdef list expected  # the order of the last object's keys
    cdef dict blank

    def __cinit__(self, dict dtypes not None):
        self.columns = [Column(name, dtype) for name, dtype in dtypes.items()]
        self.by_key = {(<Column>column).key: column for column in self.columns}
        self.expected = list(self.columns)
        self.blank = dict.fromkeys(dtypes)

    cdef Py_ssize_t take_inputs(self, Cursor* at, bint has_rows) except -1:
        """Gives the count of instances, or else 1. Zero is failure."""
        cdef Cursor start = at[0]
        cdef Py_ssize_t count = 0
        cdef Column lone
        for column in self.columns:
            (<Column>column).clear()
        if has_rows and not take(at, b"["):
            return 0
        if peek(at) != b"{":  # The value of a lone input needs no name.
            if len(self.columns) != 1:
                return 0
            at[0], lone = start, self.columns[0]
            return lone.take_value(at, 0) and (lone.shape[0] if has_rows else 1)
        if len(self.columns) == 1 and b"b64" in self.by_key:  # Such an object is a string.
            return 0
        if not has_rows:
            return self.take_object(at, 0, 0)
        while count == 0 or take(at, b","):
            if not self.take_object(at, 1, count):
                return 0
            count += 1
        for column in self.columns:
            (<Column>column).shape[0] = count
        return count if take(at, b"]") else 0

    cdef bint take_object(self, Cursor* at, int axis, Py_ssize_t row) except -1:
        """It must have each input once."""
        cdef String key
        cdef Column column
        cdef Py_ssize_t position
        for position in range(len(self.expected)):
            if not (take(at, c"," if position else c"{") and take_string(at, &key)):
                return False
            column = <Column>self.expected[position]
            if not (
                key.is_plain
                and key.size == len(column.key)
                and memcmp(key.data, <char*>column.key, key.size) == 0
            ):
                column = self.by_key.get(value_of(&key))
                if column is None:
                    return False
                self.expected[position] = column
            if not (column.mentions == row and take(at, b":") and column.take_value(at, axis)):
                return False
            column.mentions += 1
        return take(at, b"}")

    cdef dict arrays(self):
        cdef dict arrays = self.blank.copy()
        for column in self.columns:
            arrays[(<Column>column).name] = (<Column>column).finish()
        return arrays


@cython.final
cdef class PredictReader:
    """`dtypes` has those of each signature's inputs, under every name that it goes by."""

    cdef dict dtypes
    cdef dict spare_forms

    def __cinit__(self, dict dtypes not None):
        self.dtypes, self.spare_forms = dtypes, {}

    def read(self, bytes body not None):
        """The signature's name, its inputs, and the count of instances if the request has them."""
        cdef Form form
        try:
            name = guess_signature(body)
            form = self.spare_forms.get(name)
            if form is not None:
                self.spare_forms[name] = None  # or another thread might fill it too
            elif name in self.dtypes:
                form = Form(self.dtypes[name])
            else:
                return None
            request = read_request(body, name, form)
        except ValueError:
            return None
        if len(body) <= KEPT_BYTES:
            self.spare_forms[name] = form
        return request


cdef str guess_signature(const char* text):
    """The name may follow the inputs, which cannot be read without it."""
    cdef Cursor at = <Cursor>strstr(text, SIGNATURE_KEY)
    return take_signature(&at) if at != NULL else ""


cdef str take_signature(Cursor* at):
    cdef String name
    if take_word(at, SIGNATURE_KEY) and take(at, b":") and take_string(at, &name):
        return value_of(&name).decode("utf-8")
    return None


cdef tuple read_request(bytes body, str guess, Form form):
    cdef Cursor start = <Cursor><char*>body, at = start
    cdef Py_ssize_t count = 0
    cdef bint has_rows = False, has_name = False
    cdef str name = ""
    while take(&at, c"," if count or has_name else c"{"):
        if not count:
            has_rows = take_word(&at, b'"instances"')
            if has_rows or take_word(&at, b'"inputs"'):
                count = take(&at, b":") and form.take_inputs(&at, has_rows)
                if not count:
                    return None
                continue
        name = take_signature(&at)
        if name is None or has_name:
            return None
        has_name = True
    if not (count and name == guess and take(&at, b"}") and not peek(&at)):
        return None
    return (name, form.arrays(), count if has_rows else None) if at - start == len(body) else None
