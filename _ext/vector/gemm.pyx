"""Matrix multiply: register tiles within cache blocks. See gemm.pxd."""

from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport clamps, scale_of, shift_of
from tensorlet._ext.vector.lanes cimport (
    clamp, load, load_up_to, prefetch, splat, store, store_up_to, vec,
)

cdef enum:
    MOST_TILE_ROWS = 8
    ROW_GRAIN = 24  # a multiple of every tile height
    MOST_BLOCK_ROWS = 10 * ROW_GRAIN
    MOST_BLOCK_RUNS = 64
    BLOCK_DEPTH = 768  # a block of one panel, and the next, stay in L2 beside the left rows
    CACHED_FLOATS = 96 << 10
    LINE = 16  # floats in a cache line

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
    bint finishes
    const float* ahead  # weights to fetch for later, a line for each step of depth
    int64_t ahead_step

cdef struct Blocks:
    const Product* product
    int64_t rows
    int64_t first_panel
    int64_t direction
    int64_t panels
    bint streams  # the right operand is too large to stay in the cache


cdef void pack(
    const Packed* target, int64_t first, int64_t stop, int64_t depth, int64_t length,
    const float* source, int64_t depth_stride, int64_t column_stride,
) noexcept nogil:
    cdef int64_t panel, band, row, column, count, vector, width = target.width
    cdef const float* start
    cdef float* rows
    # Bands of rows keep both the strided side and the dense side within a few cache lines.
    for band in range((length + LINE - 1) // LINE):
        for panel in range(first, stop):
            rows = target.data + (panel * target.depth + depth) * width
            start = source + panel * width * column_stride
            count = min(width, target.columns - panel * width)
            for row in range(band * LINE, min(band * LINE + LINE, length)):
                for vector in range(width // LANES):
                    column = vector * LANES
                    store(rows + row * width + column, splat(0) if (
                        column_stride != 1 or column >= count
                    ) else load_up_to(start + row * depth_stride + column, count - column))
                for column in range(count if column_stride != 1 else 0):
                    rows[row * width + column] = start[row * depth_stride + column * column_stride]


cdef inline void sum_rows(const Tile* tile, vec sums[][4], int rows, int vectors) noexcept nogil:
    cdef const float* left[MOST_TILE_ROWS]
    cdef const float* weights
    cdef const float* ahead = tile.ahead
    cdef vec columns[4]
    cdef vec factor
    cdef int64_t run, position, width = tile.product.right.width, step = tile.product.left_step
    cdef int64_t ahead_step = tile.ahead_step
    cdef int row, vector
    for row in range(rows):
        left[row] = tile.product.left + tile.left_rows[row]
    for run in range(tile.run_count):
        weights = tile.panel + tile.runs[run].depth * width
        position = tile.runs[run].offset
        for _ in range(tile.runs[run].length):
            for vector in range(vectors):
                columns[vector] = load(weights + vector * LANES)
            for row in range(rows):
                factor = splat(left[row][position])
                for vector in range(vectors):
                    sums[row][vector] += factor * columns[vector]
            if vectors * 16 >= REGISTERS + vectors:
                prefetch(ahead, 0, 2)
                ahead += ahead_step
            weights += width
            position += step


cdef inline void sum_one_row(const Tile* tile, vec sums[][4], int vectors) noexcept nogil:
    """Interleaves partial sums, since one row gives too few to cover the latency of a multiply."""
    cdef int ways = 4 if vectors <= 2 else 2
    cdef int64_t run, length, width = tile.product.right.width, step = tile.product.left_step
    cdef const float* left
    cdef const float* weights
    cdef int way, vector
    for run in range(tile.run_count):
        weights = tile.panel + tile.runs[run].depth * width
        left = tile.product.left + tile.left_rows[0] + tile.runs[run].offset
        length = tile.runs[run].length
        while length >= ways:
            for way in range(ways):
                for vector in range(vectors):
                    sums[way][vector] += splat(left[0]) * load(weights + vector * LANES)
                left, weights = left + step, weights + width
            length -= ways
        for _ in range(length):
            for vector in range(vectors):
                sums[0][vector] += splat(left[0]) * load(weights + vector * LANES)
            left, weights = left + step, weights + width
    for way in range(1, ways):
        for vector in range(vectors):
            sums[0][vector] += sums[way][vector]


cdef inline int64_t lanes_of(const Tile* tile, int vector, int vectors) noexcept nogil:
    return LANES if vector < vectors - 1 else tile.column_count - vector * LANES


cdef inline void add_rows(
    const Tile* tile, const float* terms, vec sums[][4], int rows, int vectors
) noexcept nogil:
    cdef const float* source
    cdef int row, vector
    for row in range(rows):
        source = terms + tile.output_rows[row] + tile.column
        for vector in range(vectors):
            sums[row][vector] += load_up_to(source, lanes_of(tile, vector, vectors))
            source += LANES


cdef inline void finish_rows(const Tile* tile, vec sums[][4], int rows, int vectors) noexcept nogil:
    """As `epilogue.finish`, but with each test made once for the whole tile."""
    cdef const Epilogue* epilogue = &tile.product.epilogue
    cdef vec scale, shift, low = splat(epilogue.low), high = splat(epilogue.high)
    cdef int64_t lanes
    cdef int row, vector
    for vector in range(vectors):
        lanes = lanes_of(tile, vector, vectors)
        scale = scale_of(epilogue, tile.column + vector * LANES, lanes)
        shift = shift_of(epilogue, tile.column + vector * LANES, lanes)
        for row in range(rows):
            sums[row][vector] = sums[row][vector] * scale + shift
    if epilogue.residual != NULL:
        add_rows(tile, epilogue.residual, sums, rows, vectors)
    if clamps(epilogue):
        for row in range(rows):
            for vector in range(vectors):
                sums[row][vector] = clamp(sums[row][vector], low, high)


cdef inline void store_rows(
    const Tile* tile, vec sums[][4], int rows, int vectors, int64_t last_lanes
) noexcept nogil:
    cdef const int64_t* offsets = tile.output_rows
    cdef float* output = tile.product.output + tile.column
    cdef float* target
    cdef int row, vector
    for row in range(rows):
        target = output + offsets[row]
        for vector in range(vectors - 1):
            store(target + vector * LANES, sums[row][vector])
        store_up_to(target + (vectors - 1) * LANES, sums[row][vectors - 1], last_lanes)


cdef inline void run_tile(const Tile* tile, int rows, int vectors) noexcept nogil:
    """`rows` and `vectors` are constants wherever this is inlined, so the sums are registers."""
    cdef vec sums[MOST_TILE_ROWS][4]
    cdef int row, vector
    for row in range(max(rows, 4)):
        for vector in range(vectors):
            sums[row][vector] = splat(0)
    if rows == 1:
        sum_one_row(tile, sums, vectors)
    else:
        sum_rows(tile, sums, rows, vectors)
    if tile.continues:
        add_rows(tile, tile.product.output, sums, rows, vectors)
    if tile.finishes:
        finish_rows(tile, sums, rows, vectors)
    if tile.column_count == vectors * LANES:
        store_rows(tile, sums, rows, vectors, LANES)
    else:
        store_rows(tile, sums, rows, vectors, tile.column_count % LANES)


cdef inline void run_tiles(Tile* tile, int64_t rows, int vectors) noexcept nogil:
    """Walks down a block of rows. The first tiles share out the fetching of the next weights."""
    cdef int height = 6 if 8 * vectors == REGISTERS else MOST_TILE_ROWS
    cdef int64_t fetching = tile.product.right.width // LINE
    while rows > 4:
        run_tile(tile, height, vectors)
        rows -= height
        tile.left_rows += height
        tile.output_rows += height
        tile.ahead += tile.depth * tile.ahead_step
        fetching -= 1
        if fetching <= 0:
            tile.ahead, tile.ahead_step = tile.panel, 0
    if rows > 2:
        run_tile(tile, 4, vectors)
    elif rows == 2:
        run_tile(tile, 2, vectors)
    elif rows == 1:
        run_tile(tile, 1, vectors)


cdef void run_tiles_1(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, 1)


cdef void run_tiles_2(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, 2)


cdef void run_tiles_3(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, min(3, REGISTERS // 8))


cdef void run_tiles_4(Tile* tile, int64_t rows) noexcept nogil:
    run_tiles(tile, rows, min(4, REGISTERS // 8))


cdef void (*tiles_by_width[4])(Tile*, int64_t) noexcept nogil
tiles_by_width[:] = [run_tiles_1, run_tiles_2, run_tiles_3, run_tiles_4]


cdef void run_panel(
    const Blocks* blocks, int64_t panel, const int64_t* left, const int64_t* output, int64_t rows
) noexcept nogil:
    """Takes the depth a block at a time, splitting and grouping runs to fill each."""
    cdef const Product* product = blocks.product
    cdef const Packed* right = &product.right
    cdef Run runs[MOST_BLOCK_RUNS]
    cdef Run* run = NULL
    cdef int64_t next_run = 0, done = 0, room, start = panel * right.width
    cdef Tile tile
    tile.product, tile.runs, tile.continues, tile.finishes = product, runs, False, False
    tile.column = max(start, product.first_column)
    tile.column_count = min(start + right.width, product.stop_column) - tile.column
    tile.panel = right.data + start * right.depth + tile.column - start
    while not tile.finishes:
        tile.run_count, room = 0, BLOCK_DEPTH
        while room and tile.run_count < MOST_BLOCK_RUNS and next_run < product.run_count:
            run = &runs[tile.run_count]
            run[0] = product.runs[next_run]
            run.offset += done * product.left_step
            run.depth, run.length = run.depth + done, min(run.length - done, room)
            tile.run_count += 1
            room -= run.length
            done += run.length
            if done == product.runs[next_run].length:
                next_run, done = next_run + 1, 0
        tile.finishes, tile.depth = next_run == product.run_count, BLOCK_DEPTH - room
        tile.left_rows, tile.output_rows, tile.ahead, tile.ahead_step = left, output, tile.panel, 0
        if blocks.streams and run != NULL:
            tile.ahead, tile.ahead_step = tile.panel + (run.depth + run.length) * right.width, LINE
        tiles_by_width[(tile.column_count - 1) // LANES](&tile, rows)
        tile.continues = True


cdef inline void list_rows(
    const Rows* rows, int64_t first, int64_t count, int64_t* left, int64_t* output
) noexcept nogil:
    """Repeats the last row to fill a tile, which then computes and stores it more than once."""
    cdef int last = max(rows.rank - 1, 0)
    cdef int64_t left_stride = rows.left_strides[last], output_stride = rows.output_strides[last]
    cdef int64_t index, length = count, done = 0, left_start, output_start
    while done < count:
        locate(rows, first + done, &left_start, &output_start)
        if last:
            length = min(count - done, rows.sizes[last] - (first + done) % rows.sizes[last])
        for index in range(length):
            left[done + index] = left_start + index * left_stride
            output[done + index] = output_start + index * output_stride
        done += length
    for index in range(count, count + 3):
        left[index], output[index] = left[count - 1], output[count - 1]


cdef void run_blocks(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is one panel of one block of rows."""
    cdef const Blocks* blocks = <const Blocks*>context
    cdef int64_t left[MOST_BLOCK_ROWS + 3]
    cdef int64_t output[MOST_BLOCK_ROWS + 3]
    cdef int64_t first = start // blocks.panels * blocks.rows, panel = start % blocks.panels
    cdef int64_t item, rows = 0
    for item in range(start, stop):
        if item == start or panel == 0:
            rows = min(blocks.rows, blocks.product.rows.count - first)
            list_rows(&blocks.product.rows, first, rows, left, output)
        run_panel(blocks, blocks.first_panel + panel * blocks.direction, left, output, rows)
        panel += 1
        if panel == blocks.panels:
            first, panel = first + blocks.rows, 0


cdef void multiply(Call* call, const Product* product) noexcept nogil:
    cdef int64_t rows = product.rows.count, width = product.right.width, depth = 0, run, count = 1
    cdef Blocks blocks
    if rows == 0 or product.first_column == product.stop_column:
        return
    for run in range(product.run_count):
        depth += product.runs[run].length
    blocks.product, blocks.rows = product, rows
    blocks.first_panel = product.first_column // width
    blocks.panels = (product.stop_column - 1) // width + 1 - blocks.first_panel
    blocks.streams = rows > 1 and depth * blocks.panels * width > CACHED_FLOATS
    blocks.direction = 1
    if call != NULL and rows <= 2:
        # A loop that meets the same weights again starts with those that are still in the cache.
        call.goes_backwards = not call.goes_backwards
        if call.goes_backwards:
            blocks.first_panel, blocks.direction = blocks.first_panel + blocks.panels - 1, -1
    if rows > ROW_GRAIN:
        # Weights that stream are worth reusing for as many rows as the cache holds.
        blocks.rows = 2 * ROW_GRAIN
        if blocks.streams:
            blocks.rows = min(MOST_BLOCK_ROWS, CACHED_FLOATS // min(depth, BLOCK_DEPTH) + ROW_GRAIN)
            blocks.rows -= blocks.rows % ROW_GRAIN
        count = (rows + blocks.rows - 1) // blocks.rows
        blocks.rows = ((rows + count - 1) // count + ROW_GRAIN - 1) // ROW_GRAIN * ROW_GRAIN
        count = (rows + blocks.rows - 1) // blocks.rows
    if call == NULL:
        run_blocks(&blocks, 0, count * blocks.panels, 0)
    else:
        parallel_for(
            call, run_blocks, &blocks, count * blocks.panels,
            multiply_time(min(rows, blocks.rows), depth, width),
        )
