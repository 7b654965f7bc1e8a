"""Matrix multiply: packing, and blocks that fit the caches. See gemm.pxd."""

from tensorlet._ext.threads cimport WORTH_SHARING, even_parts, parallel_for, part_start
from tensorlet._ext.vector.activation cimport activate_rows
from tensorlet._ext.vector.epilogue cimport keeps_sums, no_epilogue
from tensorlet._ext.vector.lanes cimport LINE, load, load_up_to, splat, store, transpose, vec
from tensorlet._ext.vector.skipping cimport (
    GROUP_VECTORS, MOST_GROUP_ROWS, is_worth_skipping, run_group,
)
from tensorlet._ext.vector.tiles cimport run_block, tile_height

cdef enum:
    MOST_BLOCK_RUNS = 64
    LEAST_BLOCK_ROWS = 16
    USUAL_BLOCK_ROWS = 56
    CACHED_FLOATS = 96 << 10
    BYTES_A_NANOSECOND = 10  # that one core fetches from beyond its own cache
    FETCHED_AHEAD = 4096  # floats; smaller weights are likely to be in the cache already

cdef struct Blocks:
    const Product* product
    BlockLoop loop
    bint skips_zeros
    int64_t width  # of a panel or, when zeros are skipped, of a group
    int64_t first_panel
    int64_t panels
    int64_t grain  # the rows of a tile
    int64_t tiles
    int64_t count  # of blocks, which share the tiles evenly

cdef struct RowList:
    int64_t first
    int64_t count
    int64_t left[MOST_BLOCK_ROWS + 3]
    int64_t output[MOST_BLOCK_ROWS + 3]

cdef Epilogue NO_EPILOGUE = no_epilogue()


cdef inline void pack_square(
    float* target, int64_t width, const float* source, int64_t rows, int64_t columns,
    int64_t depth_stride, int64_t column_stride,
) noexcept nogil:
    """Up to LANES rows of one vector, of which `columns` lanes exist and the rest are zero."""
    cdef vec square[LANES]
    cdef int row, column
    if column_stride == 1:
        for row in range(rows):
            store(target + row * width, load_up_to(source + row * depth_stride, columns))
    elif depth_stride == 1 and rows == LANES:
        for column in range(LANES):
            square[column] = load(source + column * column_stride) if column < columns else splat(0)
        transpose(square)
        for row in range(LANES):
            store(target + row * width, square[row])
    else:
        for row in range(rows):
            store(target + row * width, splat(0))
            for column in range(min(columns, LANES)):
                target[row * width + column] = source[row * depth_stride + column * column_stride]


cdef void pack(
    const Packed* target, int64_t first, int64_t stop, int64_t depth, int64_t length,
    const float* source, int64_t depth_stride, int64_t column_stride,
) noexcept nogil:
    cdef int64_t band, row, panel, vector, column, width = target.width
    for band in range((length + LANES - 1) // LANES):
        row = band * LANES
        for panel in range(first, stop):
            for vector in range(width // LANES):
                column = panel * width + vector * LANES
                pack_square(
                    target.data + (panel * target.depth + depth + row) * width + vector * LANES,
                    width, source + row * depth_stride + column * column_stride,
                    min(length - row, LANES), max(target.columns - column, 0),
                    depth_stride, column_stride,
                )


cdef inline int ahead_step(const Packed* right, int rows) noexcept nogil:
    """In floats, so that the tiles of a block fetch all of the next one between them."""
    return min(<int>(8 * right.width) // rows + 1, LINE)


cdef void run_panel(
    const Blocks* blocks, int64_t column, int64_t columns, const RowList* rows
) noexcept nogil:
    """Takes the panel a block at a time, splitting and grouping runs to fill each."""
    cdef const Product* product = blocks.product
    cdef const Packed* right = &product.right
    cdef Run runs[MOST_BLOCK_RUNS]
    cdef Run* run = NULL
    cdef int64_t next_run = 0, done = 0, stop, start = column - column % right.width
    cdef Tile tile
    tile.product, tile.runs, tile.continues = product, runs, False
    tile.column, tile.column_count = column, columns
    tile.panel = right.data + start * right.depth + tile.column - start
    while next_run < product.run_count:
        tile.run_count, tile.depth, stop = 0, 0, right.block_depth
        if product.runs[next_run].depth + done >= stop:
            stop *= (product.runs[next_run].depth + done) // stop + 1
        while tile.run_count < MOST_BLOCK_RUNS and next_run < product.run_count:
            if product.runs[next_run].depth + done >= stop:
                break
            run = &runs[tile.run_count]
            run[0] = product.runs[next_run]
            run.offset += done * product.left_step
            run.depth += done
            run.length = min(run.length - done, stop - run.depth)
            tile.run_count += 1
            tile.depth += run.length
            done += run.length
            if done == product.runs[next_run].length:
                next_run, done = next_run + 1, 0
        tile.epilogue = &product.epilogue if next_run == product.run_count else &NO_EPILOGUE
        tile.is_plain = tile.column_count % LANES == 0 and not tile.continues
        tile.is_plain &= tile.epilogue.residual == NULL
        tile.is_bare = tile.is_plain and keeps_sums(tile.epilogue)
        tile.first_row = rows.first
        tile.left_rows = &rows.left[0]
        tile.output_rows = &rows.output[0]
        tile.ahead, tile.ahead_step = tile.panel, 0
        if right.depth * right.columns >= FETCHED_AHEAD:
            tile.ahead = tile.panel + (run.depth + run.length) * right.width
            tile.ahead_step = ahead_step(right, rows.count)
        blocks.loop(&tile, rows.count)
        tile.continues = True


cdef inline void list_rows(
    const Rows* rows, int64_t first, int64_t count, RowList* listed
) noexcept nogil:
    """Repeats the last row to fill a tile, which then computes it more than once."""
    cdef int64_t* left = listed.left
    cdef int64_t* output = listed.output
    listed.first, listed.count = first, count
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


cdef void run_panels(
    const Blocks* blocks, int64_t first, int64_t stop, const RowList* rows
) noexcept nogil:
    cdef const Product* product = blocks.product
    cdef int64_t start = max(first * blocks.width, product.first_column), column = start, panel, end
    for panel in range(first, stop):
        end = min((panel + 1) * blocks.width, product.stop_column)
        if blocks.skips_zeros:
            run_group(product, column, end - column, rows.left, rows.output, rows.count)
        else:
            run_panel(blocks, column, end - column, rows)
        column = end
    if product.epilogue.activation != NULL:
        activate_rows(
            product.epilogue.activation, product.output + start, rows.output, rows.count,
            column - start,
        )


cdef inline int64_t first_row(const Blocks* blocks, int64_t block) noexcept nogil:
    cdef int64_t tile = part_start(blocks.tiles, block, blocks.count)
    return min(tile * blocks.grain, blocks.product.rows.count)


cdef void run_blocks(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """An item is one panel of one block of rows."""
    cdef const Blocks* blocks = <const Blocks*>context
    cdef RowList listed
    cdef int64_t block = start // blocks.panels, skipped = start % blocks.panels
    cdef int64_t rows, panel, panels, first = first_row(blocks, block)
    while start < stop:
        rows = first_row(blocks, block + 1) - first
        panel, panels = blocks.first_panel + skipped, min(blocks.panels - skipped, stop - start)
        list_rows(&blocks.product.rows, first, rows, &listed)
        run_panels(blocks, panel, panel + panels, &listed)
        start, block, first, skipped = start + panels, block + 1, first + rows, 0


cdef void multiply_each(
    Product product, int64_t count, int64_t left_pitch, int64_t output_pitch
) noexcept nogil:
    cdef RowList listed
    cdef const Packed* right = &product.right
    cdef int64_t panel, rows = product.rows.count, step = ahead_step(right, rows)
    cdef int64_t columns = (right.columns + LANES - 1) // LANES * LANES
    cdef Tile tile
    list_rows(&product.rows, 0, rows, &listed)
    tile.product, tile.runs, tile.run_count, tile.depth = &product, product.runs, 1, right.depth
    tile.is_bare = True
    for _ in range(count):
        for panel in range(right.panels):
            tile.column = panel * right.width
            tile.left_rows, tile.output_rows = listed.left, listed.output
            tile.column_count = min(right.width, columns - tile.column)
            tile.panel = right.data + tile.column * right.depth
            tile.ahead, tile.ahead_step = tile.panel + right.depth * right.width, step
            run_block(&tile, rows)
        product.left += left_pitch
        product.right.data += packed_size(right)
        product.output += output_pitch


cdef int64_t count_blocks(const Blocks* blocks, int64_t depth, int threads) noexcept nogil:
    """Into how many blocks to cut the rows."""
    cdef int64_t rows = blocks.product.rows.count, most = USUAL_BLOCK_ROWS
    cdef bint weights_stream = depth * blocks.panels * blocks.width > CACHED_FLOATS
    if blocks.skips_zeros:
        most = MOST_GROUP_ROWS
    elif blocks.width == LANES and rows > 2 * MOST_BLOCK_ROWS:
        most = MOST_BLOCK_ROWS
    elif weights_stream:  # so they are worth reusing for as many rows as the cache holds
        most = min(CACHED_FLOATS // min(depth, BLOCK_DEPTH), MOST_BLOCK_ROWS)
    # Blocks aim a tile below the limit, so that one odd tile does not add a block.
    cdef int64_t tiles = most // blocks.grain - 1
    cdef int64_t count = max((blocks.tiles + tiles - 2) // tiles, 1)
    # A thread that keeps its rows from layer to layer finds them in its cache.
    cdef bint panels_share_out = blocks.panels % threads == 0 or blocks.panels > 8 * threads
    if count == 1 and weights_stream and panels_share_out:
        return 1
    return max(count, min(even_parts(count, 1, threads), rows // LEAST_BLOCK_ROWS))


cdef void multiply(Call* call, const Product* product) noexcept nogil:
    multiply_by(call, product, run_block)


cdef void multiply_by(Call* call, const Product* product, BlockLoop loop) noexcept nogil:
    cdef int64_t rows = product.rows.count, depth = 0, run
    cdef Blocks blocks
    if rows == 0 or product.first_column == product.stop_column:
        return
    for run in range(product.run_count):
        depth += product.runs[run].length
    blocks.product, blocks.loop = product, loop
    blocks.skips_zeros = is_worth_skipping(product, depth)
    blocks.width = GROUP_VECTORS * LANES if blocks.skips_zeros else product.right.width
    blocks.first_panel = product.first_column // blocks.width
    blocks.panels = (product.stop_column - 1) // blocks.width + 1 - blocks.first_panel
    blocks.grain = tile_height(product.right.width // LANES)
    blocks.tiles = (rows + blocks.grain - 1) // blocks.grain
    cdef double cost = multiply_time(rows, depth, blocks.width)
    if product.right.format != FLOATS:  # only models too large for the cache are narrow
        cost = max(cost, depth * blocks.width * 4.0 / BYTES_A_NANOSECOND)
    cdef bint is_shared = call != NULL and cost * blocks.panels > WORTH_SHARING
    blocks.count = count_blocks(&blocks, depth, call.threads if is_shared else 1)
    if call == NULL:
        run_blocks(&blocks, 0, blocks.count * blocks.panels, 0)
    else:
        parallel_for(call, run_blocks, &blocks, blocks.count * blocks.panels, cost / blocks.count)
