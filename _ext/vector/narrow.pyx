"""The tiles of the matrix multiply in integers. See narrow.pxd."""

from libc.string cimport memcpy

from tensorlet._ext.vector.dots cimport (
    BYTE_DOT, BYTE_PRODUCTS, LOWEST_DOT_BYTE, SHORT_DOT, SHORT_PRODUCTS, flush_subnormals,
    restore_subnormals,
)
from tensorlet._ext.vector.epilogue cimport Epilogue, Terms, apply_terms, finish, terms_of
from tensorlet._ext.vector.gemm cimport multiply, multiply_by
from tensorlet._ext.vector.lanes cimport (
    LINE, PANEL_VECTORS, REGISTERS, bits, load, load_up_to, prefetch, splat, store_up_to, to_float,
)
from tensorlet._ext.vector.tiles cimport MOST_TILE_ROWS, advance, sum_rows, tile_height

from tensorlet._ext.cpu import has_dot_products, has_short_products
from tensorlet._ext.vector import CHOSEN

cdef struct Sums:  # of one tile, with what turns them into floats
    vec integers[MOST_TILE_ROWS][4]
    Grid grids[MOST_TILE_ROWS]
    int rows
    const float* steps
    bint starts_block

cdef bint HAS_DOT = has_dot_products(CHOSEN)

PRECISIONS = {"bfloat16"} if has_short_products() else set()
"""Those that are faster than float32 here."""
if HAS_DOT or has_short_products():
    PRECISIONS.add("int8")


cdef ByteRange left_bytes() noexcept nogil:
    return ByteRange(LOWEST_DOT_BYTE, LOWEST_DOT_BYTE + 255) if HAS_DOT else ByteRange(0, 127)


cdef inline int sum_tile(
    const Tile* tile, vec results[][4], int rows, int vectors, int instruction
) noexcept nogil:
    cdef vec sums[MOST_TILE_ROWS][4]
    cdef int row, vector
    sum_rows(tile, sums, rows, vectors, instruction)
    for row in range(rows):
        for vector in range(vectors):
            results[row][vector] = sums[row][vector]
    return rows


cdef inline int sum_any_height(
    const Tile* tile, vec sums[][4], int64_t rows, int vectors, int instruction
) noexcept nogil:
    if rows > 4 and (instruction != BYTE_PRODUCTS or REGISTERS > 16):  # or it lacks one register
        return sum_tile(tile, sums, tile_height(vectors), vectors, instruction)
    if rows > 2:
        return sum_tile(tile, sums, 4, vectors, instruction)
    return sum_tile(tile, sums, 2, vectors, instruction)


cdef inline int sum_any_tile(
    const Tile* tile, vec sums[][4], int64_t rows, int instruction
) noexcept nogil:
    if tile.column_count > (PANEL_VECTORS - 1) * LANES:
        return sum_any_height(tile, sums, rows, PANEL_VECTORS, instruction)
    if PANEL_VECTORS > 2 and tile.column_count > 2 * LANES:
        return sum_any_height(tile, sums, rows, 3, instruction)
    if PANEL_VECTORS > 2 and tile.column_count > LANES:
        return sum_any_height(tile, sums, rows, 2, instruction)
    return sum_any_height(tile, sums, rows, 1, instruction)


cdef int sum_short_products(const Tile* tile, int64_t rows, vec sums[][4]) noexcept nogil:
    return sum_any_tile(tile, sums, rows, SHORT_PRODUCTS)


cdef int sum_short_dots(const Tile* tile, int64_t rows, vec sums[][4]) noexcept nogil:
    return sum_any_tile(tile, sums, rows, SHORT_DOT)


cdef int sum_byte_products(const Tile* tile, int64_t rows, vec sums[][4]) noexcept nogil:
    return sum_any_tile(tile, sums, rows, BYTE_PRODUCTS)


cdef int sum_byte_dots(const Tile* tile, int64_t rows, vec sums[][4]) noexcept nogil:
    return sum_any_tile(tile, sums, rows, BYTE_DOT)


cdef int (*sum_shorts)(const Tile*, int64_t, vec[][4]) noexcept nogil
cdef int (*sum_bytes)(const Tile*, int64_t, vec[][4]) noexcept nogil
sum_shorts = sum_short_dots if HAS_DOT else sum_short_products
sum_bytes = sum_byte_dots if HAS_DOT else sum_byte_products


cdef int sum_integers(const Tile* tile, int64_t rows, vec sums[][4]) noexcept nogil:
    if tile.product.right.format == BYTES:
        return min(sum_bytes(tile, rows, sums), rows)
    return min(sum_shorts(tile, rows, sums), rows)


cdef inline void store_vectors(
    const Tile* tile, const Sums* sums, int first, int vectors, int64_t lanes, bint continues,
    bint is_last,
) noexcept nogil:
    """Goes along each row, which is the order that the processor foresees."""
    cdef int64_t offset, column = tile.column + first * LANES
    cdef const int64_t* offsets = tile.output_rows
    cdef float* output = tile.product.output
    cdef Epilogue epilogue = tile.epilogue[0]
    cdef Terms terms[4]
    cdef vec steps[4]
    cdef vec weights[4]
    cdef vec total, zero, step
    cdef int row, vector
    for vector in range(vectors):
        offset = (first + vector) * LANES
        terms[vector] = terms_of(&epilogue, tile.column + offset, lanes)
        steps[vector], weights[vector] = load(sums.steps + offset), splat(0)
        if sums.starts_block:
            weights[vector] = load(sums.steps + offset + tile.product.right.width)
    for row in range(sums.rows):
        offset = offsets[row] + column
        zero, step = splat(sums.grids[row].zero), splat(sums.grids[row].step)
        for vector in range(vectors):
            total = to_float(bits(sums.integers[row][first + vector])) - zero * weights[vector]
            total = total * step * steps[vector]
            if continues:
                total += load_up_to(output + offset, lanes)
            if is_last:
                finish(&epilogue, apply_terms(terms[vector], total), output, offset, lanes)
            else:
                store_up_to(output + offset, total, lanes)
            offset += LANES


cdef inline void store_tile(
    const Tile* tile, const Sums* sums, bint continues, bint is_last
) noexcept nogil:
    cdef int vector, whole = tile.column_count // LANES
    if whole == PANEL_VECTORS:
        store_vectors(tile, sums, 0, PANEL_VECTORS, LANES, continues, is_last)
        return
    for vector in range(whole):
        store_vectors(tile, sums, vector, 1, LANES, continues, is_last)
    if tile.column_count % LANES:
        store_vectors(tile, sums, whole, 1, tile.column_count % LANES, continues, is_last)


cdef inline void fetch_outputs(const Tile* tile, int64_t rows) noexcept nogil:
    """A tile of integers is summed too quickly to hide the wait for the lines that it writes."""
    cdef const float* residual = tile.epilogue.residual
    cdef int64_t row, offset
    cdef int line
    for row in range(min(rows, tile_height(PANEL_VECTORS))):
        for line in range((PANEL_VECTORS * LANES + LINE - 1) // LINE):
            offset = tile.output_rows[row] + tile.column + line * LINE
            prefetch(tile.product.output + offset, 1, 3)
            if residual != NULL:
                prefetch(residual + offset, 0, 3)


cdef void run_split_row(Tile* tile, Sums* sums, const Grid* grid, bint is_last) noexcept nogil:
    """The two rows of a tile are the parts of one."""
    cdef const AnyProduct* job = <const AnyProduct*>tile.product
    cdef int64_t[2] parts = [0, job.weights.tap_words]
    tile.left_rows = parts
    sum_integers(tile, 2, sums.integers)
    sums.rows, sums.grids[0] = 1, grid[0]
    store_tile(tile, sums, tile.continues, False)
    sums.grids[0] = grid[job.grids_per_row]
    memcpy(sums.integers[0], sums.integers[1], sizeof(sums.integers[0]))
    store_tile(tile, sums, True, is_last)


cdef inline void run_tiles(Tile* tile, int64_t rows) noexcept nogil:
    cdef const AnyProduct* job = <const AnyProduct*>tile.product
    cdef const Packed* words = &job.product.right
    cdef int64_t block = tile.runs.depth // words.block_depth
    cdef int64_t shared = tile.first_row % job.rows_per_grid
    cdef const Grid* grid = job.grids + tile.first_row // job.rows_per_grid * job.grids_per_row
    cdef bint is_last = tile.epilogue == &job.product.epilogue
    cdef Sums sums
    cdef int row, vector
    grid += block if job.grids_per_row > 1 else 0
    sums.steps = steps_at(words, &job.weights, tile.column, block)
    sums.starts_block = tile.runs.depth == block * words.block_depth
    for vector in range(2 * PANEL_VECTORS):
        prefetch(sums.steps + vector * LANES, 0, 3)
    if job.is_split:
        run_split_row(tile, &sums, grid, is_last)
        return
    while rows:
        fetch_outputs(tile, rows)
        sums.rows = sum_integers(tile, rows, sums.integers)
        for row in range(sums.rows):
            sums.grids[row], shared = grid[0], shared + 1
            if shared == job.rows_per_grid:
                grid, shared = grid + job.grids_per_row, 0
        if is_last and tile.continues:
            store_tile(tile, &sums, True, True)
        elif is_last:
            store_tile(tile, &sums, False, True)
        else:
            store_tile(tile, &sums, tile.continues, False)
        rows -= sums.rows
        advance(tile, sums.rows)


cdef void run_block(Tile* tile, int64_t rows) noexcept nogil:
    cdef unsigned mode = flush_subnormals()
    run_tiles(tile, rows)
    restore_subnormals(mode)


cdef void multiply_any(Call* call, const AnyProduct* product) noexcept nogil:
    if product.product.right.format == FLOATS:
        multiply(call, &product.product)
    else:
        multiply_by(call, &product.product, run_block)
