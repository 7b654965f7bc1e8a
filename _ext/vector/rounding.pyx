"""Measures activations, and rounds them to words. See rounding.pxd."""

from libc.math cimport INFINITY, NAN, ceilf, sqrtf
from libc.string cimport memcpy

from tensorlet._ext.memory cimport scratch
from tensorlet._ext.threads cimport parallel_for, part_start
from tensorlet._ext.vector.dots cimport rounded, store_narrow
from tensorlet._ext.vector.gemm cimport BYTES, Format
from tensorlet._ext.vector.lanes cimport (
    LANES, LINE, in_register, isplat, ivec, lane, lane_max, lane_sum, larger, load, load_part,
    load_up_to, prefetch, smaller, splat, to_float, vec,
)
from tensorlet._ext.vector.narrow cimport SHORT_NORM, ByteRange, integer_bits, left_bytes

cdef extern from *:
    const float LEAST_STEP "1e-37f"  # whose inverse is finite
    const float LEAST_SQUARED "1e-15f"  # the squares of less may vanish

cdef struct Spread:  # of some pixels' values, times the gains
    float low  # at most zero
    float high  # at least zero
    float squares  # not finite if a value is not
    float pixel_squares  # no one pixel has more

cdef struct Rounding:
    const AnyProduct* job
    const float* source
    int64_t pitch  # from one row to the next
    float* words
    Grid* grids
    ByteRange bytes
    bint is_finite

cdef struct Survey:
    const AnyProduct* job
    const float* images
    int64_t pixels  # of one image
    int64_t parts  # of one image
    Spread* spreads


cdef inline void widen(vec value, vec* low, vec* high, vec* squares) noexcept nogil:
    low[0], high[0] = smaller(low[0], value), larger(high[0], value)
    squares[0] += value * value


cdef inline Spread measure(
    const float* source, const float* gains, int64_t channels, int64_t pixels
) noexcept nogil:
    """Takes two vectors at a time, to cover the latency of each operation."""
    cdef vec low[2]
    cdef vec high[2]
    cdef vec squares[2]
    cdef vec total = splat(0), peak = splat(0)
    cdef int64_t at, rest = channels % LANES
    low[0] = low[1] = high[0] = high[1] = splat(0)
    for _ in range(pixels):
        at, squares[0], squares[1] = 0, splat(0), splat(0)
        while at + 2 * LANES <= channels:
            widen(load(source + at) * load(gains + at), low, high, squares)
            at += LANES
            widen(load(source + at) * load(gains + at), low + 1, high + 1, squares + 1)
            at += LANES
        if at + LANES <= channels:
            widen(load(source + at) * load(gains + at), low, high, squares)
            at += LANES
        if rest:
            widen(load_part(source + at, rest) * load_part(gains + at, rest), low, high, squares)
        total, peak = total + (squares[0] + squares[1]), larger(peak, squares[0] + squares[1])
        source += channels
    return Spread(
        -lane(lane_max(-smaller(low[0], low[1])), 0), lane(lane_max(larger(high[0], high[1])), 0),
        lane_sum(total), lane_sum(total if pixels == 1 else peak),
    )


cdef inline Grid grid_for(
    Spread spread, Format format, ByteRange bytes, int64_t channels, int64_t taps
) noexcept nogil:
    """Zero is on the grid, and one level of the bytes is spent on putting it there."""
    cdef float step, size = max(spread.high, -spread.low)
    if format == BYTES:
        step = max((spread.high - spread.low) / (bytes.highest - bytes.lowest - 1), LEAST_STEP)
        return Grid(step, bytes.lowest + ceilf(-spread.low / step))
    if size < LEAST_SQUARED:
        return Grid(max(size * sqrtf(channels * taps) / <float>SHORT_NORM, LEAST_STEP), 0)
    return Grid(sqrtf(spread.pixel_squares) * sqrtf(taps) / <float>SHORT_NORM, 0)


cdef inline void round_values(
    const float* source, const float* gains, int64_t count, Grid grid, char* target, int width,
    int64_t ahead,
) noexcept nogil:
    """Fills the last word with the grid's zero, and fetches the values that lie `ahead`."""
    cdef vec inverse = splat(1 / grid.step), value
    cdef ivec zero = isplat(<int>grid.zero)
    cdef char last[2 * LANES]
    cdef int rest = count % LANES
    for _ in range(count // LANES):
        prefetch(source + ahead, 0, 2)
        value = in_register(load(source) * load(gains) * inverse)
        store_narrow(target, rounded(value) + zero, width)
        source, gains, target = source + LANES, gains + LANES, target + LANES * width // 8
    if rest:
        value = in_register(load_part(source, rest) * load_part(gains, rest) * inverse)
        store_narrow(last, rounded(value) + zero, width)
        memcpy(target, last, (rest * width + 31) // 32 * 4)


cdef inline void round_words(
    Format format, const float* source, const float* gains, int64_t count, Grid grid, float* target,
    int64_t pitch,
) noexcept nogil:
    cdef int64_t ahead = 2 * max(pitch, 512)  # the next row has been measured already
    if format == BYTES:
        round_values(source, gains, count, grid, <char*>target, 8, ahead)
    else:
        round_values(source, gains, count, grid, <char*>target, 16, ahead)


cdef void round_pixels(
    const AnyProduct* job, Grid grid, const float* source, int64_t pixels, float* target
) noexcept nogil:
    cdef Format format = job.product.right.format
    cdef int64_t channels = job.weights.channels, words = job.weights.tap_words
    cdef const float* gains = job.weights.gains
    for _ in range(pixels):
        round_words(format, source, gains, channels, grid, target, channels)
        source, target = source + channels, target + words


cdef void round_some_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """Rounds each row while the next is measured, whose grids take long to work out."""
    cdef Rounding* task = <Rounding*>context
    cdef const AnyProduct* job = task.job
    cdef Format format = job.product.right.format
    cdef int64_t row, block, first, count, blocks = job.weights.blocks
    cdef int64_t channels = job.weights.channels, words = job.product.right.block_depth
    cdef int64_t length = words * 32 // integer_bits(format)
    cdef const float* gains = job.weights.gains
    cdef Grid* grid
    cdef Spread spread
    for row in range(start, stop + 1):
        for block in range(blocks):
            first, count = block * length, min(channels - block * length, length)
            grid = &task.grids[row * blocks + block]
            if row < stop:
                spread = measure(task.source + row * task.pitch + first, gains + first, count, 1)
                grid[0] = grid_for(spread, format, task.bytes, count, 1)
                if not spread.squares < INFINITY:
                    grid[0] = Grid(NAN, 0)
                if spread.squares == INFINITY:
                    task.is_finite = False
            if row > start:
                round_words(
                    format, task.source + (row - 1) * task.pitch + first, gains + first, count,
                    grid[-blocks], task.words + (row - 1) * job.weights.tap_words + block * words,
                    task.pitch,
                )


cdef void round_leftovers(const Rounding* task) noexcept nogil:
    """One row's time goes to fetching the weights, so it has eight more bits for nothing."""
    cdef const AnyProduct* job = task.job
    cdef int64_t block, vector, at, channels = job.weights.channels
    cdef int64_t length = 4 * job.product.right.block_depth
    cdef int levels = task.bytes.highest - task.bytes.lowest - 1
    cdef int zero = task.bytes.lowest + levels // 2
    cdef char* target = <char*>(task.words + job.weights.tap_words)
    cdef vec value, inverse
    for block in range(job.weights.blocks):
        task.grids[job.weights.blocks + block] = Grid(task.grids[block].step / levels, zero)
        inverse = splat(1 / task.grids[block].step)
        for vector in range((min(channels - block * length, length) + LANES - 1) // LANES):
            at = block * length + vector * LANES
            value = load_up_to(task.source + at, channels - at) * load(job.weights.gains + at)
            value = in_register(value * inverse)  # not fused, so just as it was rounded before
            value -= to_float(rounded(value))
            store_narrow(target + at, rounded(value * splat(levels)) + isplat(zero), 8)


cdef inline Rounding start_rounding(
    AnyProduct* job, int64_t rows, int64_t pitch, float* memory
) noexcept nogil:
    """Points the job at the grids and words that are to come."""
    cdef const float* source = job.product.left
    cdef float* words = memory + (2 * rows * job.weights.blocks + LINE - 1) // LINE * LINE
    cdef Rounding task
    job.product.left, job.grids = words, <Grid*>memory
    job.rows_per_grid, job.grids_per_row = 1, job.weights.blocks
    task.job, task.source, task.pitch, task.words = job, source, pitch, words
    task.grids, task.bytes, task.is_finite = <Grid*>memory, left_bytes(), True
    return task


cdef bint round_rows(Call* call, AnyProduct* job, int64_t rows) except -1 nogil:
    job.is_split = rows == 1 and job.product.right.format == BYTES
    cdef int64_t room = rows + job.is_split
    cdef float* memory = <float*>scratch(call, rounding_room(job, room), sizeof(float))
    cdef Rounding task = start_rounding(job, room, job.weights.channels, memory)
    parallel_for(call, round_some_rows, &task, rows, 20 + job.weights.channels * 2.0 / LANES)
    if job.is_split:
        round_leftovers(&task)
    return task.is_finite


cdef bint round_spaced_rows(
    AnyProduct* job, int64_t rows, int64_t pitch, float* memory
) noexcept nogil:
    cdef Rounding task = start_rounding(job, rows, pitch, memory)
    job.is_split = False
    round_some_rows(&task, 0, rows, 0)
    return task.is_finite


cdef void measure_parts(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Survey* task = <const Survey*>context
    cdef int64_t item, first, last, channels = task.job.weights.channels
    for item in range(start, stop):
        first = part_start(task.pixels, item % task.parts, task.parts)
        last = part_start(task.pixels, item % task.parts + 1, task.parts)
        task.spreads[item] = measure(
            task.images + (item // task.parts * task.pixels + first) * channels,
            task.job.weights.gains, channels, last - first,
        )


cdef bint choose_grids(
    Call* call, AnyProduct* job, const float* images, int64_t count, int64_t pixels
) except -1 nogil:
    cdef int64_t image, part, channels = job.weights.channels
    cdef int64_t parts = min(pixels * channels // 8192 + 1, pixels)
    cdef Spread* spreads = <Spread*>scratch(call, count * parts, sizeof(Spread))
    cdef Grid* grids = <Grid*>scratch(call, count, sizeof(Grid))
    cdef Survey task = Survey(job, images, pixels, parts, spreads)
    cdef Spread whole, piece
    parallel_for(call, measure_parts, &task, count * parts, pixels // parts * channels / 8.0)
    for image in range(count):
        whole = Spread(0, 0, 0, 0)
        for part in range(parts):
            piece = spreads[image * parts + part]
            whole = Spread(
                min(whole.low, piece.low), max(whole.high, piece.high),
                whole.squares + piece.squares, max(whole.pixel_squares, piece.pixel_squares),
            )
        if not whole.squares < INFINITY:
            return False
        grids[image] = grid_for(
            whole, job.product.right.format, left_bytes(), channels, job.weights.taps
        )
    job.grids, job.grids_per_row, job.is_split = grids, 1, False
    return True
