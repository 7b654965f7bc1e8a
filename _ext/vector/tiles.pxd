# The innermost loop of the matrix multiply, for every format.

from libc.stdint cimport int64_t

from tensorlet._ext.vector.dots cimport FLOAT_PRODUCT, multiply_add, repeat_word
from tensorlet._ext.vector.gemm cimport Run, Tile
from tensorlet._ext.vector.lanes cimport (
    LANES, PANEL_VECTORS, REGISTERS, in_register, load, prefetch, splat, vec,
)

cdef enum:
    MOST_TILE_ROWS = 8
    STREAMED_AHEAD = 2048  # words

# The BlockLoops for float32, and for words of two bfloat16s where the processor has BFLOAT_DOT.
cdef void run_block(Tile* tile, int64_t rows) noexcept nogil
cdef void run_bfloat_block(Tile* tile, int64_t rows) noexcept nogil


cdef inline int tile_height(int vectors) noexcept nogil:
    return 6 if vectors == PANEL_VECTORS else MOST_TILE_ROWS


cdef inline void sum_rows(
    const Tile* tile, vec sums[][4], int rows, int vectors, int instruction
) noexcept nogil:
    """The last three arguments are constants wherever this is inlined, so the sums are registers.

    The loops test at their ends: a path around them would force the sums into memory.
    """
    cdef const float* left[MOST_TILE_ROWS]
    cdef const float* weights
    cdef const float* ahead = tile.ahead
    cdef const Run* run = tile.runs
    cdef vec columns[4]
    cdef vec factor
    cdef int64_t position, remaining, width = tile.product.right.width
    cdef int64_t step = tile.product.left_step, ahead_step = tile.ahead_step
    cdef int row, vector
    for row in range(rows):
        left[row] = tile.product.left + tile.left_rows[row]
        for vector in range(vectors):
            sums[row][vector] = splat(0)
    while True:
        weights, position, remaining = tile.panel + run.depth * width, run.offset, run.length
        while True:
            for vector in range(vectors):
                columns[vector] = load(weights + vector * LANES)
            for row in range(rows):
                factor = repeat_word(instruction, left[row] + position)
                for vector in range(vectors):
                    sums[row][vector] = multiply_add(
                        instruction, sums[row][vector], factor, columns[vector]
                    )
            if rows <= 2 and instruction != FLOAT_PRODUCT:  # bound by the fetching of weights
                for vector in range(vectors):
                    prefetch(weights + STREAMED_AHEAD + vector * LANES, 0, 2)
            elif vectors * 16 >= REGISTERS:
                prefetch(ahead, 0, 2)
                ahead += ahead_step
            weights, position, remaining = weights + width, position + step, remaining - 1
            if not remaining:
                break
        run += 1
        if run == tile.runs + tile.run_count:
            break
    # What follows may be short of registers. It gets copies, so that it spills none in the loop.
    for row in range(rows):
        for vector in range(vectors):
            sums[row][vector] = in_register(sums[row][vector])


cdef inline void advance(Tile* tile, int rows) noexcept nogil:
    """Walks down a block of rows. The tiles share out the fetching of the next weights."""
    tile.left_rows += rows
    tile.output_rows += rows
    tile.ahead += tile.depth * tile.ahead_step
