"""Symbolic tensors, and the operations that produce them."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.functions.array_like import ArrayLike
from tensorlet.graph.form import Node, Value

if TYPE_CHECKING:
    from tensorlet.functions.graph import Graph


@functools.cache
def _front_end() -> Any:
    """Imported on first use: a program that only runs models never needs it."""
    return importlib.import_module("tensorlet.functions.numpy")


@dataclass(slots=True)
class Memory:
    """What an array and its views would share in NumPy."""

    writes: int = 0


@dataclass(slots=True)
class Sharing:
    """A tensor's part in a Memory. One that is `base[key]` can pass a write on to its base."""

    memory: Memory
    writes_seen: int
    base: "Tensor | None" = None
    key: Any = None


class Tensor(ArrayLike):
    """Stands for an array while a graph is recorded, and takes NumPy's operators and functions.

    Writing to a tensor points it at a new `value`. Others that NumPy would have changed with it
    can no longer be used.
    """

    __slots__ = ("dtype", "graph", "shape", "sharing", "value")

    def __init__(self, graph: "Graph", value: Value, dtype: DType, shape: Shape) -> None:
        self.graph = graph
        self.value = value
        self.dtype = dtype
        self.shape = shape
        self.sharing: Sharing | None = None

    def __repr__(self) -> str:
        return f"<tl.Tensor {self.name!r} shape={self.shape} dtype={dtypes.name_of(self.dtype)}>"

    @property
    def source(self) -> Value:
        """The node output that holds the tensor's present contents."""
        if self.sharing is not None and self.sharing.writes_seen != self.sharing.memory.writes:
            raise ValueError(
                f"{self!r} shares memory with an array that was since changed in place, which "
                "tracing cannot follow: write `x = x + y` for `x += y`, or copy the array first"
            )
        return self.value

    @property
    def name(self) -> str:
        return f"{self.value.node.name}:{self.value.port}"

    @property
    def op(self) -> "Operation":
        return Operation(self.graph, self.source.node)

    @property
    def known_value(self) -> Array | None:
        """The array, if the tensor is a constant."""
        node = self.source.node
        return node.attrs["value"] if node.op.name == "Const" else None

    def with_shape(self, shape: Shape) -> "Tensor":
        """The same value, with what the caller knows of its shape."""
        return Tensor(self.graph, self.source, self.dtype, shape)

    def converted(self, dtype: DType | None) -> "Tensor":
        """Converts as `to_array` does the value that this stands for, or raises TypeError."""
        example = np.zeros((), self.dtype)
        dtype = to_array(example.item() if isinstance(self, Number) else example, dtype).dtype
        converted: Tensor = self.astype(dtype)
        return converted

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's operator takes this short cut, and on booleans it gives another dtype.
        is_square = type(exponent) is int and exponent == 2
        if is_square and self.dtype == dtypes.BOOL and self.shape != ():
            return np.square(self)
        return np.power(self, exponent)

    def __copy__(self) -> "Tensor":
        return self.with_shape(self.shape)

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.__copy__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.known_value is None:
            raise TypeError(
                f"{self!r} is symbolic: it has no value while tracing, so it cannot become a "
                "NumPy array or a Python number. Use it directly, with x.astype(dtype) to convert "
                "it, np.stack to join several, tl.constant(array)[x] to index by it, "
                "np.zeros_like(a, shape=...) to size an array by it, and "
                "tl.while_loop to loop over it"
            )
        return np.array(self.known_value, dtype)

    def __bool__(self) -> bool:
        if self.known_value is None:
            raise TypeError(
                f"{self!r} is symbolic, so Python's `if`, `while`, `and`, `or` and `not` cannot "
                "test it: use tl.cond, tl.while_loop or np.where"
            )
        return bool(self.known_value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _front_end().apply_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _front_end().apply_function(self, function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return _front_end().get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _front_end().set_item(self, key, value)


class Number(Tensor):
    """Stands for a Python number: a size that is unknown while tracing, or a loop's counter.

    As that number would, it takes on the dtype of the arrays that it meets.
    """

    __slots__ = ()

    @classmethod
    def of(cls, scalar: Tensor) -> "Number":
        return cls(scalar.graph, scalar.source, scalar.dtype, ())


def _in_place_operator(name: str) -> Callable[[Tensor, Any], Any]:
    def operator(self: Tensor, other: Any) -> Any:
        # NumPy's scalars are immutable, so for them Python falls back on the plain operator.
        return NotImplemented if self.shape == () else getattr(ArrayLike, name)(self, other)

    return operator


def _number_operator(name: str) -> Callable[..., Any]:
    def operator(self: Number, *others: Any) -> Any:
        result = getattr(ArrayLike, name)(self, *others)
        stays_python = all(type(other) in (bool, int, float, complex, Number) for other in others)
        return Number.of(result) if stays_python else result

    return operator


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in (*_ARITHMETIC, "lshift", "rshift", "and", "or", "xor"):
    setattr(Tensor, f"__i{_name}__", _in_place_operator(f"__i{_name}__"))
    setattr(Number, f"__{_name}__", _number_operator(f"__{_name}__"))
    setattr(Number, f"__r{_name}__", _number_operator(f"__r{_name}__"))
for _name in ("__neg__", "__pos__", "__abs__", "__invert__"):
    setattr(Number, _name, _number_operator(_name))


@dataclass(frozen=True, repr=False)
class Operation:
    """A node of a `tl.Graph`."""

    graph: "Graph"
    node: Node

    def __repr__(self) -> str:
        return f"<tl.Operation {self.name!r} type={self.type}>"

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def type(self) -> str:
        return self.node.op.name

    @property
    def inputs(self) -> list[Tensor]:
        return [self.graph.tensor(value) for value in self.node.inputs]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.graph.tensor(value) for value in self.node.outputs]

    @property
    def control_inputs(self) -> list["Operation"]:
        return [Operation(self.graph, node) for node in self.node.control_inputs]

    def get_attr(self, name: str) -> Any:
        if name not in self.node.attrs:
            raise ValueError(f"operation {self.name!r} has no attribute {name!r}")
        return self.node.attrs[name]
