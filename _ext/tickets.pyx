"""What a server counts for every request. In Python it would cost as much as a small model."""

cimport cython
from cpython.time cimport monotonic

from asyncio import current_task, get_running_loop
from collections import defaultdict

cdef enum:
    BUCKETS = 33

MICROSECONDS = [10 * 1.8**power for power in range(BUCKETS)]
cdef double[BUCKETS] bounds = MICROSECONDS


@cython.final
cdef class Histogram:
    """Counts of times up to each of MICROSECONDS, and then of those beyond."""

    cdef readonly long long[BUCKETS + 1] counts
    cdef readonly double total

    cdef void add(self, double microseconds) noexcept:
        cdef int bucket = 0
        while bucket < BUCKETS and bounds[bucket] < microseconds:
            bucket += 1
        self.counts[bucket] += 1
        self.total += microseconds


cdef class Ledger:
    """The requests that have begun and are not yet answered, oldest first, and their bytes.

    A subclass decides what goes wrong, in two methods that may raise:
      `_check_bytes(size, total)` is asked once all requests together hold more than `free_bytes`.
      `_fail(ticket, error)` is told of a request that fails. With no error it found no place, and
      the method must raise.
    """

    cdef readonly dict tickets
    cdef readonly long long bytes
    cdef readonly object latencies
    cdef object loop
    cdef long long places, free_bytes

    def __init__(self, places, free_bytes):
        self.tickets, self.latencies = {}, defaultdict(Histogram)
        self.loop = get_running_loop()
        self.places, self.free_bytes = min(places, 2**62), min(free_bytes, 2**62)

    def admit(self, labels):
        """A ticket for the current task, to be entered at once. It is timed under `labels`."""
        cdef Ticket ticket = Ticket.__new__(Ticket)
        ticket.ledger, ticket.labels = self, labels
        ticket.task, ticket.start = current_task(self.loop), monotonic()
        if len(self.tickets) >= self.places:
            self._fail(ticket, None)
        return ticket


@cython.final
@cython.freelist(64)
cdef class Ticket:
    """Holds a request's place while it is entered."""

    cdef Ledger ledger
    cdef readonly object labels, task
    cdef readonly double start
    cdef readonly long long size
    cdef public bint is_late

    def __enter__(self):
        self.ledger.tickets[self] = None
        return self

    def __exit__(self, kind, error, traceback):
        del self.ledger.tickets[self]
        self.ledger.bytes -= self.size
        if error is None:
            latencies = <Histogram?>self.ledger.latencies[self.labels]
            latencies.add(1e6 * (monotonic() - self.start))
        else:
            self.ledger._fail(self, error)

    def reserve(self, long long size):
        """Raises the bytes that the request holds to `size`."""
        cdef long long total = size + (self.ledger.bytes - self.size)
        if total > self.ledger.free_bytes:
            self.ledger._check_bytes(size, total)
        self.ledger.bytes, self.size = total, size
