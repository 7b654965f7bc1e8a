# The values that native steps pass to each other, and the state of one call.

from cpython.object cimport PyObject
from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, int64_t, uint64_t

from tensorlet._ext.script cimport Script

cdef enum:
    MAX_RANK = 8  # arrays of higher rank stay Python objects, for NumPy kernels
    SMALL_CLASSES = 9  # buffers of 64 bytes to 16 KiB, in powers of two

cdef enum:  # TensorFlow's DataType numbers
    OPAQUE = 0  # a Python value with no native form, held in `buffer.keeper`
    FLOAT32 = 1
    FLOAT64 = 2
    INT32 = 3
    UINT8 = 4
    INT16 = 5
    INT8 = 6
    STRING = 7  # the elements are Text
    COMPLEX64 = 8
    INT64 = 9
    BOOL = 10
    BFLOAT16 = 14
    UINT16 = 17
    COMPLEX128 = 18
    FLOAT16 = 19
    RESOURCE = 20  # the object is `buffer.keeper`
    LIST = 21  # a variant that is a tensor list; the data is a TensorList
    UINT32 = 22
    UINT64 = 23

cdef struct Text:
    # The bytes outlive the call, so strings are copied and sliced as plain 16-byte elements.
    const char* data
    Py_ssize_t size

cdef struct Buffer:
    Py_ssize_t references  # negative for constants, which calls share and never count
    int64_t capacity
    char* memory  # NULL when `keeper` owns the data
    PyObject* keeper
    Buffer* next
    bint is_list

cdef struct Tensor:
    # Dense, row-major and aligned to its element. Empty slots have a NULL buffer.
    char* data
    Buffer* buffer
    int64_t size
    int dtype
    int rank
    int64_t shape[MAX_RANK]

cdef struct TensorList:
    int64_t length
    int64_t capacity
    Tensor element  # only its dtype, rank and shape count; -1 is unknown
    Tensor* items  # an item that was never set has a NULL buffer

cdef struct Call:
    int threads  # how many workers `parallel_for` may use
    uint64_t expiring  # bit i: this step is the last to read its input i
    Script* script  # set while a turn of a loop is recorded
    PyThreadState* paused  # set while the GIL is released
    double work_with_gil  # estimated nanoseconds
    double work_since_poll
    int64_t live_bytes
    int64_t memory_limit
    Buffer* small[SMALL_CLASSES]
    Buffer* large
    Buffer* headers
    Buffer* step_scratch
    Buffer* pinned
    char* text_cursor
    int64_t text_room
    Call* next
    bint goes_backwards  # flipped by each multiply that is bound by memory


cdef inline int64_t item_size(int dtype) noexcept nogil:
    if dtype == FLOAT32 or dtype == INT32 or dtype == UINT32:
        return 4
    if dtype == INT64 or dtype == FLOAT64 or dtype == UINT64 or dtype == COMPLEX64:
        return 8
    if dtype == STRING or dtype == COMPLEX128:
        return 16
    if dtype == BOOL or dtype == UINT8 or dtype == INT8:
        return 1
    return 2


cdef inline float* floats(const Tensor* tensor) noexcept nogil:
    return <float*>tensor.data


cdef inline int64_t integer_at(const Tensor* tensor, int64_t index) noexcept nogil:
    """An element of a tensor for which `is_index` holds."""
    if tensor.dtype == INT32:
        return (<const int32_t*>tensor.data)[index]
    return (<const int64_t*>tensor.data)[index]


cdef inline bint is_index(const Tensor* tensor) noexcept nogil:
    return tensor.dtype == INT32 or tensor.dtype == INT64


cdef inline int64_t extent(const Tensor* tensor, int start, int stop) noexcept nogil:
    """The product of some dimensions. It cannot overflow: `allocate` bounds the nonzero ones."""
    cdef int64_t product = 1
    cdef int axis
    for axis in range(start, stop):
        product *= tensor.shape[axis]
    return product


cdef inline bint same_shape(const Tensor* a, const Tensor* b) noexcept nogil:
    cdef int axis
    if a.rank != b.rank:
        return False
    for axis in range(a.rank):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True


cdef inline void share(Tensor* target, const Tensor* source) noexcept nogil:
    """Fills an empty slot with a view of `source`, whose data, size and shape may then change."""
    target[0] = source[0]
    if source.buffer.references > 0:
        source.buffer.references += 1
