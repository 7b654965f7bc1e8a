"""What runs once for each op that is traced: tensors' fields, adding nodes, and shortcuts.

The classes here are the bases of those in `functions`, which say what the fields mean.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GetItem, PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport signbit

import functools
import re
import threading

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    object PyMethod_New(object function, object instance)
    object PyType_GenericAlloc(type kind, Py_ssize_t item_count)

cdef enum:
    MOST_SHORTCUTS = 4096
    LONGEST_KEY = 256


class ThreadState(threading.local):
    graph = None


cdef object SUFFIX = re.compile("[1-9][0-9]{0,17}")
cdef tuple NO_ARGUMENTS = ()
cdef object tuple_new = tuple.__new__
cdef object thread = ThreadState()


def current_graph():
    """The graph that this thread records into."""
    return thread.graph


def set_current_graph(graph):
    thread.graph = graph


cdef inline void put(object new_tuple, Py_ssize_t index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(new_tuple, index, item)


cdef inline object node_of(object value):
    """Indexing a subclass of tuple would look its method up by name."""
    return <object>PyTuple_GetItem(value, 0)


@cython.final
cdef class Names:
    """Hands out each name once: `x`, then `x_1`, `x_2`...

    Only the names that were asked for are stored. Those with a suffix follow from their counts.
    """

    cdef dict next_suffix

    def __init__(self, taken=()):
        self.next_suffix = dict.fromkeys(taken, 1)

    def __contains__(self, name):
        return name in self.next_suffix or self.was_suffixed(name)

    cpdef object claim(self, object wanted):
        cdef Py_ssize_t suffix = self.next_suffix.get(wanted, 0)
        if not suffix and not self.was_suffixed(wanted):
            self.next_suffix[wanted] = 1
            return wanted
        suffix = max(suffix, 1)
        while (name := f"{wanted}_{suffix}") in self.next_suffix:
            suffix += 1
        self.next_suffix[wanted] = suffix + 1
        return name

    cdef bint was_suffixed(self, object name) except -1:
        stem, separator, suffix = name.rpartition("_")
        if not separator or not SUFFIX.fullmatch(suffix):
            return False
        return int(suffix) < self.next_suffix.get(stem, 0)


cdef class Symbolic:
    cdef object _graph, _value
    cdef public object dtype, static_shape, layout, kin
    cdef object __weakref__

    def __init__(self, graph, value, dtype, shape, layout=None):
        self.fill(graph, value, dtype, shape, layout)

    @cython.final
    cdef void fill(self, graph, value, dtype, shape, layout) noexcept:
        self._graph, self._value, self.kin = graph, value, ()
        self.dtype, self.static_shape, self.layout = dtype, shape, layout

    cdef object present_value(self):
        return self._value

    @property
    def graph(self):
        self.present_value()
        return self._graph

    @graph.setter
    def graph(self, graph):
        self._graph = graph

    @property
    def value(self):
        return self.present_value()

    @value.setter
    def value(self, value):
        self._value = value

    @property
    def ndim(self):
        return None if self.static_shape is None else len(self.static_shape)


cdef class SymbolicView(Symbolic):
    """Has a subclass's `_select_again` renew its graph and value, once its root is written."""

    cdef readonly Symbolic base, root
    cdef readonly object select, store, key, _home
    cdef object seen

    def __init__(
        self, Symbolic base not None, Symbolic contents not None, select, store, key=None,
        layout=None,
    ):
        value = (<object>contents).source
        self.fill(contents._graph, value, contents.dtype, contents.static_shape, layout)
        self.attach(base, select, store, key)

    @cython.final
    cdef void attach(self, Symbolic base, select, store, key) noexcept:
        self.base, self.select, self.store, self.key = base, select, store, key
        self.root = (<SymbolicView>base).root if isinstance(base, SymbolicView) else base
        self._home, self.seen = self._graph, self.root._value

    cdef object present_value(self):
        if self.root is None or self.root._value is None:
            return None
        if self.root._value is not self.seen:
            (<object>self)._select_again()
            self.seen = self.root._value
        return self._value


@functools.cache
def slots_and_defaults(kind):
    return tuple([getattr(kind, name) for name in kind.__slots__]), kind.__init__.__defaults__


cdef class Recorder:
    """Nodes in program order. It is given the classes of the graph form, which lies above it.

    Attributes:
        journal: While it is a list, it takes `(node, name, None)` for each new node, with the
            name that was asked for, and `(node, None, key)` for each use of a shared constant.
    """

    cdef object constant_op, origin
    cdef tuple node_slots, node_defaults
    cdef type node_class, value_class
    cdef Names names
    cdef dict shared
    cdef readonly dict _shapes
    cdef public bint _finished
    cdef public list journal

    def __init__(self, type node_class not None, type value_class not None, constant_op, origin):
        if not issubclass(value_class, tuple):
            raise TypeError("a value must be a tuple of a node and a port")
        self.node_class, self.value_class = node_class, value_class
        self.node_slots, self.node_defaults = slots_and_defaults(node_class)
        self.constant_op, self.origin = constant_op, origin
        self.names, self.shared, self._shapes = Names(), {}, {}

    cpdef object add_node(self, op, inputs, attrs, output_dtypes, shapes, name):
        """Appends a node, unchecked and with no control edges. Returns its first output."""
        if self._finished:
            raise (<object>self)._ended()
        unique_name = self.names.claim(name)
        node = self.new_node((op, inputs, attrs, output_dtypes, unique_name, self.origin))
        self._shapes[node] = shapes
        if self.journal is not None:
            self.journal.append((node, name, None))
        return self.output(node, 0)

    @cython.final
    cdef object new_node(self, tuple fields):
        """As `node_class(*fields)`, in a quarter of the time."""
        cdef Py_ssize_t index, count = len(fields)
        node = PyType_GenericAlloc(self.node_class, 0)
        for index in range(len(self.node_slots)):
            field = fields[index] if index < count else self.node_defaults[index - count]
            slot = self.node_slots[index]
            Py_TYPE(slot).tp_descr_set(slot, node, field)
        return node

    @cython.final
    cdef object output(self, node, port):
        """A named tuple's own constructor runs Python code."""
        value = PyType_GenericAlloc(self.value_class, 2)
        put(value, 0, node)
        put(value, 1, port)
        return value

    cpdef object constant(self, cnp.ndarray array, name="Const"):
        """Takes over an array, which nothing may write afterwards."""
        dtype, shape = (<object>array).dtype, (<object>array).shape
        attrs = {"value": array, "dtype": dtype}
        return self.add_node(self.constant_op, (), attrs, (dtype,), (shape,), name)

    def shared_constant(self, numbers, dtype):
        """A Python number, or a tuple of ints, as a constant that is shared with its equals."""
        may_hide_sign = not numbers or type(numbers) is complex  # 0.0 == -0.0
        return self.share((dtype, repr(numbers) if may_hide_sign else numbers), numbers, dtype)

    @cython.final
    cdef object share(self, key, contents, dtype):
        value = self.shared.get(key)
        journal = self.journal
        if value is None:
            self.journal = None
            try:
                value = self.shared[key] = self.constant(np.asarray(contents, dtype))
            finally:
                self.journal = journal
        if journal is not None:
            journal.append((node_of(value), None, key))
        return value


@cython.final
cdef class Shortcut:
    """The nodes that a call came to, and how to make its result of them.

    Values are numbered: first the tensors among the arguments, then each output of each step.

    Args:
        steps: `(key, array, dtype)` for a shared constant, or else `add_node`'s arguments, with
            numbers for the inputs.
        results: For each, its class, its value's number, and its dtype, shape and layout.
        group: The class of tuple in which the call returns them, unless it returns just the one.
        view: `select`, `store` and `key`, if the result is a view of the first tensor.
    """

    cdef tuple steps, results, view
    cdef type group

    def __init__(self, steps, results, group, view):
        self.steps, self.results = tuple(steps), tuple(results)
        self.group, self.view = group, view

    cdef object take(self, Recorder graph, list values, Symbolic first):
        cdef tuple step, numbers
        cdef Py_ssize_t index, port
        for step in self.steps:
            if len(step) == 3:
                key, array, dtype = step
                values.append(graph.share(key, array, dtype))
                continue
            op, numbers, attrs, output_dtypes, shapes, name = step
            inputs = PyTuple_New(len(numbers))
            for index in range(len(numbers)):
                put(inputs, index, values[<Py_ssize_t>numbers[index]])
            value = Recorder.add_node(graph, op, inputs, attrs, output_dtypes, shapes, name)
            values.append(value)
            for port in range(1, len(output_dtypes)):
                values.append(graph.output(node_of(value), port))
        if self.group is not None:
            results = [tensor_like(each, graph, values) for each in self.results]
            return tuple_new(self.group, results)
        result = tensor_like(self.results[0], graph, values)
        if self.view is not None:
            select, store, key = self.view
            (<SymbolicView?>result).attach(first, select, store, key)
        return result


cdef Symbolic tensor_like(tuple description, Recorder graph, list values):
    cdef type kind
    kind, number, dtype, shape, layout = description
    cdef Symbolic tensor = (<PyTypeObject*>kind).tp_new(kind, <PyObject*>NO_ARGUMENTS, NULL)
    tensor.fill(graph, values[<Py_ssize_t>number], dtype, shape, layout)
    return tensor


cdef dict shortcuts = {}
cdef object SEEN_ONCE = object()
cdef object ufunc_type = np.ufunc


@cython.final
cdef class Remembering:
    """A function or method that records nodes. A call like an earlier one just adds those again.

    What it records and returns must depend only on what the arguments' key spells out. On a key's
    second call, `learn(function, args, options, tensors)` returns the result, and a Shortcut or
    None. Keys that never recur, as with a counter among the arguments, so cost next to nothing.
    """

    cdef object function, learn
    cdef dict __dict__

    def __init__(self, function, learn):
        self.function, self.learn = function, learn
        functools.update_wrapper(self, function)

    def __get__(self, instance, kind):
        return self if instance is None else PyMethod_New(self, instance)

    def __reduce__(self):
        return (<object>self).__qualname__

    def __call__(self, *args, **options):
        graph = thread.graph
        cdef list key = [self], tensors = [], values = []
        if not isinstance(graph, Recorder) or not spell(args, graph, key, tensors, values):
            return self.function(*args, **options)
        if options:
            key.extend(options)
            if not spell(tuple(options.values()), graph, key, tensors, values):
                return self.function(*args, **options)
        if not tensors:
            return self.function(*args, **options)
        spelled = tuple(key)
        known = shortcuts.get(spelled, False)
        if type(known) is Shortcut:
            return (<Shortcut>known).take(<Recorder>graph, values, <Symbolic>tensors[0])
        if known is SEEN_ONCE:
            result, shortcuts[spelled] = self.learn(self.function, args, options, tensors)
            return result
        if known is False:
            if len(shortcuts) >= MOST_SHORTCUTS:
                shortcuts.clear()
            shortcuts[spelled] = SEEN_ONCE
        return self.function(*args, **options)


cdef bint spell(tuple items, object graph, list key, list tensors, list values) except -1:
    """Adds all that can be known of some arguments to a key. Fails where that is not simple."""
    if len(key) + len(items) > LONGEST_KEY:
        return False
    for item in items:
        kind = type(item)
        if kind is int:  # which needs no class before it, as all else has one
            key.append(item)
            continue
        key.append(kind)
        if isinstance(item, Symbolic):
            if not spell_tensor(<Symbolic>item, <Recorder>graph, key, tensors, values):
                return False
        elif kind is bool or kind is str or kind is type or kind is ufunc_type:
            key.append(item)
        elif kind is tuple or kind is list or kind is slice:
            parts = (item.start, item.stop, item.step) if kind is slice else tuple(item)
            key.append(len(parts))
            if not spell(parts, graph, key, tensors, values):
                return False
        elif kind is float:
            key.append(item)
            key.append(signbit(<double>item) != 0)
        elif item is None or item is Ellipsis:
            pass
        elif isinstance(item, cnp.dtype):
            key.append(item)
        elif isinstance(item, cnp.inexact) or isinstance(item, cnp.integer):
            key.append(item.tobytes())
        else:
            return False
    return True


cdef bint spell_tensor(
    Symbolic tensor, Recorder graph, list key, list tensors, list values
) except -1:
    """A constant's contents may decide what is recorded, and another graph's must be captured."""
    cdef Py_ssize_t twin = 0
    value = tensor.present_value()
    if value is None or tensor._graph is not graph or node_of(value).op is graph.constant_op:
        return False
    while twin < len(values) and values[twin] != value:
        twin += 1
    key.append(twin)
    key.append(tensor.dtype)
    key.append(tensor.static_shape)
    key.append(tensor.layout)
    tensors.append(tensor)
    values.append(value)
    return True
