# The thread pool, and the rule for when a call lets go of the GIL.

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from tensorlet._ext.tensor cimport Call

cdef extern from "Python.h" nogil:
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef enum:
    GIL_WORTH_RELEASING = 5000  # nanoseconds of work

# Does items [start, stop). `worker` is below `call.threads`, for indexing per-thread scratch.
ctypedef void (*Task)(void* context, int64_t start, int64_t stop, int worker) noexcept nogil

cdef void run_on_pool(
    Task task, void* context, int64_t count, double cost, int threads
) noexcept nogil

cdef enum:
    WORTH_SHARING = 12000  # nanoseconds of work


cdef inline void charge(Call* call, double nanoseconds) noexcept nogil:
    """Announces work that is about to be done, and releases the GIL once enough adds up."""
    call.work_since_poll += nanoseconds
    call.work_with_gil += nanoseconds
    if call.paused == NULL and call.work_with_gil > GIL_WORTH_RELEASING:
        call.paused = PyEval_SaveThread()


cdef inline void hold_gil(Call* call) noexcept nogil:
    """Takes the GIL back, until the next `charge`."""
    call.work_with_gil = 0
    if call.paused != NULL:
        PyEval_RestoreThread(call.paused)
        call.paused = NULL


cdef inline void parallel_for(
    Call* call, Task task, void* context, int64_t count, double nanoseconds_each
) noexcept nogil:
    """Runs a task over `count` items, on several threads if that pays."""
    cdef double cost = count * nanoseconds_each
    charge(call, cost)
    if cost > WORTH_SHARING and count > 1 and call.threads > 1:
        run_on_pool(task, context, count, cost, call.threads)
    elif count > 0:
        task(context, 0, count, 0)


cdef inline int64_t even_parts(int64_t count, int64_t most, int threads) noexcept nogil:
    """How many parts of up to `most` items give each thread as many as the others."""
    return ((count - 1) // (most * threads) + 1) * threads


cdef inline int64_t part_start(int64_t count, int64_t part, int64_t parts) noexcept nogil:
    """Where one of several nearly equal parts of `count` items starts."""
    return part * (count // parts) + part * (count % parts) // parts


cdef inline int64_t now() noexcept nogil:
    """Monotonic nanoseconds."""
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * <int64_t>1000000000 + time.tv_nsec
