"""TensorFlow's function runtime without TensorFlow.

Each public name is imported when it is first used, so that a program pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorlet import errors, nn, protos, raw_ops, revived_types, testing, trace_type
    from tensorlet.core.composites import RaggedTensor, SparseTensor
    from tensorlet.core.specs import RaggedTensorSpec, SparseTensorSpec, TensorSpec
    from tensorlet.engine.profiling import profile
    from tensorlet.functions.binding import constant
    from tensorlet.functions.control_flow import cond, while_loop
    from tensorlet.functions.graph import Graph
    from tensorlet.functions.subgraph import graph_to_function_def
    from tensorlet.functions.tensor import Operation, Tensor
    from tensorlet.functions.traced import function
    from tensorlet.functions.variable import Variable
    from tensorlet.graph.equality import graph_defs_equal
    from tensorlet.runtime import Runtime
    from tensorlet.saved_model.load import load
    from tensorlet.saved_model.module import Module
    from tensorlet.saved_model.objects import Asset
    from tensorlet.saved_model.package import Package
    from tensorlet.saved_model.saving import save

# Where each name lives: `module` or `module:attribute`.
_HOMES = {
    "Asset": "saved_model.objects:Asset",
    "Graph": "functions.graph:Graph",
    "Module": "saved_model.module:Module",
    "Operation": "functions.tensor:Operation",
    "Package": "saved_model.package:Package",
    "RaggedTensor": "core.composites:RaggedTensor",
    "RaggedTensorSpec": "core.specs:RaggedTensorSpec",
    "Runtime": "runtime:Runtime",
    "SparseTensor": "core.composites:SparseTensor",
    "SparseTensorSpec": "core.specs:SparseTensorSpec",
    "Tensor": "functions.tensor:Tensor",
    "TensorSpec": "core.specs:TensorSpec",
    "Variable": "functions.variable:Variable",
    "cond": "functions.control_flow:cond",
    "constant": "functions.binding:constant",
    "errors": "errors",
    "function": "functions.traced:function",
    "graph_defs_equal": "graph.equality:graph_defs_equal",
    "graph_to_function_def": "functions.subgraph:graph_to_function_def",
    "load": "saved_model.load:load",
    "nn": "nn",
    "profile": "engine.profiling:profile",
    "protos": "protos",
    "raw_ops": "raw_ops",
    "revived_types": "revived_types",
    "save": "saved_model.saving:save",
    "testing": "testing",
    "trace_type": "trace_type",
    "while_loop": "functions.control_flow:while_loop",
}

__all__ = [
    "Asset",
    "Graph",
    "Module",
    "Operation",
    "Package",
    "RaggedTensor",
    "RaggedTensorSpec",
    "Runtime",
    "SparseTensor",
    "SparseTensorSpec",
    "Tensor",
    "TensorSpec",
    "Variable",
    "cond",
    "constant",
    "errors",
    "function",
    "graph_defs_equal",
    "graph_to_function_def",
    "load",
    "nn",
    "profile",
    "protos",
    "raw_ops",
    "revived_types",
    "save",
    "testing",
    "trace_type",
    "while_loop",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tensorlet' has no attribute {name!r}")
    module_name, _, attribute = _HOMES[name].partition(":")
    module = importlib.import_module(f"tensorlet.{module_name}")
    globals()[name] = getattr(module, attribute) if attribute else module
    return globals()[name]
