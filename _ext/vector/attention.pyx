"""Attention. Each block of queries is scored, edited, normalised and mixed in the cache."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.numeric.elementwise cimport pass_of
from tensorlet._ext.kernels.numeric.passes cimport Pass, run_block
from tensorlet._ext.memory cimport allocate, checked_size, scratch
from tensorlet._ext.tensor cimport FLOAT32, MAX_RANK, Call, Tensor, item_size
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.bfloats cimport bfloat_layout, round_panels_in_place, round_to_bfloats
from tensorlet._ext.vector.epilogue cimport no_epilogue
from tensorlet._ext.vector.functions cimport decay
from tensorlet._ext.vector.gemm cimport (
    SHORTS, Packed, Product, Run, add_loop, multiply_by, multiply_time, no_rows, pack,
    packed_layout, packed_size, set_matrices,
)
from tensorlet._ext.vector.lanes cimport (
    LANES, LINE, lane_max, lane_sum, larger, load, load_part, load_up_to, splat, store, store_up_to,
    vec,
)
from tensorlet._ext.vector.narrow cimport AnyProduct, multiply_any, narrow_layout
from tensorlet._ext.vector.narrow_weights cimport round_matrix
from tensorlet._ext.vector.rounding cimport round_spaced_rows, rounding_room
from tensorlet._ext.vector.tiles cimport run_bfloat_block

from tensorlet._ext.cpu import has_bfloat_dots
from tensorlet._ext.vector import CHOSEN

cpdef enum:
    MOST_EDITS = 8  # ops before the softmax, and after it
    FEW_ROWS = 3  # which do not repay packing

cdef enum:
    QUERIES, KEYS, VALUES, RESULT, LATER_KEYS, LATER_VALUES, FIRST_OPERAND
    MOST_OPERANDS = 2 * MOST_EDITS + 1  # of one edit
    MOST_VIEWS = FIRST_OPERAND + 2 * MOST_OPERANDS
    BLOCK_ROWS = 48
    ROUNDING_ROWS = 128  # of words: they hold a block of rows, or the widest panel in float32

cdef enum Numbers:  # what the operands of both products are
    IN_FLOAT32
    IN_BFLOAT16
    IN_INTEGERS  # of 16 bits

cdef Numbers ROUNDED = IN_BFLOAT16 if has_bfloat_dots(CHOSEN) else IN_INTEGERS
# With fewer or shorter keys, or under twice as many queries, rounding takes the time it saves.
cdef int LEAST_ROUNDED_SIDE = 16 if ROUNDED == IN_BFLOAT16 else 48

cdef struct Edit:
    Pass work  # with no instructions if there is no edit
    int position  # of the scores among the operands
    int inputs[MOST_OPERANDS]  # which of the kernel's the others are
    int input_count
    bint is_addition

cdef struct View:
    char* data
    int64_t strides[MAX_RANK]  # in bytes, by role; 0 where it is absent or broadcast

cdef struct Job:
    # The roles are the axes of the scores, of which the last runs over keys, and then two more.
    int64_t sizes[MAX_RANK]
    int key, depth, width
    int64_t earlier  # keys, before any LATER_KEYS
    int row  # the one that blocks run along
    View views[MOST_VIEWS]
    int view_count
    const Edit* edits
    float scale
    const float* scales  # the same, for each key
    int64_t blocks  # in one batch
    int64_t pitch  # floats in a row of scores
    bint packs
    Numbers numbers
    bint is_finite  # or the operands cannot be integers
    bint adds_in_product  # the first edit, which is then the same for every query
    float* memory
    int64_t worker_floats
    int64_t* packed_batches  # the one that each worker's memory holds

cdef struct Workspace:  # of one worker
    AnyProduct scoring  # by the batch's keys, if they are packed
    AnyProduct mixing  # by its values
    float* rounding
    float* scores


cdef inline int64_t step(const Job* job, int view, int role) noexcept nogil:
    return job.views[view].strides[role] // sizeof(float)


cdef void find_batch(const Job* job, int64_t batch, char** starts) noexcept nogil:
    cdef int view, role
    for view in range(job.view_count):
        starts[view] = job.views[view].data
    for role in range(job.key - 1, -1, -1):
        if role != job.row:
            for view in range(job.view_count):
                starts[view] += batch % job.sizes[role] * job.views[view].strides[role]
            batch //= job.sizes[role]


cdef inline void edit_row(
    const Job* job, int which, char** starts, int64_t row, float* scores, float* temporaries
) noexcept nogil:
    cdef const Edit* edit = &job.edits[which]
    cdef char* values[MOST_OPERANDS + MOST_EDITS]
    cdef Py_ssize_t steps[MOST_OPERANDS + MOST_EDITS]
    cdef int index, slot, view = FIRST_OPERAND + which * job.edits[0].input_count
    cdef Pass work = edit.work
    for index in range(edit.input_count):
        slot = index + (index >= edit.position)
        values[slot] = starts[view + index] + row * job.views[view + index].strides[job.row]
        steps[slot] = job.views[view + index].strides[job.key]
    values[edit.position], steps[edit.position] = <char*>scores, sizeof(float)
    work.outputs, work.temporary_bytes = <char**>&scores, job.pitch * sizeof(float)
    run_block(&work, <char*>temporaries, values, steps, 0, job.sizes[job.key], NULL)


cdef inline void exponentiate(
    float* scores, int64_t rows, int64_t length, int64_t pitch, float* inverses
) noexcept nogil:
    """The softmax without its division. Each stage goes across rows, so that latencies overlap."""
    cdef int64_t row, index, vectors = (length + LANES - 1) // LANES
    cdef vec peaks[BLOCK_ROWS]
    cdef vec peak, total, value
    cdef float* start
    for row in range(rows):
        start, peak = scores + row * pitch, splat(-INFINITY)
        if length % LANES:
            store(start + length, peak)
        for index in range(vectors):
            peak = larger(peak, load(start + index * LANES))
        peaks[row] = lane_max(peak)
    for row in range(rows):
        start, peak, total = scores + row * pitch, peaks[row], splat(0)
        for index in range(vectors):
            value = decay(load(start + index * LANES) - peak)
            store(start + index * LANES, value)
            total += value
        peaks[row] = total
    for row in range(rows):
        inverses[row] = 1 / lane_sum(peaks[row])


cdef inline void scale_row(float* row, int64_t length, float factor) noexcept nogil:
    while length > 0:
        store_up_to(row, load_up_to(row, length) * splat(factor), length)
        row, length = row + LANES, length - LANES


cdef inline float* row_at(const Job* job, char** starts, int view, int64_t key) noexcept nogil:
    """A key or a value."""
    if key >= job.earlier:
        view, key = view + LATER_KEYS - KEYS, key - job.earlier
    return <float*>(starts[view] + key * job.views[view].strides[job.key])


cdef void score_row(const Job* job, char** starts, float* query, float* scores) noexcept nogil:
    cdef int64_t key, index, depth = job.sizes[job.depth], rest = depth % LANES
    cdef const float* row
    cdef vec total
    for key in range(job.sizes[job.key]):
        row, total = row_at(job, starts, KEYS, key), splat(0)
        for index in range(depth // LANES):
            total += load(query + index * LANES) * load(row + index * LANES)
        if rest:
            total += load_part(query + depth - rest, rest) * load_part(row + depth - rest, rest)
        scores[key] = lane_sum(total) * job.scale


cdef void mix_row(const Job* job, char** starts, float* weights, float* result) noexcept nogil:
    cdef int64_t key, start = 0, width = job.sizes[job.width]
    cdef const float* row
    cdef vec totals[4]
    cdef int part
    while start + 4 * LANES <= width:
        totals[0] = totals[1] = totals[2] = totals[3] = splat(0)
        for key in range(job.sizes[job.key]):
            row = row_at(job, starts, VALUES, key) + start
            for part in range(4):
                totals[part] += splat(weights[key]) * load(row + part * LANES)
        for part in range(4):
            store(result + start + part * LANES, totals[part])
        start += 4 * LANES
    while start < width:
        totals[0] = splat(0)
        for key in range(job.sizes[job.key]):
            row = row_at(job, starts, VALUES, key) + start
            totals[0] += splat(weights[key]) * load_up_to(row, width - start)
        store_up_to(result + start, totals[0], width - start)
        start += LANES


cdef inline void multiply_rows(
    Job* job, AnyProduct* operands, const float* left, int64_t left_pitch, int64_t left_step,
    int64_t rows, float* output, int64_t output_pitch, float* rounding,
) noexcept nogil:
    cdef Product* product = &operands.product
    cdef int64_t row, words = in_lines(product.right.depth)
    cdef Run run
    set_matrices(product, &run, left, rows, output)
    if job.numbers == IN_INTEGERS:
        if not round_spaced_rows(operands, rows, left_pitch, rounding):
            job.is_finite = False
        left_pitch = operands.weights.tap_words
    elif job.numbers == IN_BFLOAT16:
        for row in range(rows):
            round_to_bfloats(
                left + row * left_pitch, operands.weights.channels, rounding + row * words
            )
        product.left, left_pitch = rounding, words
    product.left_step = left_step
    no_rows(&product.rows)
    add_loop(&product.rows, rows, left_pitch, output_pitch)
    if job.numbers == IN_BFLOAT16:
        multiply_by(NULL, product, run_bfloat_block)
    else:
        multiply_any(NULL, operands)


cdef void attend(
    Job* job, Workspace* space, char** starts, int64_t first, int64_t rows
) noexcept nogil:
    cdef int64_t row, pitch = job.pitch, length = job.sizes[job.key]
    cdef int64_t query_pitch = step(job, QUERIES, job.row)
    cdef int64_t result_pitch = step(job, RESULT, job.row)
    cdef float* queries = <float*>starts[QUERIES] + first * query_pitch
    cdef float* results = <float*>starts[RESULT] + first * result_pitch
    cdef float* scores = space.scores
    cdef float* temporaries = scores + rows * pitch
    cdef float inverses[BLOCK_ROWS]
    cdef bint edits_scores = job.edits[0].work.instruction_count and not job.adds_in_product
    cdef bint edits_weights = job.edits[1].work.instruction_count
    if job.packs:
        multiply_rows(
            job, &space.scoring, queries, query_pitch, step(job, QUERIES, job.depth), rows, scores,
            pitch, space.rounding,
        )
    for row in range(0 if job.packs else rows):
        score_row(job, starts, queries + row * query_pitch, scores + row * pitch)
    for row in range(rows if edits_scores else 0):
        edit_row(job, 0, starts, first + row, scores + row * pitch, temporaries)
    exponentiate(scores, rows, length, pitch, inverses)
    for row in range(rows if edits_weights else 0):
        scale_row(scores + row * pitch, length, inverses[row])
        edit_row(job, 1, starts, first + row, scores + row * pitch, temporaries)
    if job.packs:
        multiply_rows(
            job, &space.mixing, scores, pitch, 1, rows, results, result_pitch, space.rounding
        )
    for row in range(0 if job.packs else rows):
        mix_row(job, starts, scores + row * pitch, results + row * result_pitch)
    for row in range(0 if edits_weights else rows):
        scale_row(results + row * result_pitch, job.sizes[job.width], inverses[row])


cdef inline int64_t in_lines(int64_t count) noexcept nogil:
    return (count + LINE - 1) // LINE * LINE


cdef inline float* skip(float* memory, int64_t floats) noexcept nogil:
    return memory + floats if memory else NULL


cdef int64_t lay_out_operand(
    const Job* job, AnyProduct* operands, float* memory, int summed, int columns
) noexcept nogil:
    cdef Packed floats = packed_layout(memory, job.sizes[summed], job.sizes[columns])
    cdef Packed* right = &operands.product.right
    operands.product.epilogue = no_epilogue()
    if job.numbers != IN_FLOAT32:
        narrow_layout(right, &operands.weights, memory, SHORTS, 1, floats.depth, floats.columns)
    if job.numbers == IN_INTEGERS:
        return in_lines(operands.weights.size)
    right[0] = bfloat_layout(&floats) if job.numbers == IN_BFLOAT16 else floats
    return in_lines(packed_size(&floats))


cdef int64_t lay_out(const Job* job, Workspace* space, float* memory) noexcept nogil:
    """Shares out a worker's memory, if there is any yet, and returns its floats."""
    cdef int64_t taken = 0
    if job.packs:
        taken = lay_out_operand(job, &space.scoring, memory, job.depth, job.key)
        taken += lay_out_operand(job, &space.mixing, skip(memory, taken), job.key, job.width)
        space.scoring.product.epilogue.scale = job.scales
    space.rounding = skip(memory, taken)
    if job.numbers != IN_FLOAT32:
        taken += in_lines(rounding_room(&space.scoring, ROUNDING_ROWS))
        taken += in_lines(rounding_room(&space.mixing, ROUNDING_ROWS))
    space.scores = skip(memory, taken)
    return taken + (min(job.sizes[job.row], BLOCK_ROWS) + MOST_EDITS) * job.pitch


cdef void run_blocks(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Workspace space
    cdef char* starts[MOST_VIEWS]
    cdef int64_t item, batch, first, rows = job.sizes[job.row]
    lay_out(job, &space, job.memory + worker * job.worker_floats)
    for item in range(start, stop):
        batch, first = item // job.blocks, item % job.blocks * BLOCK_ROWS
        if item == start or not first:
            find_batch(job, batch, starts)
            if job.adds_in_product:
                space.scoring.product.epilogue.shift = <float*>starts[FIRST_OPERAND]
        if job.packs and job.packed_batches[worker] != batch:
            job.packed_batches[worker] = batch
            pack_operand(job, &space.scoring, starts, KEYS, job.depth, job.key, space.rounding)
            pack_operand(job, &space.mixing, starts, VALUES, job.key, job.width, space.rounding)
        if job.is_finite:
            attend(job, &space, starts, first, min(rows - first, BLOCK_ROWS))


cdef inline void pack_operand(
    Job* job, AnyProduct* operands, char** starts, int view, int summed, int columns,
    float* rounding,
) noexcept nogil:
    cdef const float* source = <float*>starts[view]
    cdef Packed floats = packed_layout(
        operands.product.right.data, job.sizes[summed], job.sizes[columns]
    )
    if job.numbers == IN_INTEGERS:
        if not round_matrix(operands, source, step(job, view, job.key), view == KEYS, rounding):
            job.is_finite = False
        return
    pack(
        &floats, 0, floats.panels, 0, floats.depth, source, step(job, view, summed),
        step(job, view, columns),
    )
    if job.numbers == IN_BFLOAT16:
        round_panels_in_place(&floats)


cdef bint measure(
    Job* job, View* view, const Tensor* tensor, const int* roles, int broadcasts
) noexcept nogil:
    """Sets a view's strides, and the sizes of its roles. `broadcasts` has a bit for each role."""
    cdef int64_t size, stride = item_size(tensor.dtype)
    cdef int axis, role
    view.data = tensor.data
    for axis in range(tensor.rank - 1, -1, -1):
        role, size = roles[axis], tensor.shape[axis]
        if job.sizes[role] not in (0, size):
            if not (broadcasts >> role & 1 and 1 in (size, job.sizes[role])):
                return False
        job.sizes[role] = max(job.sizes[role], size)
        view.strides[role] = stride if size > 1 else 0
        stride *= size
    return tensor.size > 0


@cython.final
cdef class Attention(Kernel):
    """See `compiler.fusion.attention` for the arguments."""

    cdef int roles[4][MAX_RANK]
    cdef int ranks[4]
    cdef int inputs[5]
    cdef bint has_later_keys, may_round
    cdef int score_rank, broadcasts
    cdef float scale
    cdef Edit edits[2]
    cdef object programs

    def __init__(self, roles, inputs, broadcasts, scale, edits, may_round):
        self.may_round = may_round
        self.score_rank, self.scale, self.programs = max(roles[QUERIES]), scale, edits
        if self.score_rank + 2 > MAX_RANK - 1 or max(map(len, roles)) > MAX_RANK:
            raise ValueError("the scores have too many axes")
        self.inputs, self.has_later_keys = [*inputs, 0, 0][:5], len(inputs) > 3
        self.broadcasts = sum([1 << role for role in broadcasts])
        for view, axes in enumerate(roles):
            self.ranks[view] = len(axes)
            for axis, role in enumerate(axes):
                self.roles[view][axis] = role
        for which, edit in enumerate(edits):
            if edit is not None:
                program, position, others, is_addition = edit
                self.edits[which].position, self.edits[which].is_addition = position, is_addition
                self.edits[which].work = pass_of(program)
                self.edits[which].input_count = len(others)
                for index, other in enumerate(others):
                    self.edits[which].inputs[index] = other

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Job job
        cdef int64_t shape[MAX_RANK]
        cdef const Tensor* tensor
        cdef int view, axis
        job.view_count = FIRST_OPERAND + self.edits[0].input_count + self.edits[1].input_count
        memset(job.sizes, 0, sizeof(job.sizes))
        memset(job.views, 0, job.view_count * sizeof(View))
        job.key, job.depth, job.width = self.score_rank - 1, self.score_rank, self.score_rank + 1
        job.edits, job.scale = self.edits, self.scale
        job.numbers = ROUNDED if self.may_round else IN_FLOAT32
        for view in range(RESULT):
            tensor = inputs[self.inputs[view]]
            if tensor.rank != self.ranks[view]:
                return DECLINED
            if not measure(&job, &job.views[view], tensor, self.roles[view], self.broadcasts):
                return DECLINED
        job.earlier = job.sizes[job.key]
        if self.has_later_keys and not self.measure_later(&job, inputs):
            return DECLINED
        if not self.measure_edits(&job, inputs):
            return DECLINED
        for axis in range(self.ranks[RESULT]):
            shape[axis] = job.sizes[self.roles[RESULT][axis]]
        allocate(call, outputs, FLOAT32, self.ranks[RESULT], shape)
        measure(&job, &job.views[RESULT], outputs, self.roles[RESULT], 0)
        run_job(call, &job)
        if not job.is_finite:
            job.numbers = IN_FLOAT32
            run_job(call, &job)
        return DONE

    cdef bint measure_later(self, Job* job, Tensor** inputs) noexcept nogil:
        cdef const Tensor* earlier
        cdef const Tensor* later
        cdef int view, axis
        job.sizes[job.key] = 0
        for view in range(KEYS, RESULT):
            earlier, later = inputs[self.inputs[view]], inputs[self.inputs[view + 2]]
            if later.rank != earlier.rank:
                return False
            for axis in range(later.rank):
                if later.shape[axis] != earlier.shape[axis] and self.roles[view][axis] != job.key:
                    return False
            if not measure(
                job, &job.views[view + LATER_KEYS - KEYS], later, self.roles[view], self.broadcasts
            ):
                return False
        job.sizes[job.key] += job.earlier
        return True

    cdef bint measure_edits(self, Job* job, Tensor** inputs) noexcept nogil:
        """Their operands may be broadcast to the scores, but may not enlarge them."""
        cdef int[MAX_RANK] axes = [0, 1, 2, 3, 4, 5, 6, 7]
        cdef View* view = &job.views[FIRST_OPERAND]
        cdef const Tensor* tensor
        cdef int which, index, axis, missing
        for which in range(2):
            for index in range(self.edits[which].input_count):
                tensor = inputs[self.edits[which].inputs[index]]
                missing = self.score_rank - tensor.rank
                if missing < 0:
                    return False
                for axis in range(tensor.rank):
                    if tensor.shape[axis] not in (1, job.sizes[missing + axis]):
                        return False
                measure(job, view, tensor, axes + missing, -1)
                view += 1
        return True


cdef int run_job(Call* call, Job* job) except -1 nogil:
    cdef Workspace space
    cdef int role
    job.row = MAX_RANK - 1  # a role that nothing has, for when each query has keys of its own
    job.sizes[job.row] = 1
    for role in range(job.key):
        if not (job.views[KEYS].strides[role] or job.views[VALUES].strides[role]):
            job.row = role if job.sizes[role] > job.sizes[job.row] else job.row
    cdef int64_t index, rows = job.sizes[job.row], length = job.sizes[job.key]
    cdef int64_t batches = checked_size(job.key, job.sizes) // rows, block = min(rows, BLOCK_ROWS)
    cdef int64_t query_step = step(job, QUERIES, job.depth), key_step = step(job, KEYS, job.depth)
    cdef int64_t value_step = step(job, VALUES, job.width)
    job.packs, job.is_finite = rows > FEW_ROWS or max(query_step, key_step, value_step) > 1, True
    job.packs &= job.earlier == length  # the rule sees to it that rows in two parts are dense
    cdef bint is_dense = job.packs and query_step == key_step == value_step == 1
    cdef int64_t side = min(rows // 2, length, job.sizes[job.depth], job.sizes[job.width])
    if not is_dense or side < LEAST_ROUNDED_SIDE:
        job.numbers = IN_FLOAT32
    cdef const int64_t* term = job.views[FIRST_OPERAND].strides
    job.adds_in_product = job.edits[0].is_addition and job.packs and term[job.key] > 0
    job.adds_in_product = job.adds_in_product and not term[job.row]
    job.blocks, job.pitch = (rows + BLOCK_ROWS - 1) // BLOCK_ROWS, in_lines(length) + LINE
    cdef float* scales = NULL
    if job.packs and job.scale != 1:
        scales = <float*>scratch(call, length, sizeof(float))
        for index in range(length):
            scales[index] = job.scale
    job.scales = scales
    job.packed_batches = <int64_t*>scratch(call, call.threads, sizeof(int64_t))
    memset(job.packed_batches, -1, call.threads * sizeof(int64_t))
    job.worker_floats = lay_out(job, &space, NULL)
    job.memory = <float*>scratch(call, call.threads, job.worker_floats * sizeof(float))
    cdef double nanoseconds = block * (20 + length / 2.0) + multiply_time(
        block + 4, job.sizes[job.depth] + job.sizes[job.width], length
    )
    parallel_for(call, run_blocks, job, batches * job.blocks, nanoseconds)
    return DONE
