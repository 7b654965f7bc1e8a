"""The storage of a variable."""

from cpython.object cimport PyObject

from tensorlet.core.errors import FailedPreconditionError, InvalidArgumentError
from tensorlet.core.locks import new_lock

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject* value)


cdef class Cell:
    """Holds an array, which never changes while a reader has it.

    Plans watch `version` to know when what they derived is stale.
    """

    def __init__(self, dtype, name=""):
        self.dtype = dtype
        self.name = name
        self.lock = new_lock()

    def __repr__(self):
        return f"<variable {self.name!r}>"

    def __reduce__(self):
        return Cell, (self.dtype, self.name), self.read() if self.is_initialized else None

    def __setstate__(self, value):
        self.store(value)

    @property
    def is_initialized(self):
        return self.value is not None

    def read(self):
        with self.lock:
            if self.value is None:
                raise FailedPreconditionError(f"variable {self.name!r} is not initialized")
            return self.value

    def draft(self):
        """The value to change and then store, for a caller that holds the lock throughout.

        It is a copy unless nothing else can see the value: every view of an array that owns its
        memory holds a reference to it, and the lock keeps new readers out.
        """
        cdef bint is_shared = reference_count(<PyObject*>self.value) > 1
        value = self.read()
        if is_shared or not (value.flags.owndata and value.flags.c_contiguous):
            return value.copy()
        value.flags.writeable = True
        return value

    def store(self, array):
        """Takes over an array, which nothing else may write afterwards."""
        if array.dtype != self.dtype:
            raise InvalidArgumentError(
                f"variable {self.name!r} holds {self.dtype}, not {array.dtype}"
            )
        array.flags.writeable = False
        with self.lock:
            self.value = array
            self.version += 1

    def clear(self):
        with self.lock:
            self.value = None
            self.version += 1
