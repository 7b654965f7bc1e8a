"""The call path of traced and loaded functions."""

cdef Py_ssize_t open_graphs = 0


def tracing_started():
    """Counts a graph that some thread has opened. While there is none, calls skip that check."""
    global open_graphs
    open_graphs += 1


def tracing_finished():
    global open_graphs
    open_graphs -= 1
