"""Finds the nodes of a GraphDef by name."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject

from tensorlet.core.errors import InvalidArgumentError, NotFoundError


cdef class NodeIndex:
    cdef dict nodes

    def __cinit__(self, nodes):
        self.nodes = {}
        for node in nodes:
            if self.nodes.setdefault(node.name, node) is not node:
                raise InvalidArgumentError(f"the graph has two nodes named {node.name!r}")

    def find(self, name):
        cdef PyObject* node = PyDict_GetItemWithError(self.nodes, name)
        if node != NULL:
            return <object>node
        if isinstance(name, bytes):
            return self.find(name.decode(errors="replace"))
        raise NotFoundError(f"the graph has no node named {name!r}")
