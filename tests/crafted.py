"""Writes functions and graphs node by node, as no exporter would."""

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.graph.attributes import encode_attr
from tensorlet.ops import registry

FLOAT = dtypes.FLOAT32


def node(name, op, *inputs, **attrs):
    """Functions are given by name. Types that follow from the inputs may be left out."""
    proto = tl.protos.NodeDef(name=name, op=op, input=inputs)
    for key, value in attrs.items():
        kind = registry.get(op).signature.attrs[key].kind
        if kind == "func":
            proto.attr[key].func.name = value
        else:
            encode_attr(kind, value, proto.attr[key], str)
    return proto


def constant(name, value, shape=None):
    """With a shape, it repeats the value in a few bytes, however large that is."""
    array = np.array(value, object if isinstance(value, bytes) else None)
    proto = node(name, "Const", value=array, dtype=array.dtype)
    if shape is not None:
        tensor = proto.attr["value"].tensor
        tensor.ClearField("tensor_content")
        tensor.tensor_shape.CopyFrom(tl.protos.TensorShapeProto(dim=[{"size": n} for n in shape]))
    return proto


def call(name, callee, argument):
    return node(name, "PartitionedCall", argument, f=callee, Tin=[FLOAT], Tout=[FLOAT])


def function(name, nodes, result, result_dtype=FLOAT):
    """A function of a float32 `x`."""
    signature = {
        "name": name,
        "input_arg": [{"name": "x", "type": "DT_FLOAT"}],
        "output_arg": [{"name": "out", "type": dtypes.number_of(result_dtype)}],
    }
    return tl.protos.FunctionDef(signature=signature, node_def=nodes, ret={"out": result})


def frozen(folder, nodes, functions=(), runtime=tl):
    """Loads a frozen graph, to be pruned."""
    graph = tl.protos.GraphDef(node=nodes, library={"function": functions})
    (folder / "graph.pb").write_bytes(graph.SerializeToString())
    return runtime.load(folder / "graph.pb")
