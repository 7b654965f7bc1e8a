"""TensorFlow's function runtime without TensorFlow.

Each public name is imported when it is first used, so that a program pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tensorlet.core import collector as _collector
from tensorlet.core import locks as _locks
from tensorlet.core import pickling as _pickling

if TYPE_CHECKING:
    from tensorlet import errors as errors
    from tensorlet import nn as nn
    from tensorlet import optimizers as optimizers
    from tensorlet import protos as protos
    from tensorlet import random as random
    from tensorlet import raw_ops as raw_ops
    from tensorlet import revived_types as revived_types
    from tensorlet import testing as testing
    from tensorlet import trace_type as trace_type
    from tensorlet.autodiff.custom import custom_gradient as custom_gradient
    from tensorlet.autodiff.gradients import gradients as gradients
    from tensorlet.autodiff.gradients import stop_gradient as stop_gradient
    from tensorlet.autodiff.transforms import grad as grad
    from tensorlet.autodiff.transforms import value_and_grad as value_and_grad
    from tensorlet.core.composites import RaggedTensor as RaggedTensor
    from tensorlet.core.composites import SparseTensor as SparseTensor
    from tensorlet.core.specs import RaggedTensorSpec as RaggedTensorSpec
    from tensorlet.core.specs import SparseTensorSpec as SparseTensorSpec
    from tensorlet.core.specs import TensorSpec as TensorSpec
    from tensorlet.engine.profiling import profile as profile
    from tensorlet.functions.binding import constant as constant
    from tensorlet.functions.control_flow import cond as cond
    from tensorlet.functions.control_flow import while_loop as while_loop
    from tensorlet.functions.replay import function_def_to_graph as function_def_to_graph
    from tensorlet.functions.subgraph import Graph as Graph
    from tensorlet.functions.subgraph import graph_to_function_def as graph_to_function_def
    from tensorlet.functions.tensor import Operation as Operation
    from tensorlet.functions.tensor import Tensor as Tensor
    from tensorlet.functions.traced import function as function
    from tensorlet.functions.variable import Variable as Variable
    from tensorlet.graph.equality import graph_defs_equal as graph_defs_equal
    from tensorlet.runtime import Runtime as Runtime
    from tensorlet.saved_model.load import load as load
    from tensorlet.saved_model.module import Module as Module
    from tensorlet.saved_model.objects import Asset as Asset
    from tensorlet.saved_model.package import Package as Package
    from tensorlet.saved_model.saving import save as save
    from tensorlet.scoring.frames import score as score

__version__ = "0.2.0"

_SUBMODULES = (
    "errors",
    "nn",
    "optimizers",
    "protos",
    "random",
    "raw_ops",
    "revived_types",
    "testing",
    "trace_type",
)
_EXPORTS = {
    "autodiff.custom": ["custom_gradient"],
    "autodiff.gradients": ["gradients", "stop_gradient"],
    "autodiff.transforms": ["grad", "value_and_grad"],
    "core.composites": ["RaggedTensor", "SparseTensor"],
    "core.specs": ["RaggedTensorSpec", "SparseTensorSpec", "TensorSpec"],
    "engine.profiling": ["profile"],
    "functions.binding": ["constant"],
    "functions.control_flow": ["cond", "while_loop"],
    "functions.replay": ["function_def_to_graph"],
    "functions.subgraph": ["Graph", "graph_to_function_def"],
    "functions.tensor": ["Operation", "Tensor"],
    "functions.traced": ["function"],
    "functions.variable": ["Variable"],
    "graph.equality": ["graph_defs_equal"],
    "runtime": ["Runtime"],
    "saved_model.load": ["load"],
    "saved_model.module": ["Module"],
    "saved_model.objects": ["Asset"],
    "saved_model.package": ["Package"],
    "saved_model.saving": ["save"],
    "scoring.frames": ["score"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

_locks.guard_forks()
_pickling.admit_first_format()

if not TYPE_CHECKING:  # Type checkers cannot evaluate this, and go by the imports above.
    __all__ = sorted(["__version__", *_SUBMODULES, *_HOMES])


def __dir__() -> list[str]:
    return sorted(["__version__", *_SUBMODULES, *_HOMES])


@_collector.collector_paused()
def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"tensorlet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tensorlet' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"tensorlet.{_HOMES[name]}"), name)
    return globals()[name]
