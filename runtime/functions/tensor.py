"""Symbolic tensors, and the operations that produce them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from tensorlet._ext.recording import Symbolic
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.layout import inherited_layout
from tensorlet.functions.shortcuts import remembering
from tensorlet.graph.form import Node, Value

if TYPE_CHECKING:
    from tensorlet.functions.graph import Graph


def _is_asked_by(*packages: str) -> bool:
    """Whether the code that reads a property belongs to one of these packages."""
    return bool(sys._getframe(2).f_globals.get("__name__", "").startswith(packages))


class Tensor(Symbolic, ArrayLike):
    """Stands for an array while a graph is recorded, and takes NumPy's operators and functions.

    Attributes:
        value: The node output that holds its present contents; a write points it at another.
            None once it is not known whether a write has reached it.
        layout: What is known of its order in memory. A write leaves that as it is.
        kin: The tensors that it may or may not share memory with, depending on data or layout.
    """

    __slots__ = ()

    front_end: ClassVar[Any]
    """The package that lowers NumPy's functions. It builds on tensors, and so sets this itself."""

    def __repr__(self) -> str:
        return f"<tl.Tensor {self.name!r} shape={self.shape} dtype={dtypes.name_of(self.dtype)}>"

    @property
    def shape(self) -> Shape:
        """An unknown size is None, but a function that is being traced gets a symbolic integer.

        NumPy code would misread None: it is false, and `x[:None]` takes everything.
        """
        shape = self.static_shape
        if shape is None or None not in shape or _is_asked_by("tensorlet."):
            return shape
        visible: Shape = self.front_end.visible_shape(self)
        return visible

    @shape.setter
    def shape(self, shape: Shape) -> None:
        raise AttributeError("a tensor's shape cannot be assigned: write `a = a.reshape(...)`")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` in a traced function answer as it would for the real value."""
        if _is_asked_by("tensorlet.", "numpy.", "scipy.") or not self.graph.is_tracing_function:
            return type(self)
        return self.plain_type

    @property
    def plain_type(self) -> type:
        """The class of what this stands for."""
        return self.dtype.type if self.static_shape == () else np.ndarray

    @property
    def source(self) -> Value:
        """As `value`, for a tensor that is to be used."""
        value = self.value
        if value is None:
            raise ValueError(
                f"{self!r} may share memory with an array that was since changed in place, but "
                "that depends on a condition or on a memory layout that tracing does not know: "
                "write `x = x + y` for `x += y`, or copy the array first"
            )
        return value

    @property
    def name(self) -> str:
        return "?" if self.value is None else f"{self.value.node.name}:{self.value.port}"

    @property
    def op(self) -> "Operation":
        return Operation(self.graph, self.source.node)

    @property
    def known_value(self) -> Array | None:
        """The array, if the tensor is a constant."""
        node = self.source.node
        return node.attrs["value"] if node.op.name == "Const" else None

    def with_shape(self, shape: Shape) -> "Tensor":
        """The same value in memory of its own, with what the caller knows of its shape."""
        return Tensor(self.graph, self.source, self.dtype, shape)

    def converted(self, dtype: DType | None) -> "Tensor":
        """Converts as `to_array` does the value that this stands for, or raises TypeError."""
        converted: Tensor = self.front_end.convert(self, dtype)
        return converted

    def updates_in_place(self) -> bool:
        """Whether `+=` writes to it. NumPy's scalars are immutable, so there it makes a new one."""
        return self.static_shape != ()

    def item(self) -> Any:
        return Number.of(self.front_end.as_python_scalar(self))

    def tolist(self) -> Any:
        return self.item() if self.shape == () else [row.tolist() for row in self]

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's operator takes this short cut, and on booleans it gives another dtype.
        is_square = type(exponent) is int and exponent == 2
        if is_square and self.dtype == dtypes.BOOL and self.shape != ():
            return np.square(self)
        return np.power(self, exponent)

    def __copy__(self) -> "Tensor":
        copy = self.with_shape(self.shape)
        copy.layout = inherited_layout([self], self.static_shape)
        return copy

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.__copy__()

    def __hash__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} is symbolic, so it cannot be a key of a dict or a member of a set: "
            "compare it with ==, or use np.isin"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.known_value is None:
            raise TypeError(
                f"{self!r} is symbolic: it has no value while tracing, so it cannot become a "
                "NumPy array or a Python number. Either this function does not take tensors, or "
                "the source of its caller is not available. Use the tensor directly, with "
                "x.astype(dtype) to convert it, np.stack to join several, tl.constant(array)[x] "
                "to index by it, and tl.while_loop to loop over it"
            )
        return np.array(self.known_value, dtype)

    def __bool__(self) -> bool:
        if self.known_value is None:
            raise TypeError(
                f"{self!r} is symbolic, and cannot be tested by a library, in a comprehension or "
                "a generator, or where the source is not available: use an `if` statement, "
                "tl.cond, tl.while_loop or np.where"
            )
        return bool(self.known_value)

    @remembering
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.front_end.apply_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.front_end.apply_function(self, function, args, kwargs)

    @remembering
    def __getitem__(self, key: Any) -> Any:
        return self.front_end.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.front_end.set_item(self, key, value)

    @property
    def flat(self) -> Any:
        return self.front_end.flat_view(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[...] = values

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis)

    def partition(self: Any, kth: Any, axis: int = -1) -> None:
        self[...] = np.partition(self, kth, axis)

    def put(self: Any, indices: Any, values: Any) -> None:
        np.put(self, indices, values)


class Scalar(Tensor):
    """Stands for a NumPy scalar, or for an array of rank 0, which differs in being mutable."""

    __slots__ = ("is_array", "was_updated")

    def __init__(self, tensor: Tensor, is_array: bool) -> None:
        super().__init__(tensor.graph, tensor.source, tensor.dtype, ())
        self.is_array = is_array
        self.was_updated = False

    def updates_in_place(self) -> bool:
        self.was_updated = True
        return self.is_array


def is_mutable_scalar(value: Any) -> bool:
    return value.is_array if isinstance(value, Scalar) else isinstance(value, np.ndarray)


class ReadOnly(Tensor):
    """Cannot be written: the value of a variable, or a constant that stands in for a real array."""

    __slots__ = ("array",)

    def __init__(self, tensor: Tensor, array: Array | None = None) -> None:
        super().__init__(tensor.graph, tensor.source, tensor.dtype, tensor.static_shape)
        self.layout = tensor.layout
        self.array = array


class NumberOrArray(Tensor):
    """What a branch or a loop makes of `total = 0`, if it may add arrays to it."""

    __slots__ = ()

    def updates_in_place(self) -> bool:
        return False


class Number(Tensor):
    """Stands for a Python number: a size that is unknown while tracing, or a loop's counter.

    As that number would, it takes on the dtype of the arrays that it meets.
    """

    __slots__ = ()

    @classmethod
    def of(cls, scalar: Tensor) -> "Number":
        return cls(scalar.graph, scalar.source, scalar.dtype, ())

    @property
    def plain_type(self) -> type:
        return type(self.dtype.type(0).item())


class UnknownSize(Number):
    """A size in a tensor's `shape`. As in TensorFlow it equals None, and prints as that."""

    __slots__ = ()
    __hash__ = Tensor.__hash__

    def __repr__(self) -> str:
        return "None"

    def __eq__(self, other: object) -> Any:
        return other is None or super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return other is not None and super().__ne__(other)


def _in_place_operator(name: str) -> Callable[[Tensor, Any], Any]:
    write = getattr(ArrayLike, name)

    def operator(self: Tensor, other: Any) -> Any:
        return write(self, other) if self.updates_in_place() else NotImplemented

    return operator


def _number_operator(name: str, counts_booleans: bool) -> Callable[..., Any]:
    """Among Python's numbers the result is another, and in arithmetic True is 1."""
    compute = getattr(ArrayLike, name)

    def operator(self: Number, *others: Any) -> Any:
        if not all(type(other) in _PYTHON_SCALARS for other in others):
            return compute(self, *others)
        if counts_booleans and self.dtype == dtypes.BOOL:
            self = Number.of(self.astype(dtypes.INT64))
        if name.endswith(("div__", "mod__")):
            self.front_end.check_divisor(self if name.startswith("__r") else others[0])
        result = compute(self, *others)
        return tuple(map(Number.of, result)) if type(result) is tuple else Number.of(result)

    return operator


_PYTHON_SCALARS = (bool, int, float, complex, Number, UnknownSize)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
_LOGIC = ("and", "or", "xor")
for _name in (*_ARITHMETIC, *_LOGIC):
    setattr(Tensor, f"__i{_name}__", _in_place_operator(f"__i{_name}__"))
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Tensor, _method, remembering(getattr(Tensor, _method)))
        setattr(Number, _method, _number_operator(_method, _name in _ARITHMETIC))
for _method in ("__matmul__", "__neg__"):
    setattr(Tensor, _method, remembering(getattr(Tensor, _method)))
for _name in ("neg", "pos", "abs", "invert", "divmod", "rdivmod"):
    setattr(Number, f"__{_name}__", _number_operator(f"__{_name}__", True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Number, f"__{_name}__", _number_operator(f"__{_name}__", False))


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
