import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.functions.graph import Graph
from tensorlet.functions.layout import Layout
from tensorlet.functions.tensor import Tensor
from tensorlet.graph.form import Node, Origin, Value
from tensorlet.ops.registry import Op
from tensorlet.ops.signature import Attrs

def current_graph() -> Graph | None: ...
def set_current_graph(graph: Graph | None) -> None: ...

class Names:
    def __init__(self, taken: Iterable[str] = ...) -> None: ...
    def __contains__(self, name: object) -> bool: ...
    def claim(self, wanted: str) -> str: ...

class Symbolic:
    graph: Graph
    value: Value | None
    dtype: DType
    static_shape: Shape
    layout: Layout | None
    kin: Sequence[weakref.ref[Tensor]]
    def __init__(
        self, graph: Graph, value: Value, dtype: DType, shape: Shape, layout: Layout | None = ...
    ) -> None: ...
    @property
    def ndim(self) -> int | None: ...

class SymbolicView(Symbolic):
    base: Tensor
    root: Tensor
    select: Callable[[Tensor], Tensor]
    store: Callable[[Any, Tensor], Tensor]
    key: Any
    _home: Graph
    def __init__(
        self,
        base: Tensor,
        contents: Tensor,
        select: Callable[[Tensor], Tensor],
        store: Callable[[Any, Tensor], Tensor],
        key: Any = ...,
        layout: Layout | None = ...,
    ) -> None: ...

class Recorder:
    _shapes: dict[Node, Sequence[Shape]]
    _finished: bool
    journal: list[Any] | None
    def __init__(
        self, node_class: type[Node], value_class: type[Value], constant_op: Op, origin: Origin
    ) -> None: ...
    def add_node(
        self,
        op: Op,
        inputs: Sequence[Value],
        attrs: Attrs,
        output_dtypes: Sequence[DType],
        shapes: Sequence[Shape],
        name: str,
    ) -> Value: ...
    def constant(self, array: Array, name: str = ...) -> Value: ...
    def shared_constant(self, numbers: complex | tuple[int, ...], dtype: DType) -> Value: ...

class Shortcut:
    def __init__(
        self,
        steps: Iterable[tuple[Any, ...]],
        results: Iterable[tuple[Any, ...]],
        group: type | None,
        view: tuple[Any, ...] | None,
    ) -> None: ...

class Remembering:
    def __init__(
        self, function: Callable[..., Any], learn: Callable[..., tuple[Any, Shortcut | None]]
    ) -> None: ...
    def __get__(self, instance: object, kind: type | None = ..., /) -> Callable[..., Any]: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...
