"""What every lowering is made of: conversions, sizes that may be symbolic, and `emit`."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_numpy, to_array
from tensorlet.core.dtypes import DType, Shape
from tensorlet.core.errors import UnimplementedError
from tensorlet.functions.array_like import ArrayLike, require_plain_array
from tensorlet.functions.binding import apply, bound_op, holds_tensors
from tensorlet.functions.graph import Graph, current_graph, infer_shapes
from tensorlet.functions.tensor import Number, Tensor, UnknownSize

Size: TypeAlias = Any
"""An int, or a Number where only the running function knows it."""

PYTHON_NUMBERS = (int, float, complex)
INFERRED: Any = object()


class UntraceableError(UnimplementedError, TypeError):
    """Valid NumPy that has no lowering. NumPy's own protocols report that as a TypeError."""


def untraceable(what: str) -> UntraceableError:
    return UntraceableError(f"{what} is not supported on symbolic tensors")


def recording() -> Graph:
    graph = current_graph()
    assert graph is not None, "the entry points enter a graph"
    return graph


def kind(dtype: DType) -> str:
    """As `dtype.kind`, but with bfloat16 among the floats."""
    return "f" if dtypes.name_of(dtype) in dtypes.FLOATS else dtype.kind


def as_array(value: Any) -> Any:
    """As `np.asarray`, but the result is a tensor if any part of the value is symbolic."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, ArrayLike):
        return recording().result(value)
    if isinstance(value, list | tuple) and holds_tensors(value):
        return np.stack([as_tensor(item) for item in value])
    require_plain_array(value)
    array = as_numpy(value)
    return to_array(value) if array.dtype.kind in "OSUT" else array


def as_tensor(value: Any, dtype: DType | None = None) -> Tensor:
    """As `np.asarray`, to a tensor of the graph being recorded."""
    graph = recording()
    if type(value) in PYTHON_NUMBERS and dtype is not None:
        return Tensor(graph, graph.shared_constant(value, dtype), dtype, ())
    is_own = isinstance(value, Tensor) and value.graph is graph
    tensor: Tensor = value if is_own else graph.operand(as_array(value))
    return tensor if dtype is None else cast(tensor, dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    if dtypes.STRING in (x.dtype, dtype):
        raise untraceable(f"converting {dtypes.name_of(x.dtype)} to {dtypes.name_of(dtype)}")
    if dtype == dtypes.BOOL:
        return emit("NotEqual", x, as_tensor(0, x.dtype), shape=x.shape)
    if kind(x.dtype) == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        x = cast(x, dtypes.INT32)  # The op would saturate, where NumPy wraps around.
    return emit("Cast", x, DstT=dtype, shape=x.shape)


def check_when_run(condition: Any, complaint: str) -> None:
    """For where NumPy raises, and the ops would make up an answer."""
    if isinstance(condition, Tensor):
        apply("Assert", condition, [complaint])
    elif not condition:
        raise ValueError(complaint)


def check_divisor(divisor: Any) -> None:
    """Python refuses to divide by zero. Checks slow loops down, so only code that asks gets one."""
    attempt = current_graph() and recording().attempt
    if attempt and attempt.surroundings.loads["ZeroDivisionError"]:
        check_when_run(divisor != 0, "division by zero")


def convert(x: Tensor, dtype: DType | None) -> Tensor:
    """Implements `Tensor.converted`."""
    with (current_graph() or x.graph).as_default():
        example = np.zeros((), x.dtype) if x.known_value is None else x.known_value
        dtype = to_array(example.item() if isinstance(x, Number) else example, dtype).dtype
        result = cast(x, dtype)
        may_not_fit = dtype.kind in "iu" and not np.can_cast(x.dtype, dtype)
        if may_not_fit and x.known_value is None and not isinstance(x, UnknownSize):
            limits = np.iinfo(dtype)
            fits = np.all((x >= int(limits.min)) & (x <= int(limits.max)))
            check_when_run(fits, f"a value of {x.dtype} does not fit {dtype}")
        return result.with_shape(result.shape)


def as_python_scalar(x: Tensor) -> Tensor:
    """The only element of a tensor, in the dtype of the Python number that it becomes."""
    if kind(x.dtype) not in "biufc":
        raise untraceable(f"making a Python number of {dtypes.name_of(x.dtype)}")
    python_type = {"b": bool, "f": float, "c": complex}.get(kind(x.dtype), int)
    return cast(x if x.shape == () else x.reshape(()), np.dtype(python_type))


def widen(x: Tensor) -> Tensor:
    """Half-precision floats as float32, in which NumPy computes with them."""
    return cast(x, dtypes.FLOAT32) if dtypes.name_of(x.dtype) in dtypes.HALVES else x


def result_type(*values: Any) -> DType:
    """As `np.result_type`, for values that may be symbolic."""
    return dtypes.as_dtype(np.result_type(*map(promotes_as, values)))


def promotes_as(value: Any) -> Any:
    if isinstance(value, Number):
        return value.dtype.type(0).item()
    return value if type(value) in (bool, *PYTHON_NUMBERS) else value.dtype


def promote(*values: Any) -> list[Tensor]:
    """The values as tensors of their common dtype."""
    operands = [value if type(value) in PYTHON_NUMBERS else as_array(value) for value in values]
    dtype = result_type(*operands)
    return [as_tensor(operand, dtype) for operand in operands]


def known_shape(x: Tensor) -> tuple[int | None, ...]:
    if x.static_shape is None:
        raise ValueError(
            f"the rank of {x!r} must be known here: give its spec a shape, or give it the same "
            "rank in both branches, or before a loop and in it"
        )
    return x.static_shape


def rank(x: Tensor) -> int:
    return len(known_shape(x))


def axis_index(axis: Any, ndim: int) -> int:
    return np.lib.array_utils.normalize_axis_index(operator.index(axis), ndim)


def axis_indices(axes: Any, ndim: int) -> tuple[int, ...]:
    return np.lib.array_utils.normalize_axis_tuple(axes, ndim)


def shape_vector(x: Tensor) -> Tensor:
    if x.shape is not None and None not in x.shape:
        return vector(x.shape)
    return emit("Shape", x, out_type=dtypes.INT64, shape=(x.ndim,))


def size_along(x: Tensor, axis: int) -> Size:
    size = known_shape(x)[axis]
    return UnknownSize.of(shape_vector(x)[axis]) if size is None else size


def visible_shape(x: Tensor) -> tuple[Any, ...]:
    """The shape as a user's code sees it."""
    if not x.graph.is_tracing_function:
        return known_shape(x)
    return tuple(UnknownSize.of(size) if isinstance(size, Tensor) else size for size in sizes(x))


def sizes(x: Tensor) -> list[Size]:
    return [size_along(x, axis) for axis in range(rank(x))]


def as_size(value: Any) -> Size:
    if type(value) is int:
        return value
    if value is None:
        raise TypeError("a size cannot be None: use -1, or a symbolic size from np.shape(x)")
    value = as_array(value) if isinstance(value, ArrayLike) else value
    if not isinstance(value, Tensor) or value.known_value is not None:
        return operator.index(value)
    if kind(value.dtype) not in "iu" or value.shape not in ((), None):
        raise TypeError(f"expected an integer, got {value!r}")
    return Number.of(cast(value, dtypes.INT64))


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))


def as_sizes(shape: Any) -> list[Size]:
    """Reads what NumPy takes for a shape: one size, or a sequence of them."""
    return [as_size(size) for size in (shape if is_sequence(shape) else [shape])]


def static(items: Iterable[Size]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(size, Tensor) else size for size in items)


def vector(items: Sequence[Size]) -> Tensor:
    """Sizes or axes as an int64 tensor."""
    if any(isinstance(item, Tensor) for item in items):
        return emit("Pack", [as_tensor(item, dtypes.INT64) for item in items], shape=(len(items),))
    graph = recording()
    return Tensor(
        graph, graph.shared_constant(tuple(items), dtypes.INT64), dtypes.INT64, (len(items),)
    )


def scalar(item: Size) -> Tensor:
    return as_tensor(item, dtypes.INT64)


def index_range(start: Size, stop: Size) -> Tensor:
    """The int64 values from `start` up to `stop`, which is not below it."""
    length = None if None in static([start, stop]) else stop - start
    return emit("Range", scalar(start), scalar(stop), scalar(1), shape=(length,))


def emit(
    op_name: str,
    *inputs: Tensor | list[Tensor],
    shape: Shape = INFERRED,
    port: int = 0,
    **attrs: Any,
) -> Tensor:
    """Records a pure op and returns one output, with `shape` if the caller knows it already."""
    graph = recording()
    flat: list[Tensor] = []
    input_dtypes: list[Any] = []
    for each in inputs:
        if isinstance(each, list):
            flat += map(graph.operand, each)
            input_dtypes.append(tuple(x.dtype for x in each))
        else:
            flat.append(graph.operand(each))
            input_dtypes.append(each.dtype)
    op, complete, output_dtypes = bound_op(op_name, tuple(input_dtypes), **attrs)
    shapes = infer_shapes(op, flat, complete) if shape is INFERRED else [shape] * len(output_dtypes)
    value = graph.add_node(op, [x.source for x in flat], complete, output_dtypes, shapes, op_name)
    value = value._replace(port=port) if port else value
    return Tensor(graph, value, output_dtypes[port], shapes[port])
