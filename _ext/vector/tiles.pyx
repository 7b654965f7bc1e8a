"""The tiles of the matrix multiply whose sums are float32, and stay in registers until final."""

from tensorlet._ext.vector.dots cimport BFLOAT_DOT, FLOAT_PRODUCT
from tensorlet._ext.vector.epilogue cimport Epilogue, Terms, apply_terms, finish, terms_of
from tensorlet._ext.vector.gemm cimport BLOCK_DEPTH
from tensorlet._ext.vector.lanes cimport lane_sum, load_part, load_up_to, store

cdef enum:
    DOT_ROWS = 4
    MOST_DOT_COLUMNS = 8  # half of the widest vector


cdef inline void store_rows(
    const Tile* tile, vec sums[][4], int64_t count, int rows, int vectors, bint is_plain
) noexcept nogil:
    """A plain tile needs no test on the way."""
    cdef Epilogue epilogue = tile.epilogue[0]
    cdef const int64_t* offsets = tile.output_rows
    cdef float* output = tile.product.output
    cdef int64_t offset, lanes, column = tile.column, columns = tile.column_count
    cdef bint continues = tile.continues and not is_plain
    cdef Terms terms[4]
    cdef vec total
    cdef int row, vector
    if is_plain:
        epilogue.residual = NULL
    for vector in range(vectors):
        lanes = LANES if is_plain or vector < vectors - 1 else columns - vector * LANES
        terms[vector] = terms_of(&epilogue, column + vector * LANES, lanes)
    for row in range(rows):
        if not is_plain and row == count:
            return
        for vector in range(vectors):
            lanes = LANES if is_plain or vector < vectors - 1 else columns - vector * LANES
            total, offset = sums[row][vector], offsets[row] + column + vector * LANES
            if continues:
                total += load_up_to(output + offset, lanes)
            finish(&epilogue, apply_terms(terms[vector], total), output, offset, lanes)


cdef inline void store_sums(const Tile* tile, vec sums[][4], int rows, int vectors) noexcept nogil:
    cdef float* output = tile.product.output + tile.column
    cdef const int64_t* offsets = tile.output_rows
    cdef int row, vector
    for row in range(rows):
        for vector in range(vectors):
            store(output + offsets[row] + vector * LANES, sums[row][vector])


cdef inline void run_tile(
    const Tile* tile, int64_t count, int rows, int vectors, int instruction
) noexcept nogil:
    cdef vec sums[MOST_TILE_ROWS][4]
    sum_rows(tile, sums, rows, vectors, instruction)
    if tile.is_bare:
        store_sums(tile, sums, rows, vectors)
    elif rows > 4 and tile.is_plain:
        store_rows(tile, sums, count, rows, vectors, True)
    else:
        store_rows(tile, sums, count, rows, vectors, False)


cdef inline void run_tiles(Tile* tile, int64_t rows, int vectors, int instruction) noexcept nogil:
    cdef int done, height = tile_height(vectors)
    while rows > 4:
        if height > 6 and rows in (5, 9, 10):  # a tile of two rows is too few sums to be fast
            run_tile(tile, rows, 5, vectors, instruction)
            done = 5
        else:
            run_tile(tile, rows, height, vectors, instruction)
            done = height
        rows -= done
        advance(tile, done)
    if rows > 2:
        run_tile(tile, rows, 4, vectors, instruction)
    elif rows > 0:
        run_tile(tile, rows, 2, vectors, instruction)


cdef void run_tiles_1(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, 1, FLOAT_PRODUCT)


cdef void run_tiles_2(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, 2, FLOAT_PRODUCT)


cdef void run_tiles_3(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, min(3, PANEL_VECTORS), FLOAT_PRODUCT)


cdef void run_tiles_4(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, min(4, PANEL_VECTORS), FLOAT_PRODUCT)


cdef inline void add_dots(
    vec sums[][4], const float** left, const float* weights, int64_t at, int lanes, int columns
) noexcept nogil:
    cdef vec factors
    cdef int row, column
    for row in range(DOT_ROWS):
        factors = load_up_to(left[row] + at, lanes)
        for column in range(columns):
            sums[row][column] += factors * load_up_to(weights + column * BLOCK_DEPTH, lanes)


cdef inline void dot_rows(
    const Tile* tile, const float* weights, float results[][LANES], int first, int columns
) noexcept nogil:
    cdef const float* left[DOT_ROWS]
    cdef vec sums[DOT_ROWS][4]
    cdef int64_t run, at, stop
    cdef int row, column
    for row in range(DOT_ROWS):
        left[row] = tile.product.left + tile.left_rows[row]
        for column in range(columns):
            sums[row][column] = splat(0)
    for run in range(tile.run_count):
        at, stop = tile.runs[run].offset, tile.runs[run].offset + tile.runs[run].length
        while at + LANES <= stop:
            add_dots(sums, left, weights, at, LANES, columns)
            at, weights = at + LANES, weights + LANES
        if at < stop:
            add_dots(sums, left, weights, at, stop - at, columns)
            weights += stop - at
    for row in range(DOT_ROWS):
        for column in range(columns):
            results[row][first + column] = lane_sum(sums[row][column])


cdef void run_dots(Tile* tile, int64_t rows) noexcept nogil:
    """For a few columns, which would leave most lanes idle: vectors run along the depth instead."""
    cdef float weights[MOST_DOT_COLUMNS][BLOCK_DEPTH]
    cdef float results[DOT_ROWS][LANES]
    cdef vec sums[DOT_ROWS][4]
    cdef const float* source
    cdef int64_t run, depth = 0
    cdef int row, column, columns = tile.column_count
    for run in range(tile.run_count):
        source = tile.panel + tile.runs[run].depth * tile.product.right.width
        for _ in range(tile.runs[run].length):
            for column in range(columns):
                weights[column][depth] = source[column]
            source, depth = source + tile.product.right.width, depth + 1
    while rows > 0:
        for column in range(columns // 4):
            dot_rows(tile, weights[4 * column], results, 4 * column, 4)
        for column in range(columns - columns % 4, columns):
            dot_rows(tile, weights[column], results, column, 1)
        for row in range(DOT_ROWS):
            sums[row][0] = load_part(results[row], columns)
        store_rows(tile, sums, rows, DOT_ROWS, 1, False)
        rows -= DOT_ROWS
        tile.left_rows += DOT_ROWS
        tile.output_rows += DOT_ROWS


cdef void (*tiles_by_width[4])(Tile*, int64_t) noexcept nogil
tiles_by_width[:] = [run_tiles_1, run_tiles_2, run_tiles_3, run_tiles_4]


cdef void run_block(Tile* tile, int64_t rows) noexcept nogil:
    cdef int64_t dot_work = tile.column_count * (tile.depth // LANES + tile.run_count + 6)
    cdef bint is_narrow = 2 * tile.column_count <= LANES and 4 * dot_work < 3 * tile.depth
    if is_narrow and rows >= 16 and tile.product.left_step == 1:
        run_dots(tile, rows)
    else:
        tiles_by_width[(tile.column_count - 1) // LANES](tile, rows)


cdef void run_bfloat_block(Tile* tile, int64_t rows) noexcept nogil:
    if LANES < 16:
        return
    if tile.column_count > 3 * LANES:
        run_tiles(tile, rows, 4, BFLOAT_DOT)
    elif tile.column_count > 2 * LANES:
        run_tiles(tile, rows, 3, BFLOAT_DOT)
    elif tile.column_count > LANES:
        run_tiles(tile, rows, 2, BFLOAT_DOT)
    else:
        run_tiles(tile, rows, 1, BFLOAT_DOT)
