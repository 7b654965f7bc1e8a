# Arguments as a flat run of tokens, in preorder, with all dimensions set aside.

cimport cython
from cpython.object cimport Py_EQ, PyObject, PyObject_RichCompareBool
from libc.stdint cimport int64_t, uint64_t

cdef enum:
    UNKNOWN = -1  # a rank or a dimension

cdef enum Kind:  # what a token's number and label are
    CONTAINER  # length, class; the items follow, each after its key if it has one
    INTEGER  # value, class
    FLOAT  # bits, class
    VALUE  # hash and class, the object or a weak reference to it
    IDENTITY  # address, weak reference
    CUSTOM  # hash, TraceType
    ARRAY  # rank, dtype
    SPEC  # rank, `TypeSpec.without_shape()`
    ARRAY_LIKE  # rank, dtype; in calls only, for what a plan cannot take as it is
    PYTHON_DATA  # UNKNOWN, None; in calls only, for what is to become a tensor

cdef struct Token:
    Kind kind
    int64_t number
    PyObject* label
    PyObject* leaf  # in a call, the argument that carries the data

cdef struct Encoding:
    Token* tokens
    Py_ssize_t token_count
    int64_t* dimensions
    Py_ssize_t dimension_count
    uint64_t hash  # of the tokens alone


cdef class SignatureContext:
    cdef readonly bint include_tensor_ranks_only
    cdef readonly bint encode_variables_by_resource_id


@cython.final
cdef class Encoder:
    cdef Encoding encoding
    cdef Py_ssize_t token_room
    cdef Py_ssize_t dimension_room
    cdef SignatureContext context
    cdef bint is_call
    cdef bint converts_python_data
    cdef dict aliases

    cdef int add(self, object value, int depth) except -1
    cdef int add_call(self, tuple args, dict kwargs, bint converts_python_data) except -1
    cdef int add_type(self, object trace_type, PyObject* leaf) except -1
    cdef int add_token(self, Kind kind, int64_t number, object label, PyObject* leaf) except -1
    cdef int make_room(self, Py_ssize_t rank) except -1  # for one more token
    cdef void reset(self) noexcept

    cdef int _add_sequence(self, object items, int depth) except -1
    cdef int _add_other(self, object value, int depth) except -1
    cdef int _add_items(self, object kind, dict items, int depth) except -1
    cdef int _add_array_like(self, object value) except -1
    cdef int _add_shaped(self, Kind kind, object shape, object label, PyObject* leaf) except -1
    cdef int _add_literal(self, object value, int depth) except -1
    cdef int _add_object(self, object value, int depth) except -1
    cdef object _alias(self, object identity)


# One encoder is kept for reuse, so that a call allocates nothing.
cdef Encoder borrow_encoder()
cdef void return_encoder(Encoder encoder) noexcept


cdef inline uint64_t mix(uint64_t hash, uint64_t word) noexcept:
    return (hash ^ word) * 0x9E3779B97F4A7C15ULL + (hash >> 32)


cdef inline bint same_token(const Token* a, const Token* b) except -1:
    if a.kind != b.kind or a.number != b.number:
        return False
    if a.label == b.label:
        return True
    return a.kind != IDENTITY and PyObject_RichCompareBool(<object>a.label, <object>b.label, Py_EQ)


cdef inline bint same_tokens(const Encoding* a, const Encoding* b) except -1:
    cdef Py_ssize_t index
    if a.hash != b.hash or a.token_count != b.token_count:
        return False
    for index in range(a.token_count):
        if not same_token(&a.tokens[index], &b.tokens[index]):
            return False
    return True


cdef inline bint has_shape(const Token* token) noexcept:
    return token.kind >= ARRAY
