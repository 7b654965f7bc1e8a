"""Regular expressions that are a fixed row of character classes, the last perhaps repeated."""

from libc.stdint cimport int64_t, uint8_t

from tensorlet._ext.kernel cimport DONE, Kernel
from tensorlet._ext.kernels.text.text cimport (
    allocate_texts,
    append,
    is_continuation,
    mean_size,
    slice_of,
    text_of,
)
from tensorlet._ext.memory cimport allocate, text_space
from tensorlet._ext.tensor cimport BOOL, STRING, Call, Tensor, Text
from tensorlet._ext.threads cimport charge, parallel_for

ctypedef uint8_t Class[256]  # for each first byte, the size of the character; 0 if it is no member

cdef struct Scan:
    const Class* classes
    int64_t count
    bint repeats_last

cdef struct Rule:
    Scan scan
    Text before, after  # the rewrite's text on either side of the match
    bint keeps_match
    bint is_global
    bint is_bytewise  # each byte becomes one byte or none, as these two tables say
    uint8_t[256] translation
    uint8_t[256] is_kept

cdef struct Replacing:
    const Rule* rule
    const Text* sources
    Text* targets


cdef inline int member_size(const uint8_t* sizes, Text text, int64_t at) noexcept nogil:
    if at == text.size:
        return 0
    cdef int offset, size = sizes[<uint8_t>text.data[at]]
    for offset in range(1, size):
        if at + offset == text.size or not is_continuation(text.data[at + offset]):
            return 0
    return size


cdef inline int64_t match_end(const Scan* scan, Text text, int64_t at) noexcept nogil:
    """Where the match that starts at `at` ends, or -1."""
    cdef int64_t index
    cdef int size = 0
    for index in range(scan.count):
        size = member_size(scan.classes[index], text, at)
        if size == 0:
            return -1
        at += size
    while scan.repeats_last and size > 0:
        size = member_size(scan.classes[scan.count - 1], text, at)
        at += size
    return at


cdef inline int64_t emit(char* target, int64_t size, Text text) noexcept nogil:
    if target != NULL:
        append(target + size, text)
    return size + text.size


cdef int64_t replace(const Rule* rule, Text text, char* target) noexcept nogil:
    """Returns the size of the result, and writes it unless `target` is NULL."""
    cdef const uint8_t* first = rule.scan.classes[0]
    cdef int64_t stop, at = 0, copied = 0, size = 0
    while at < text.size:
        stop = match_end(&rule.scan, text, at) if first[<uint8_t>text.data[at]] else -1
        if stop < 0:
            at += 1
            continue
        size = emit(target, size, slice_of(text, copied, at))
        size = emit(target, size, rule.before)
        if rule.keeps_match:
            size = emit(target, size, slice_of(text, at, stop))
            size = emit(target, size, rule.after)
        at = copied = stop
        if not rule.is_global:
            break
    return emit(target, size, slice_of(text, copied, text.size))


cdef int64_t translate(const Rule* rule, Text text, char* target) noexcept nogil:
    cdef int64_t at, size = 0
    cdef uint8_t byte
    for at in range(text.size):
        byte = text.data[at]
        target[size] = rule.translation[byte]
        size += rule.is_kept[byte]
    return size


cdef void replace_in_room(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef Replacing* job = <Replacing*>context
    cdef Text* target
    cdef int64_t index
    for index in range(start, stop):
        target = &job.targets[index]
        if job.rule.is_bytewise:
            target.size = translate(job.rule, job.sources[index], <char*>target.data)
        else:
            target.size = replace(job.rule, job.sources[index], <char*>target.data)


cdef class Scanner(Kernel):
    cdef bytes tables
    cdef Scan scan

    def __init__(self, pattern):
        self.tables = b"".join(pattern.classes)
        self.scan.classes = <const Class*><const char*>self.tables
        self.scan.count = len(self.tables) // sizeof(Class)
        self.scan.repeats_last = pattern.repeats_last


cdef class FullMatch(Scanner):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        allocate(call, outputs, BOOL, inputs[0].rank, inputs[0].shape)
        charge(call, 10 * outputs.size)
        cdef const Text* texts = <const Text*>inputs[0].data
        cdef int64_t index
        for index in range(outputs.size):
            outputs.data[index] = match_end(&self.scan, texts[index], 0) == texts[index].size
        return DONE


cdef class Replace(Scanner):
    cdef tuple rewrite
    cdef Rule rule
    cdef bint may_grow

    def __init__(self, pattern, tuple rewrite, bint is_global):
        """`rewrite` is the replacement, or the two texts that surround the match."""
        super().__init__(pattern)
        self.rewrite = rewrite
        self.rule.scan = self.scan
        self.rule.is_global = is_global
        self.rule.before = text_of(rewrite[0])
        self.rule.keeps_match = len(rewrite) > 1
        if self.rule.keeps_match:
            self.rule.after = text_of(rewrite[1])
        self.may_grow = self.rule.keeps_match or self.rule.before.size > self.scan.count

        cdef bint deletes = self.rule.before.size == 0
        self.rule.is_bytewise = (
            is_global
            and not self.may_grow
            and self.scan.count == 1
            and max(self.tables) <= 1
            and (deletes or not self.scan.repeats_last)
        )
        cdef int byte
        for byte in range(256):
            self.rule.translation[byte] = byte
            self.rule.is_kept[byte] = True
            if self.scan.classes[0][byte]:
                self.rule.translation[byte] = 0 if deletes else self.rule.before.data[0]
                self.rule.is_kept[byte] = not deletes

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef double cost = 8 + mean_size(inputs[0]) * (0.4 if self.rule.is_bytewise else 1.5)
        cdef Replacing job
        cdef int64_t index
        job.rule = &self.rule
        job.sources = <const Text*>inputs[0].data
        if self.may_grow:
            allocate(call, outputs, STRING, inputs[0].rank, inputs[0].shape)
            charge(call, cost * outputs.size)
            for index in range(outputs.size):
                (<Text*>outputs.data)[index].data = text_space(
                    call, replace(job.rule, job.sources[index], NULL)
                )
        else:
            allocate_texts(call, outputs, inputs[0])
        job.targets = <Text*>outputs.data
        parallel_for(call, replace_in_room, &job, outputs.size, cost)
        return DONE
