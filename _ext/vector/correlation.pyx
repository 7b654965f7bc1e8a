"""The float32 gradient of a convolution's filters, and so of a dense layer's weights.

It is a matrix product along the pixels, with a row for each channel of each tap. Unlike in a layer,
neither operand is packed beforehand, and the result is often larger than both. So each thread
packs what it needs as it goes, and writes the result in order, fetching it while it sums.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED
from tensorlet._ext.memory cimport scratch
from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.threads cimport WORTH_SHARING, part_start
from tensorlet._ext.vector.epilogue cimport no_epilogue
from tensorlet._ext.vector.gemm cimport (
    Packed, Product, Run as Stretch, add_loop, multiply, multiply_time, no_rows, packed_layout,
)
from tensorlet._ext.vector.lanes cimport (
    LANES, LINE, PANEL_VECTORS, equal, lane_bits, load, load_up_to, prefetch, splat, store,
    store_up_to, transpose, vec,
)
from tensorlet._ext.vector.skipping cimport is_worth_skipping
from tensorlet._ext.vector.taps cimport (
    FILTERS, Job, Run, Sliding, correlate, find_run, rows_of_results, share_of,
)

cdef enum:
    BLOCK_PIXELS = 256
    PITCH = BLOCK_PIXELS + LINE  # of gathered rows, which keeps them out of each other's cache sets
    GROUP_ROWS = 96  # whole tiles, and whole vectors
    GATHERED_FLOATS = (GROUP_ROWS + LANES) * PITCH
    PACKED_FLOATS = 96 << 10  # these stay in the second-level cache
    WIDEST_PANEL = PANEL_VECTORS * LANES
    MOST_TILE_ROWS = 8

cdef struct Range:
    int64_t first
    int64_t stop

cdef struct Plan:  # a thread takes one band of the rows, one strip of the columns, and one part
    Job job
    int64_t rows
    int64_t pixels
    int64_t bands
    int64_t strips
    int64_t room  # floats of `memory` for each thread
    float* memory

cdef struct Tile:
    const float* left
    const float* right
    int64_t depth
    int64_t width  # of the panel
    float* output
    int64_t pitch  # of the output
    int64_t rows
    int64_t columns
    bint continues  # the output holds the sums of earlier pixels

ctypedef void (*TileLoop)(const Tile* tile) noexcept nogil


cdef inline int tile_height(int vectors) noexcept nogil:
    return 6 if vectors == PANEL_VECTORS else MOST_TILE_ROWS


cdef inline void run_tile(const Tile* tile, int vectors) noexcept nogil:
    cdef const float* left = tile.left
    cdef const float* right = tile.right
    cdef float* output = tile.output
    cdef int64_t lanes, step = 0, depth = tile.depth, width = tile.width, pitch = tile.pitch
    cdef int64_t rows = tile.rows, last_lanes = tile.columns - (vectors - 1) * LANES
    cdef bint continues = tile.continues
    cdef int row, vector
    cdef vec sums[MOST_TILE_ROWS][4]
    cdef vec columns[4]
    for row in range(tile_height(vectors)):
        for vector in range(vectors):
            sums[row][vector] = splat(0)
    while True:
        if step < rows:
            for vector in range(vectors):
                prefetch(output + step * pitch + vector * LANES, 1, 2)
        for vector in range(vectors):
            columns[vector] = load(right + vector * LANES)
        for row in range(tile_height(vectors)):
            for vector in range(vectors):
                sums[row][vector] += splat(left[row * PITCH + step]) * columns[vector]
        right, step = right + width, step + 1
        if step == depth:
            break
    for row in range(tile_height(vectors)):
        if row == rows:
            return
        for vector in range(vectors):
            lanes = LANES if vector < vectors - 1 else last_lanes
            if continues:
                sums[row][vector] += load_up_to(output + row * pitch + vector * LANES, lanes)
            store_up_to(output + row * pitch + vector * LANES, sums[row][vector], lanes)


cdef void run_tile_1(const Tile* tile) noexcept nogil:
    run_tile(tile, 1)


cdef void run_tile_2(const Tile* tile) noexcept nogil:
    run_tile(tile, 2)


cdef void run_tile_3(const Tile* tile) noexcept nogil:
    run_tile(tile, min(3, PANEL_VECTORS))


cdef void run_tile_4(const Tile* tile) noexcept nogil:
    run_tile(tile, min(4, PANEL_VECTORS))


cdef TileLoop tile_by_width[4]
tile_by_width[:] = [run_tile_1, run_tile_2, run_tile_3, run_tile_4]


cdef bint multiply_sparse_group(
    const Tile* tile, const float* left, int64_t rows, const Packed* right, float* output
) noexcept nogil:
    """False unless a ReLU has left enough zeros in the images to make skipping them faster."""
    cdef Stretch whole = Stretch(0, 0, right.depth)
    cdef Product product
    product.left, product.left_step, product.runs, product.run_count = left, 1, &whole, 1
    product.right, product.first_column, product.stop_column = right[0], 0, right.columns
    product.output, product.epilogue = output, no_epilogue()
    product.epilogue.residual = output if tile.continues else NULL
    no_rows(&product.rows)
    add_loop(&product.rows, rows, PITCH, tile.pitch)
    if not is_worth_skipping(&product, right.depth):
        return False
    multiply(NULL, &product)
    return True


cdef void multiply_group(
    Tile* tile, const float* left, int64_t rows, const Packed* right, float* output
) noexcept nogil:
    """A last panel that is narrower may have taller tiles, of which only some rows are stored."""
    cdef int64_t panel, row = 0, height = tile_height(right.width // LANES)
    tile.depth, tile.width = right.depth, right.width
    while row < rows:
        tile.left, tile.rows = left + row * PITCH, min(rows - row, height)
        for panel in range(right.panels):
            tile.right = right.data + panel * right.depth * right.width
            tile.output = output + row * tile.pitch + panel * right.width
            tile.columns = min(right.columns - panel * right.width, right.width)
            tile_by_width[(tile.columns - 1) // LANES](tile)
        row += height


cdef void pack_rows(Packed* right, const float* source, int64_t pitch) noexcept nogil:
    """In the order of the source, which is likely to lie in memory or in another core's cache."""
    cdef int64_t panel, vector, remaining, width = right.width, size = right.depth * right.width
    cdef float* target = right.data
    cdef vec values, probe = splat(0)  # which only infinity and NaN can change
    for _ in range(right.depth):
        remaining = right.columns
        for panel in range(right.panels):
            for vector in range(width // LANES):
                values = splat(0)
                if remaining > 0:
                    values = load_up_to(source + panel * width + vector * LANES, remaining)
                store(target + panel * size + vector * LANES, values)
                probe, remaining = probe + (values - values), remaining - LANES
        source, target = source + pitch, target + width
    right.is_finite = not lane_bits(~equal(probe, splat(0)))


cdef void list_pixels(const Job* job, int64_t tap, Range pixels, int64_t* offsets) noexcept nogil:
    """Where a tap meets the images for some pixels of the results; -1 on padding, and beyond."""
    cdef int64_t row, pixel, width = job.axes[2].steps, step = job.axes[2].stride * job.channels
    cdef Run run
    memset(offsets, -1, BLOCK_PIXELS * sizeof(int64_t))
    for row in range(pixels.first // width, (pixels.stop - 1) // width + 1):
        if not find_run(job, tap, row, &run):
            continue
        for pixel in range(max(run.first, pixels.first), min(run.first + run.length, pixels.stop)):
            offsets[pixel - pixels.first] = run.offset + (pixel - run.first) * step


cdef void gather_channels(
    float* rows, const float* images, const int64_t* offsets, int64_t pixels, int64_t channels
) noexcept nogil:
    """Makes a row of each channel. Read in place, its pixels would fight over a few cache sets."""
    cdef vec square[LANES]
    cdef int64_t band, group, offset
    cdef int index
    for band in range((pixels + LANES - 1) // LANES):
        for group in range((channels + LANES - 1) // LANES):
            for index in range(LANES):
                offset = offsets[band * LANES + index]
                square[index] = splat(0) if offset < 0 else load_up_to(
                    images + offset + group * LANES, channels - group * LANES
                )
            transpose(square)
            for index in range(LANES):
                store(rows + (group * LANES + index) * PITCH + band * LANES, square[index])


cdef void multiply_block(
    const Job* job, Range rows, Range columns, Range pixels, float* memory, float* output,
    bint continues,
) noexcept nogil:
    cdef int64_t count, tap, channel, filled = 0, listed = -1, depth = pixels.stop - pixels.first
    cdef int64_t offsets[BLOCK_PIXELS]
    cdef float* source = job.results + pixels.first * job.columns + columns.first
    cdef Packed right = packed_layout(source, depth, columns.stop - columns.first)
    cdef Tile tile
    tile.pitch, tile.continues = job.columns, continues
    if right.width != job.columns or right.panels > 1:  # or else it is one panel as it stands
        right.data = memory + GATHERED_FLOATS
        pack_rows(&right, source, job.columns)
    while rows.first < rows.stop:
        tap, channel = rows.first // job.channels, rows.first % job.channels
        if tap != listed:
            list_pixels(job, tap, pixels, offsets)
            listed = tap
        count = min(job.channels - channel, rows.stop - rows.first, GROUP_ROWS - filled)
        gather_channels(memory + filled * PITCH, job.images + channel, offsets, depth, count)
        rows.first += count
        filled += count
        if filled == GROUP_ROWS or rows.first == rows.stop:
            target = output + (rows.first - filled) * job.columns + columns.first
            if not multiply_sparse_group(&tile, memory, filled, &right, target):
                multiply_group(&tile, memory, filled, &right, target)
            filled = 0


cdef inline Range piece(Range whole, int64_t index, int64_t count, int64_t grain) noexcept nogil:
    cdef int64_t grains = (whole.stop - whole.first + grain - 1) // grain
    return Range(
        min(whole.first + part_start(grains, index, count) * grain, whole.stop),
        min(whole.first + part_start(grains, index + 1, count) * grain, whole.stop),
    )


cdef inline int64_t pieces(Range whole, int64_t most) noexcept nogil:
    return (whole.stop - whole.first + most - 1) // most


cdef void multiply_pieces(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef const Job* job = &plan.job
    cdef float* memory = plan.memory + worker * plan.room
    cdef int64_t item, part, block, blocks, strip, strips
    cdef Range rows, columns, pixels, some
    # A tile may run over rows that were never gathered, and stray denormals there would be slow.
    memset(memory, 0, min(plan.rows + MOST_TILE_ROWS, GROUP_ROWS + LANES) * PITCH * sizeof(float))
    for item in range(start, stop):
        part = item // plan.bands // plan.strips
        rows = piece(Range(0, plan.rows), item % plan.bands, plan.bands, LANES)
        columns = piece(Range(0, job.columns), item // plan.bands % plan.strips, plan.strips, LANES)
        pixels = piece(Range(0, plan.pixels), part, job.parts, 1)
        blocks = pieces(pixels, BLOCK_PIXELS)
        for block in range(blocks):
            some = piece(pixels, block, blocks, 1)
            most = PACKED_FLOATS // (some.stop - some.first) // WIDEST_PANEL * WIDEST_PANEL
            strips = pieces(columns, most)
            for strip in range(strips):
                multiply_block(
                    job, rows, piece(columns, strip, strips, WIDEST_PANEL), some, memory,
                    share_of(job, part), block > 0,
                )


cdef void share_out(Plan* plan, int threads) noexcept nogil:
    """Cuts the longest side each time, since what is packed twice or added up is the other two."""
    cdef int64_t rows, columns, pixels
    cdef int factor = 2
    plan.bands = plan.strips = plan.job.parts = 1
    while threads > 1:
        while threads % factor:
            factor += 1
        threads //= factor
        rows, columns = plan.rows // plan.bands, plan.job.columns // plan.strips
        pixels = plan.pixels // plan.job.parts
        if pixels >= max(2 * rows, 2 * columns, factor):
            plan.job.parts *= factor
        elif rows >= columns:
            plan.bands *= factor
        else:
            plan.strips *= factor


cdef class FilterGradient(Sliding):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Plan plan
        cdef Job* job = &plan.job
        if not self.prepare_gradient(call, job, inputs, outputs, FILTERS, False):
            return DECLINED
        plan.rows, plan.pixels = job.taps * job.channels, rows_of_results(job) * job.axes[2].steps
        cdef double cost = multiply_time(plan.rows, plan.pixels, job.columns)
        share_out(&plan, <int>min(<double>call.threads, 1 + cost / WORTH_SHARING))
        cdef int64_t packed = min(plan.pixels, BLOCK_PIXELS) * (job.columns + 2 * WIDEST_PANEL)
        plan.room = GATHERED_FLOATS + min(packed // LINE * LINE, PACKED_FLOATS)
        plan.memory = <float*>scratch(call, call.threads, plan.room * sizeof(float))
        return correlate(call, job, multiply_pieces, job.parts * plan.bands * plan.strips, cost)
