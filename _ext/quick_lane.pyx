"""Handing work to a thread costs more than a small model does, so quick work stays on the loop."""

cimport cython
from cpython.object cimport PyObject_Call
from cpython.time cimport monotonic

cdef double QUICK_SECONDS = 0.001


@cython.final
cdef class Pace:
    """Learns `quick_bytes`: the size of the largest request that a signature answers quickly."""

    cdef readonly Py_ssize_t quick_bytes
    cdef double seconds
    cdef bint has_loops

    def __init__(self, bint has_loops):
        """With loops, even a small request may take any time."""
        self.quick_bytes, self.has_loops = -1, has_loops

    cpdef void note(self, Py_ssize_t size, double seconds) noexcept:
        # An average, or each pause of the whole process would send a crowd of requests to threads.
        self.seconds += (seconds - self.seconds) / 16
        if seconds > QUICK_SECONDS:
            if self.seconds > QUICK_SECONDS:
                self.quick_bytes = min(self.quick_bytes, size // 2)
        elif size > self.quick_bytes and not self.has_loops:
            self.quick_bytes = size


@cython.final
cdef class QuickLane:
    """Answers a version's usual predict requests, if they are known to be quick.

    Those that arrive together run back to back, each as a call of its own. Between two requests'
    HTTP, the model would leave the processor's caches, and the server's code would too.

    `endpoints` has a signature and its pace for each name that `read` can give.
    """

    cdef object read
    cdef dict endpoints
    cdef list paces, orders

    def __init__(self, read, dict endpoints not None):
        self.read, self.endpoints, self.orders = read, endpoints, []
        self.paces = [<Pace?>pace for _, pace in endpoints.values()]

    def submit(self, bytes body not None, respond):
        """An order, or None. `respond` takes the results and the count of instances."""
        cdef Order order
        for pace in self.paces:
            if len(body) <= (<Pace>pace).quick_bytes:
                order = Order.__new__(Order)
                order.lane, order.body, order.respond = self, body, respond
                self.orders.append(order)
                return order
        return None

    cdef run_orders(self):
        cdef Order order
        orders, self.orders = self.orders, []
        for order in orders:
            try:
                order.text = self.run(order.body, order.respond)
            except Exception as error:
                order.error = error

    cdef object run(self, bytes body, respond):
        cdef Pace pace
        cdef double start = monotonic()
        request = self.read(body)
        if request is None:
            return None
        name, inputs, count = request
        signature, pace = self.endpoints[name]
        if len(body) > pace.quick_bytes:
            return None
        answer = respond(PyObject_Call(signature, (), inputs), count)
        pace.note(len(body), monotonic() - start)
        return answer


@cython.final
cdef class Order:
    """A request in a lane. Awaiting it takes one turn of the event loop, in which others join."""

    cdef QuickLane lane
    cdef bytes body
    cdef bint has_waited
    cdef object respond, text, error

    def __await__(self):
        return self

    def __next__(self):
        if self.has_waited:
            raise StopIteration
        self.has_waited = True

    def throw(self, error):
        """Its task is cancelled."""
        if self in self.lane.orders:
            self.lane.orders.remove(self)
        raise error

    def answer(self):
        """None if the request is not usual, or not quick after all. It has then not been run."""
        if self.lane.orders:
            self.lane.run_orders()
        error, self.error = self.error, None  # Its traceback will lead back to this order.
        if error is not None:
            raise error
        return self.text
