"""A matrix multiply that skips the zeros of its left operand: after a ReLU, half or more of it.

Rows have their zeros in different places, so a weight that is loaded serves one row, or those of a
band of three that need it. That is fast only while a block of the weights stays in the L1 cache.
"""

from tensorlet._ext.bits cimport count_bits, lowest_bit
from tensorlet._ext.vector.epilogue cimport Epilogue, finish_sums
from tensorlet._ext.vector.gemm cimport Run, locate
from tensorlet._ext.vector.lanes cimport LINE, PANEL_VECTORS, in_register, load, prefetch, splat

from tensorlet._ext.cpu import first_cache_bytes

cdef enum:
    TALL_BAND = 3  # rows; they take seven loops, whose ends cannot be predicted, in place of three
    WIDEST_PANEL = PANEL_VECTORS * LANES
    GROUP_PANELS = GROUP_VECTORS // PANEL_VECTORS
    SAMPLES = 16
    SAMPLE_LENGTH = 32
    LEAST_WORK = 1 << 19  # multiplications; for less, even the sampling shows

cdef bint HAS_TALL_BANDS = LANES == 16 and first_cache_bytes() >= 48 << 10
cdef int MOST_NONZERO = 72 if HAS_TALL_BANDS else 65  # per cent; a little below where the ways tie

cdef struct Block:
    const float* left
    const int64_t* left_rows
    float* output
    const int64_t* output_rows
    int64_t rows
    int64_t column
    int64_t columns
    const float* panels[GROUP_VECTORS]  # at the block's first row of weights
    int64_t depth
    vec* sums  # of the earlier blocks, if it continues any
    bint continues
    bint is_last
    Epilogue epilogue


cdef bint is_worth_skipping(const Product* product, int64_t depth) noexcept nogil:
    cdef int64_t columns = product.right.columns, rows = product.rows.count
    cdef int64_t vectors = (columns + LANES - 1) // LANES, sample, left, output, nonzero = 0
    cdef const Run* run
    if not product.right.is_finite or product.right.width != WIDEST_PANEL or product.left_step != 1:
        return False
    if product.stop_column - product.first_column < columns or rows < SAMPLES:
        return False
    if <double>rows * depth * columns < LEAST_WORK:
        return False
    for sample in range(SAMPLES):
        run = &product.runs[sample * product.run_count // SAMPLES]
        if run.length < SAMPLE_LENGTH:
            return False
        locate(&product.rows, rows * sample // SAMPLES, &left, &output)
        left += run.offset + (run.length - SAMPLE_LENGTH) * sample // (SAMPLES - 1)
        nonzero += count_bits(nonzero_bits(product.left + left, SAMPLE_LENGTH))
    cdef int64_t computed = (vectors + GROUP_VECTORS - 1) // GROUP_VECTORS * GROUP_VECTORS
    return 100 * nonzero * computed < MOST_NONZERO * SAMPLES * SAMPLE_LENGTH * vectors


cdef inline int slice_depth(int band) noexcept nogil:
    """For 32 or 24 KiB of weights."""
    return 64 if band == TALL_BAND else 48


cdef inline void add_nonzero(
    vec sums[][GROUP_VECTORS], const float** panels, const float** left, const uint64_t* nonzero,
    int band, int takers,
) noexcept nogil:
    """Adds the weights that are needed by just those rows that have a bit in `takers`."""
    cdef uint64_t remaining = ~(<uint64_t>0)
    cdef size_t index
    cdef vec factors[TALL_BAND]
    cdef vec weights
    cdef const float* start
    cdef int row, panel, vector
    for row in range(band):
        remaining &= nonzero[row] if takers >> row & 1 else ~nonzero[row]
    while remaining:
        index = lowest_bit(remaining)
        remaining &= remaining - 1
        for row in range(band):
            factors[row] = splat(left[row][index])
        for panel in range(GROUP_PANELS):
            start = panels[panel] + index * WIDEST_PANEL
            for vector in range(PANEL_VECTORS):
                weights = load(start + vector * LANES)
                if takers & (takers - 1):
                    weights = in_register(weights)
                for row in range(band):
                    if takers >> row & 1:
                        sums[row][panel * PANEL_VECTORS + vector] += factors[row] * weights


cdef inline void finish_row(const Block* block, const vec* sums, int64_t row) noexcept nogil:
    cdef int64_t column, lanes, start = block.output_rows[row]
    cdef int vector
    for vector in range(GROUP_VECTORS):
        column, lanes = block.column + vector * LANES, block.columns - vector * LANES
        finish_sums(&block.epilogue, sums[vector], block.output, start, column, lanes)


cdef inline void find_nonzero(
    const Block* block, int64_t first, int64_t depth, int band, uint64_t* nonzero
) noexcept nogil:
    cdef int64_t row
    for row in range(band):
        nonzero[row] = 0
        if first + row < block.rows:
            nonzero[row] = nonzero_bits(block.left + block.left_rows[first + row], depth)


cdef inline void run_bands(Block block, int64_t depth, int band) noexcept nogil:
    """The bands share out the fetching of the next block's weights."""
    cdef int64_t first = 0, fetched = 0, block_floats = slice_depth(band) * WIDEST_PANEL
    cdef int64_t share = band * block_floats // LINE // block.rows + 1
    cdef uint64_t nonzero[TALL_BAND]
    cdef uint64_t upcoming[TALL_BAND]
    cdef const float* left[TALL_BAND]
    cdef vec sums[TALL_BAND][GROUP_VECTORS]
    cdef vec* kept = block.sums
    cdef int row, panel, vector
    find_nonzero(&block, 0, depth, band, upcoming)
    while first < block.rows:
        for row in range(band):
            nonzero[row], left[row] = upcoming[row], block.left + block.left_rows[first + row]
        find_nonzero(&block, first + band, depth, band, upcoming)
        for _ in range(share if fetched < block_floats else 0):
            for panel in range(GROUP_PANELS):
                prefetch(block.panels[panel] + depth * WIDEST_PANEL + fetched, 0, 2)
            fetched += LINE
        for row in range(band):
            for vector in range(GROUP_VECTORS):
                sums[row][vector] = splat(0)
                if block.continues:
                    sums[row][vector] = kept[row * GROUP_VECTORS + vector]
        add_nonzero(sums, block.panels, left, nonzero, band, 0b001)
        if band == TALL_BAND:
            add_nonzero(sums, block.panels, left, nonzero, band, 0b011)
            add_nonzero(sums, block.panels, left, nonzero, band, 0b010)
            add_nonzero(sums, block.panels, left, nonzero, band, 0b101)
            add_nonzero(sums, block.panels, left, nonzero, band, 0b100)
            add_nonzero(sums, block.panels, left, nonzero, band, 0b110)
            add_nonzero(sums, block.panels, left, nonzero, band, 0b111)
        for row in range(band):
            if not block.is_last:
                for vector in range(GROUP_VECTORS):
                    kept[row * GROUP_VECTORS + vector] = sums[row][vector]
            elif first + row < block.rows:
                finish_row(&block, sums[row], first + row)
        first, kept = first + band, kept + band * GROUP_VECTORS


cdef inline void run_block_in_bands(const Block* block, int band) noexcept nogil:
    if block.depth == slice_depth(band):
        run_bands(block[0], slice_depth(band), band)
    else:
        run_bands(block[0], block.depth, band)


cdef void run_block(const Block* block) noexcept nogil:
    if LANES == 16 and HAS_TALL_BANDS:
        run_block_in_bands(block, TALL_BAND)
    else:
        run_block_in_bands(block, 1)


cdef void run_group(
    const Product* product, int64_t column, int64_t columns, const int64_t* left,
    const int64_t* output, int64_t rows,
) noexcept nogil:
    cdef int64_t index, done, first
    cdef const Run* run
    cdef int panel
    cdef vec sums[MOST_GROUP_ROWS][GROUP_VECTORS]
    cdef Block block
    block.left_rows, block.output, block.output_rows = left, product.output, output
    block.rows, block.column, block.columns = rows, column, columns
    block.sums, block.continues, block.epilogue = sums[0], False, product.epilogue
    for index in range(product.run_count):
        run, done = &product.runs[index], 0
        while done < run.length:
            block.left = product.left + run.offset + done
            block.depth = min(run.length - done, slice_depth(TALL_BAND if HAS_TALL_BANDS else 1))
            for panel in range(GROUP_PANELS):  # a short group computes its first panel again
                first = column + (panel * WIDEST_PANEL if panel * WIDEST_PANEL < columns else 0)
                first = first * product.right.depth + (run.depth + done) * WIDEST_PANEL
                block.panels[panel] = product.right.data + first
            done += block.depth
            block.is_last = done == run.length and index == product.run_count - 1
            run_block(&block)
            block.continues = True
