from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport Kernel
from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.threads cimport Task
from tensorlet._ext.vector.window cimport Axis, Window

cdef enum Unknown:  # the one of a convolution's three tensors that is computed from the others
    IMAGES
    FILTERS
    RESULTS

cdef struct Job:
    Axis axes[3]
    int64_t batch
    int64_t channels
    int64_t columns  # the channels of the results
    int64_t taps
    int64_t filter_size
    float* images
    float* filters
    float* results  # or their gradient
    int64_t parts  # of the results, each of which gives a share of the filters' gradient
    float* shares  # of all parts but the first

cdef struct Run:  # some pixels in a row of the results
    int64_t offset  # of the first float that they meet in the images
    int64_t first
    int64_t length


cdef class Sliding(Kernel):
    cdef Window window
    cdef bint prepare(
        self, Job* job, const Tensor* images, const int64_t* taps, int64_t columns, Tensor* results
    ) noexcept nogil
    cdef bint prepare_gradient(
        self, Call* call, Job* job, Tensor** inputs, Tensor* output, Unknown unknown,
        bint is_depthwise,
    ) except -1 nogil


# The pixels in row `index` of the results for which a tap falls on the images. False if none do.
cdef bint find_run(const Job* job, int64_t tap, int64_t index, Run* run) noexcept nogil
# Runs a task whose `count` items fill each part's share, in `cost` nanoseconds, and adds those up.
cdef int correlate(Call* call, Job* job, Task task, int64_t count, double cost) except -1 nogil


cdef inline int64_t rows_of_results(const Job* job) noexcept nogil:
    return job.batch * job.axes[0].steps * job.axes[1].steps


cdef inline float* share_of(const Job* job, int64_t part) noexcept nogil:
    return job.shares + (part - 1) * job.filter_size if part else job.filters
