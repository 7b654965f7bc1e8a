"""The storage of a variable."""

from tensorlet.core.errors import FailedPreconditionError, InvalidArgumentError
from tensorlet.core.locks import new_lock


cdef class Cell:
    """Holds an immutable array. Plans watch `version` to know when what they derived is stale."""

    def __init__(self, dtype, name=""):
        self.dtype = dtype
        self.name = name
        self.lock = new_lock()

    def __repr__(self):
        return f"<variable {self.name!r}>"

    def __reduce__(self):
        return Cell, (self.dtype, self.name), self.value

    def __setstate__(self, value):
        self.store(value)

    @property
    def is_initialized(self):
        return self.value is not None

    def read(self):
        if self.value is None:
            raise FailedPreconditionError(f"variable {self.name!r} is not initialized")
        return self.value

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
