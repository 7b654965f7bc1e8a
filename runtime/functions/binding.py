"""The one way to apply an op: it is recorded while tracing, and run at once otherwise."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.specs import TensorSpec
from tensorlet.engine import eager
from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.graph import Graph, current_graph
from tensorlet.functions.layout import CONTIGUOUS
from tensorlet.functions.shortcuts import remembering
from tensorlet.functions.tensor import Number, Tensor
from tensorlet.graph.form import Value
from tensorlet.ops import registry
from tensorlet.ops.arguments import bind, package_results
from tensorlet.ops.registry import Op
from tensorlet.ops.signature import Attrs

_Bound: TypeAlias = tuple[list[Tensor], Attrs]


class _Untyped(NamedTuple):
    """Hides a Number's dtype from `bind`, which then treats it as it does a Python number."""

    number: Number


class BoundOp(NamedTuple):
    """An op with complete attributes, which all the nodes made from it share."""

    op: Op
    attrs: Attrs
    output_dtypes: tuple[DType, ...]


@functools.lru_cache(maxsize=1024)
def bound_op(op_name: str, input_dtypes: tuple[Any, ...], **attrs: Any) -> BoundOp:
    """`input_dtypes` has a tuple of dtypes for a list input."""
    op = registry.get(op_name)
    inputs = {
        argument.name: [TensorSpec(None, each) for each in dtype]
        if argument.is_list
        else TensorSpec(None, dtype)
        for argument, dtype in zip(op.signature.inputs, input_dtypes, strict=True)
    }
    _, complete = bind(op, inputs | attrs, lambda spec, _: (spec, spec.dtype))
    op.check_types(complete)
    return BoundOp(op, complete, op.signature.output_dtypes(complete))


@remembering
def apply(op_name: str, /, *inputs: Any, **attrs: Any) -> Any:
    """Applies the op of this name to inputs in their declared order."""
    op, names = _op_and_inputs(op_name)
    return apply_op(op, dict(zip(names, inputs, strict=True), **attrs))


@functools.cache
def _op_and_inputs(op_name: str) -> tuple[Op, list[str]]:
    op = registry.get(op_name)
    return op, [argument.name for argument in op.signature.inputs]


def apply_op(op: Op, keywords: Mapping[str, Any]) -> Any:
    """Returns nothing, the op's only output, or a tuple of its outputs."""
    graph = current_graph() or _graph_of(keywords.values())
    if graph is None:
        inputs, attrs = bind(op, keywords, _eager_operand)
        return package_results(op, attrs, eager.execute(op, inputs, attrs))
    try:
        inputs, attrs = _bind_traced(graph, op, keywords)
    except InvalidArgumentError as error:
        raise TypeError(f"{op.name}: {error}") from None
    return package_results(op, attrs, graph.record(op, inputs, attrs, keywords.get("name")))


def _bind_traced(graph: Graph, op: Op, keywords: Mapping[str, Any]) -> _Bound:
    keywords = {
        name: _Untyped(value) if isinstance(value, Number) else value
        for name, value in keywords.items()
    }
    return bind(op, keywords, functools.partial(_traced_operand, graph))


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Any:
    """An array, or while tracing a constant tensor. Python numbers become float32 and int32.

    Given a shape, a single value fills it and several are reshaped to it.
    """
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    array = to_array(value.__array__() if isinstance(value, ArrayLike) else value, dtype).copy()
    if shape is not None:
        array = np.full(shape, array.reshape(())) if array.size == 1 else array.reshape(shape)
    graph = current_graph()
    return array if graph is None else graph.tensor(graph.constant(array, name), CONTIGUOUS)


def _graph_of(values: Iterable[Any]) -> Graph | None:
    """Outside `as_default`, an op joins the graph of its symbolic inputs."""
    for value in values:
        for item in value if isinstance(value, list | tuple) else (value,):
            if isinstance(item, Tensor):
                return item.graph
    return None


def _is_resource(dtype: DType | None) -> bool:
    return dtype is not None and dtype == dtypes.RESOURCE


def _eager_operand(value: Any, dtype: DType | None) -> tuple[Any, DType]:
    if _is_resource(dtype):
        value = getattr(value, "handle", value)
    elif isinstance(value, ArrayLike):
        value = value.__array__()
    return eager.convert_operand(getattr(value, "asset_path", value), dtype)


def _traced_operand(graph: Graph, value: Any, dtype: DType | None) -> tuple[Tensor, DType]:
    if _is_resource(dtype):
        tensor = graph.resource(value)
    elif isinstance(value, _Untyped | Number):
        number = value.number if isinstance(value, _Untyped) else value
        with graph.as_default():
            tensor = graph.operand(number.converted(dtype))
    elif isinstance(value, ArrayLike) or hasattr(value, "asset_path"):
        tensor = graph.result(value)
    elif isinstance(value, list | tuple) and holds_tensors(value):
        with graph.as_default():
            tensor = apply("Pack", value, T=dtype)
    elif isinstance(value, np.ndarray):
        tensor = graph.operand(to_array(value, dtype))
    else:
        tensor = graph.tensor(_python_constant(graph, to_array(value, dtype)))
    return tensor, tensor.dtype


def _python_constant(graph: Graph, array: Array) -> Value:
    """Numbers and lists of axes or sizes recur, and so are shared."""
    if array.ndim == 0 and array.dtype.kind in "biuf":
        return graph.shared_constant(array.item(), array.dtype)
    if array.ndim == 1 and array.dtype.kind == "i":
        return graph.shared_constant(tuple(array.tolist()), array.dtype)
    return graph.constant(array.copy())


def holds_tensors(items: Iterable[Any]) -> bool:
    for item in items:
        if isinstance(item, ArrayLike) or (isinstance(item, list | tuple) and holds_tensors(item)):
            return True
    return False
