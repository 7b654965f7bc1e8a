from libc.stdint cimport int64_t

from tensorlet._ext.vector.epilogue cimport Epilogue
from tensorlet._ext.vector.gemm cimport Product, Run
from tensorlet._ext.vector.lanes cimport PANEL_VECTORS

cdef enum:
    BLOCK_DEPTH = 768  # a block of one panel, and the next, stay in L2 beside the left rows
    MOST_TILE_ROWS = 8

cdef struct Tile:
    const Product* product
    const int64_t* left_rows
    const int64_t* output_rows
    const float* panel  # at the tile's first column
    int64_t column
    int64_t column_count
    const Run* runs
    int64_t run_count
    int64_t depth  # of all the runs
    bint continues  # the output holds the sums of earlier blocks
    bint is_plain  # whole vectors, with nothing to add from memory
    bint is_bare  # plain, and with no epilogue at all
    const Epilogue* epilogue
    const float* ahead  # weights to fetch for later, spread over all the steps of all the tiles
    int64_t ahead_step

# Multiplies `rows` rows by one block of one panel. The lists of rows have three spare entries.
cdef void run_block(Tile* tile, int64_t rows) noexcept nogil


cdef inline int tile_height(int vectors) noexcept nogil:
    return 6 if vectors == PANEL_VECTORS else MOST_TILE_ROWS
