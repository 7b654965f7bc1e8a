# Rounds the left operand of a narrow product. See narrow.pxd.

from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Call
from tensorlet._ext.vector.lanes cimport LINE
from tensorlet._ext.vector.narrow cimport AnyProduct, Grid

# Replaces the left operand, a plain matrix, with its words. A row with a NaN gives only NaN.
# False if there is an infinity or a value near one, which integers cannot stand for.
cdef bint round_rows(Call* call, AnyProduct* job, int64_t rows) except -1 nogil
# The same on the current thread, for rows that lie `pitch` apart. `memory` has `rounding_room`.
cdef bint round_spaced_rows(
    AnyProduct* job, int64_t rows, int64_t pitch, float* memory
) noexcept nogil
# Chooses one grid for each image, given how many groups of channels it has in all its pixels.
# False unless every value is far from infinite.
cdef bint choose_grids(
    Call* call, AnyProduct* job, const float* images, int64_t count, int64_t pixels
) except -1 nogil
# Writes the words of some pixels.
cdef void round_pixels(
    const AnyProduct* job, Grid grid, const float* source, int64_t pixels, float* target
) noexcept nogil


cdef inline int64_t rounding_room(const AnyProduct* job, int64_t rows) noexcept nogil:
    """In floats. The words start on a line, and their last vector may pass the end of its row."""
    return rows * (2 * job.weights.blocks + job.weights.tap_words) + 2 * LINE
