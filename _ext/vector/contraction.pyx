"""Float32 Einstein sums of two operands, as batches of matrix products read in place."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport FLOAT32, MAX_RANK, Call, Tensor, floats
from tensorlet._ext.threads cimport parallel_for
from tensorlet._ext.vector.epilogue cimport Finishing
from tensorlet._ext.vector.gemm cimport (
    Packed, Product, Rows, Run, add_loop, locate, multiply, multiply_time, no_rows, pack,
    packed_layout, packed_size,
)
from tensorlet._ext.vector.unpacked cimport can_skip_packing, multiply_unpacked

cdef enum:
    MOST_LABELS = 3 * MAX_RANK  # the first MAX_RANK are the ellipsis, counted from its end
    ELLIPSIS = -1

cdef struct Term:
    int length
    int labels[MAX_RANK + 1]
    bint has_ellipsis
    bint broadcasts[MAX_RANK + 1]  # whether each label may have size 1 in one operand only

cdef struct Label:
    int64_t size
    int64_t strides[3]  # in the operands and the output; 0 where it is absent or broadcast

cdef struct Batches:
    Product product
    Rows in_left  # the loops over batches, with their strides in the left operand and the output
    Rows in_right
    const float* right
    const int64_t* right_offsets  # of each run
    int64_t depth_stride
    int64_t column_stride

cdef struct Batch:
    const Batches* job
    Product product
    const float* right


cdef inline int spare_axes(const Term* term, const Tensor* tensor) noexcept nogil:
    """How many are left for the ellipsis."""
    return tensor.rank - term.length + term.has_ellipsis


cdef bint measure(const Term* term, const Tensor* tensor, int side, Label* labels) noexcept nogil:
    cdef int spare = spare_axes(term, tensor)
    cdef int axis = tensor.rank, position, label, covered
    cdef int64_t size, stride = 1
    if spare < 0 or (spare and not term.has_ellipsis):
        return False
    for position in range(term.length - 1, -1, -1):
        for covered in range(spare if term.labels[position] == ELLIPSIS else 1):
            axis -= 1
            label = covered if term.labels[position] == ELLIPSIS else term.labels[position]
            size = tensor.shape[axis]
            if labels[label].size not in (0, size):
                if not term.broadcasts[position] or 1 not in (size, labels[label].size):
                    return False
            labels[label].size = max(labels[label].size, size)
            labels[label].strides[side] += stride if size > 1 else 0
            stride *= size
    return True


cdef void pack_panels(void* context, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Batch* batch = <const Batch*>context
    cdef const Product* product = &batch.product
    cdef int64_t run
    for run in range(product.run_count):
        pack(
            &product.right, first, stop, product.runs[run].depth, product.runs[run].length,
            batch.right + batch.job.right_offsets[run], batch.job.depth_stride,
            batch.job.column_stride,
        )


cdef void run_batch(Call* call, const Batches* job, int64_t index, int worker) noexcept nogil:
    """Uses the call's threads, or only the current one if `call` is NULL."""
    cdef Batch batch = Batch(job, job.product, NULL)
    cdef Product* product = &batch.product
    cdef Packed* panels = &product.right
    cdef int64_t left, right, output, unused
    locate(&job.in_left, index, &left, &output)
    locate(&job.in_right, index, &right, &unused)
    product.left, product.output = product.left + left, product.output + output
    batch.right = job.right + right
    if product.epilogue.residual != NULL:
        product.epilogue.residual += output
    if panels.data == NULL:
        multiply_unpacked(call, product, batch.right, job.depth_stride, job.column_stride)
        return
    panels.data += worker * packed_size(panels)
    if call == NULL:
        pack_panels(&batch, 0, panels.panels, 0)
    else:
        parallel_for(call, pack_panels, &batch, panels.panels, panels.depth * panels.width / 4.0)
    multiply(call, product)


cdef void run_batches(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef int64_t batch
    for batch in range(start, stop):
        run_batch(NULL, <const Batches*>context, batch, worker)


@cython.final
cdef class Contraction(Finishing):
    """Terms have a letter for each axis, or "." for an ellipsis. The output repeats no letter.

    The labels in `broadcasts` may have size 1 in one operand only.
    """

    cdef Term terms[3]
    cdef bint needs_equal_ellipses

    def __init__(self, left, right, output, /, broadcasts=""):
        terms = left, right, output
        self.needs_equal_ellipses = "." in left and "." in right and "." not in broadcasts
        letters = list(dict.fromkeys("".join(terms).replace(".", "")))
        if len(letters) > 2 * MAX_RANK or max(map(len, terms)) > MAX_RANK:
            raise ValueError("the equation has too many labels")
        for side, term in enumerate(terms):
            self.terms[side].length, self.terms[side].has_ellipsis = len(term), "." in term
            for position, letter in enumerate(term):
                label = ELLIPSIS if letter == "." else MAX_RANK + letters.index(letter)
                self.terms[side].labels[position] = label
                self.terms[side].broadcasts[position] = letter in broadcasts

    cdef int list_output(self, const Label* labels, int* order) noexcept nogil:
        """The labels of the output's axes, and their number, or -1."""
        cdef const Term* term = &self.terms[2]
        cdef int position, label, rank = 0, spare = 0
        while spare < MAX_RANK and labels[spare].size:
            spare += 1
        if (spare and not term.has_ellipsis) or term.length - term.has_ellipsis + spare > MAX_RANK:
            return -1
        for position in range(term.length):
            if term.labels[position] != ELLIPSIS:
                order[rank], rank = term.labels[position], rank + 1
                continue
            for label in range(spare - 1, -1, -1):
                order[rank], rank = label, rank + 1
        return rank

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Label labels[MOST_LABELS]
        cdef int order[MAX_RANK]
        cdef int64_t shape[MAX_RANK]
        cdef int axis, side, rank
        cdef int64_t stride = 1
        memset(labels, 0, sizeof(labels))
        shape[0] = 0  # or GCC warns that a scalar's shape is never set
        for side in range(2):
            if not inputs[side].size or not measure(&self.terms[side], inputs[side], side, labels):
                return DECLINED
        if self.needs_equal_ellipses:
            if spare_axes(&self.terms[0], inputs[0]) != spare_axes(&self.terms[1], inputs[1]):
                return DECLINED
        rank = self.list_output(labels, order)
        if rank < 0:
            return DECLINED
        for axis in range(rank):
            shape[axis] = labels[order[axis]].size
        allocate(call, outputs, FLOAT32, rank, shape)
        for axis in range(rank - 1, -1, -1):
            labels[order[axis]].strides[2] = stride
            stride *= shape[axis]
        return self.contract(call, inputs, outputs, labels, order)

    cdef int contract(
        self, Call* call, Tensor** inputs, Tensor* output, const Label* labels, const int* order
    ) except -1 nogil:
        cdef Batches job
        cdef Product* product = &job.product
        cdef const Label* label
        cdef int axis, row_axes = output.rank
        cdef int64_t columns = 1
        # The columns are the output's last axes, so the operand that has those is the right one.
        while row_axes and output.shape[row_axes - 1] == 1:
            row_axes -= 1
        cdef int left = row_axes and labels[order[row_axes - 1]].strides[1] == 0, right = 1 - left
        job.column_stride = labels[order[row_axes - 1]].strides[right] if row_axes else 1
        while row_axes:
            label = &labels[order[row_axes - 1]]
            if label.size > 1 and (
                label.strides[left] or label.strides[right] != columns * job.column_stride
            ):
                break
            columns *= label.size
            row_axes -= 1
        no_rows(&product.rows)
        no_rows(&job.in_left)
        no_rows(&job.in_right)
        for axis in range(row_axes):
            label = &labels[order[axis]]
            if label.strides[right]:
                add_loop(&job.in_left, label.size, label.strides[left], label.strides[2])
                add_loop(&job.in_right, label.size, label.strides[right], 0)
            else:
                add_loop(&product.rows, label.size, label.strides[left], label.strides[2])
        product.left, job.right = floats(inputs[left]), floats(inputs[right])
        product.first_column, product.stop_column, product.output = 0, columns, floats(output)
        if not self.read_epilogue(call, inputs + 2, output, columns, &product.epilogue):
            return DECLINED
        if not list_runs(call, &job, labels, left):
            return DECLINED
        return run_all(call, &job)


cdef bint list_runs(Call* call, Batches* job, const Label* labels, int left) except -1 nogil:
    """Makes runs of the summed labels. The one that is densest on the left is the innermost."""
    cdef const Label* inner = NULL
    cdef const Label* label
    cdef int64_t index, run, length
    cdef Rows outer
    no_rows(&outer)
    for index in range(MOST_LABELS):
        label = &labels[index]
        if label.size > 1 and not label.strides[2]:
            if not (label.strides[0] and label.strides[1]):
                return False
            if inner == NULL or label.strides[left] < inner.strides[left]:
                inner = label
    for index in range(MOST_LABELS):
        label = &labels[index]
        if label.size > 1 and not label.strides[2] and label != inner:
            add_loop(&outer, label.size, label.strides[left], label.strides[1 - left])
    length, job.product.left_step, job.depth_stride = 1, 1, 1
    if inner != NULL:
        length = inner.size
        job.product.left_step, job.depth_stride = inner.strides[left], inner.strides[1 - left]
    cdef Run* runs = <Run*>scratch(call, outer.count, sizeof(Run))
    cdef int64_t* offsets = <int64_t*>scratch(call, outer.count, sizeof(int64_t))
    for run in range(outer.count):
        runs[run] = Run(0, run * length, length)
        locate(&outer, run, &runs[run].offset, &offsets[run])
    job.product.runs, job.product.run_count, job.right_offsets = runs, outer.count, offsets
    job.product.right = packed_layout(NULL, outer.count * length, job.product.stop_column)
    return True


cdef int run_all(Call* call, Batches* job) except -1 nogil:
    """Shares out whole batches if there are enough, and otherwise the work of each."""
    cdef Product* product = &job.product
    cdef int64_t batch, batches = job.in_left.count, size = packed_size(&product.right)
    cdef bint shares_batches = batches >= 2 * call.threads or batches == call.threads > 1
    cdef double cost = multiply_time(product.rows.count, product.right.depth, product.right.columns)
    if not can_skip_packing(product, job.depth_stride, job.column_stride):
        product.right.data = <float*>scratch(
            call, call.threads if shares_batches else 1, size * sizeof(float)
        )
        cost += size / 4.0
    if shares_batches:
        parallel_for(call, run_batches, job, batches, 30 + cost)
        return DONE
    for batch in range(batches):
        run_batch(call, job, batch, 0)
    return DONE
