"""Encoded arguments as a trace type."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.weakref cimport PyWeakref_CheckRef
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from tensorlet._ext.encoder cimport (
    ARRAY,
    CONTAINER,
    CUSTOM,
    FLOAT,
    INTEGER,
    UNKNOWN,
    SignatureContext,
    Token,
    borrow_encoder,
    has_shape,
    mix,
    return_encoder,
    same_token,
    same_tokens,
)

import weakref

from tensorlet.core.specs import TensorSpec, TraceType


@cython.no_gc_clear
cdef class Key:
    """Two encodings with the same structure line up token by token, and so are compared that way.

    A token that stands for a spec or a custom type has subtypes; any other must be equal.
    """

    def __dealloc__(self):
        PyMem_Free(self.encoding.tokens)

    def __hash__(self):
        cdef uint64_t hash = self.encoding.hash
        cdef Py_ssize_t index
        for index in range(self.encoding.dimension_count):
            hash = mix(hash, self.encoding.dimensions[index])
        return hash >> 3

    def __eq__(self, other):
        if not isinstance(other, Key):
            return NotImplemented
        cdef Encoding* a = &self.encoding
        cdef Encoding* b = &(<Key>other).encoding
        cdef size_t size = a.dimension_count * sizeof(int64_t)
        if not same_tokens(a, b) or is_stale(self):
            return self is other
        return size == 0 or memcmp(a.dimensions, b.dimensions, size) == 0

    def __repr__(self):
        words = [
            describe(&self.encoding.tokens[index]) if part is None else repr(part)
            for index, part in enumerate(self.parts())
        ]
        return f"<{' '.join(words)}>"

    @property
    def leaf_type(self):
        """The spec or custom type that this consists of, if there is nothing else to it."""
        return self.parts()[0] if self.encoding.token_count == 1 else None

    @property
    def referents(self):
        """The living objects that this refers to weakly."""
        referents = [label() for label in self.labels if isinstance(label, weakref.ref)]
        return [referent for referent in referents if referent is not None]

    def flatten(self):
        return [spec for part in self.parts() if part is not None for spec in part.flatten()]

    def is_subtype_of(self, other):
        if not lines_up(self, other):
            return False
        for part, other_part in zip(self.parts(), (<Key>other).parts()):
            if part is not None and not part.is_subtype_of(other_part):
                return False
        return True

    def most_specific_common_supertype(self, others):
        cdef Encoder encoder = Encoder()
        cdef Token* token
        cdef Py_ssize_t index
        others = list(others)
        for other in others:
            if not lines_up(self, other):
                return None
        for index, part in enumerate(self.parts()):
            token = &self.encoding.tokens[index]
            if part is None:
                encoder.add_token(token.kind, token.number, <object>token.label, NULL)
                continue
            part = part.most_specific_common_supertype(
                [(<Key>other).parts()[index] for other in others]
            )
            if part is None:
                return None
            if token.kind == CUSTOM:
                encoder.add_token(CUSTOM, hash(part), part, NULL)
            else:
                encoder.add_type(part, NULL)
        return freeze(encoder)

    cdef list parts(self):
        """For each token, the trace type that it stands for, or None."""
        if self.cached_parts is not None:
            return self.cached_parts
        cdef const int64_t* dimensions = self.encoding.dimensions
        cdef Token* token
        cdef Py_ssize_t index
        parts = []
        for index in range(self.encoding.token_count):
            token = &self.encoding.tokens[index]
            if has_shape(token):
                parts.append(decode_spec(token, dimensions))
                dimensions += max(token.number, 0)
            else:
                parts.append(<object>token.label if token.kind == CUSTOM else None)
        self.cached_parts = parts
        return parts


class ArgumentsType(Key, TraceType):
    """The trace type of a whole structure of arguments."""

    __slots__ = ()


cdef type arguments_type = ArgumentsType


def make_function_signature(args, SignatureContext context=None):
    """The trace type of any structure of arguments. Equal types may share a trace."""
    cdef Encoder encoder = borrow_encoder()
    try:
        if context is not None:
            encoder.context = context
        encoder.add(args, 0)
        return freeze(encoder)
    finally:
        return_encoder(encoder)


cdef Key freeze(Encoder encoder):
    cdef Encoding* source = &encoder.encoding
    cdef Key key = <Key>Key.__new__(arguments_type)
    cdef size_t token_bytes = source.token_count * sizeof(Token)
    cdef size_t dimension_bytes = source.dimension_count * sizeof(int64_t)
    cdef Py_ssize_t index
    key.labels = PyTuple_New(source.token_count)
    cdef Token* tokens = <Token*>PyMem_Malloc(token_bytes + dimension_bytes)
    if tokens == NULL:
        raise MemoryError()
    key.encoding = source[0]
    key.encoding.tokens = tokens
    key.encoding.dimensions = <int64_t*>(tokens + source.token_count)
    if dimension_bytes:
        memcpy(key.encoding.dimensions, source.dimensions, dimension_bytes)
    for index in range(source.token_count):
        tokens[index] = source.tokens[index]
        tokens[index].leaf = NULL
        Py_INCREF(<object>tokens[index].label)
        PyTuple_SET_ITEM(key.labels, index, <object>tokens[index].label)
    return key


cdef bint lines_up(Key key, object other) except -1:
    """Whether two keys differ at most in their specs and custom types."""
    if not isinstance(other, Key) or (<Key>other).encoding.token_count != key.encoding.token_count:
        return False
    cdef Token* a
    cdef Token* b
    cdef Py_ssize_t index
    for index in range(key.encoding.token_count):
        a, b = &key.encoding.tokens[index], &(<Key>other).encoding.tokens[index]
        if has_shape(a) and has_shape(b) or a.kind == b.kind == CUSTOM:
            continue
        if not same_token(a, b):
            return False
    return key is other or not is_stale(key)


cdef bint is_stale(Key key) except -1:
    """Whether an object that the key refers to has died. It then matches no other key."""
    for label in key.labels:
        if PyWeakref_CheckRef(label) and label() is None:
            return True
    return False


cdef object decode_spec(const Token* token, const int64_t* dimensions):
    shape = None
    if token.number != UNKNOWN:
        shape = [None if size == UNKNOWN else size for size in dimensions[:token.number]]
    if token.kind == ARRAY:
        return TensorSpec(shape, <object>token.label)
    spec_class, *arguments = <object>token.label
    return spec_class(shape, *arguments)


cdef str describe(const Token* token):
    cdef double number
    label = <object>token.label
    if token.kind == CONTAINER:
        return f"{label.__name__}[{token.number}]"
    if token.kind == INTEGER:
        return str(token.number)
    if token.kind == FLOAT:
        memcpy(&number, &token.number, sizeof(number))
        return str(number)
    if isinstance(label, weakref.ref):
        return "dead object" if label() is None else repr(label())
    return repr(label)
