"""Follows which tensors would share memory in NumPy, so that a write reaches all of them.

A view is worked out again from its base after a write. Where only the data or the memory layout
could tell whether two tensors share memory, they are kin: a write to one makes the other unusable.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet._ext.recording import SymbolicView
from tensorlet.functions.graph import Contents, Graph
from tensorlet.functions.layout import CONTIGUOUS, Layout, inherited_layout
from tensorlet.functions.numpy.lowering import (
    as_size,
    emit,
    index_range,
    recording,
    shape_vector,
    vector,
)
from tensorlet.functions.tensor import ReadOnly, Tensor
from tensorlet.graph.form import Value
from tensorlet.ops.registry import Trait

Select: TypeAlias = Callable[[Tensor], Tensor]
Store: TypeAlias = Callable[["View", Tensor], Tensor]
"""Gives the contents of a view's base once the view has these contents."""


_MAKE_CONTIGUOUS = ("Const", "BroadcastTo", "Reshape")
_KEEP_LAYOUT = ("Cast", "TensorScatterUpdate", "TensorStridedSliceUpdate", *_MAKE_CONTIGUOUS)


class View(SymbolicView, Tensor):
    """A tensor that is `select(base)`, whatever is written to either.

    Attributes:
        root: The tensor that owns the memory.
        key: The index, if it is a slice.
    """

    __slots__ = ()

    def _select_again(self) -> None:
        graph = max(self._home, self.root.graph, key=lambda graph: graph.depth)
        with graph.as_default():
            self.graph, self.value = graph, graph.operand(self.select(copy_of(self.base))).source


def root_of(tensor: Tensor) -> Tensor:
    return tensor.root if type(tensor) is View else tensor


def copy_of(tensor: Tensor) -> Tensor:
    return tensor.with_shape(tensor.static_shape)


def copy_in_order(contents: Tensor, model: Any, order: str | None) -> Tensor:
    """As `copy_of`, laid out as NumPy's `order` says, which by default is as `model` is."""
    copy = copy_of(contents)
    if order != "F" or copy.ndim == 1:
        copy.layout = CONTIGUOUS if order == "C" else inherited_layout([model], copy.static_shape)
    return copy


def as_new(result: Any, operands: Sequence[Any]) -> Any:
    """A lowering's results as NumPy's new arrays, though it may have returned an operand."""
    if type(result) in (list, tuple):
        return type(result)(as_new(each, operands) for each in result)
    if not isinstance(result, Tensor):
        return result
    new = copy_of(result)
    new.layout = _layout_of_result(new, operands)
    return new


def _layout_of_result(x: Tensor, operands: Sequence[Any]) -> Layout | None:
    if x.ndim in (0, 1):
        return CONTIGUOUS
    op = x.source.node.op
    alike = [each for each in operands if getattr(each, "shape", None) == x.shape]
    if any(getattr(each, "value", None) is x.value for each in alike):  # The op is an earlier one.
        return inherited_layout(alike, x.shape)
    if op.name == "MatMul" or (not alike and op.name in _MAKE_CONTIGUOUS):
        return CONTIGUOUS
    keeps = alike and (Trait.ELEMENTWISE in op.traits or op.name in _KEEP_LAYOUT)
    return inherited_layout(alike, x.shape) if keeps else None


def rely_on(layout: Layout | None) -> None:
    """Has each call check the condition on which an array is contiguous."""
    if layout is not None and layout.source is not None and (attempt := recording().attempt):
        attempt.assumed_layouts.add(layout)


def scatter(view: View, contents: Tensor) -> Tensor:
    """Stores through any view, which is applied to the positions of its base's elements."""
    base = view.base
    shape = shape_vector(base)
    numbers = index_range(0, as_size(np.size(base)))
    positions = view.select(emit("Reshape", numbers, shape, shape=base.shape))
    flat, values = (emit("Reshape", x, vector([-1]), shape=(None,)) for x in (base, contents))
    positions = emit("Reshape", positions, vector([-1, 1]), shape=(None, 1))
    flat = emit("TensorScatterUpdate", flat, positions, values, shape=(None,))
    return emit("Reshape", flat, shape, shape=base.shape)


def reshape_back(view: View, contents: Tensor) -> Tensor:
    return emit("Reshape", contents, shape_vector(view.base), shape=view.base.shape)


def refuse(view: View, contents: Tensor) -> Tensor:
    raise ValueError("assignment destination is read-only")


def view(
    base: Any,
    contents: Tensor,
    select: Select,
    store: Store = scatter,
    layout: Layout | None = None,
) -> Tensor:
    """`contents`, which are `select(base)`, in the memory of `base` if that is a mutable tensor."""
    if not isinstance(base, Tensor) or base.static_shape == ():
        return copy_of(contents)
    return View(base, contents, select, store, None, layout)


def possible_view(base: Any, contents: Tensor, layout: Layout | None = None) -> Tensor:
    result = copy_of(contents)
    result.layout = layout
    if isinstance(base, Tensor) and base.static_shape != ():
        make_kin(result, relatives(base))
    return result


def relatives(tensor: Tensor) -> list[Tensor]:
    """The tensors with memory of their own that a write to this one may change."""
    root = root_of(tensor)
    return [root, *(other for reference in root.kin if (other := reference()) is not None)]


def make_kin(tensor: Tensor, others: Iterable[Tensor]) -> None:
    others = list(others)
    tensor.kin = [*tensor.kin, *map(weakref.ref, others)]
    for other in others:
        other.kin = [*(each for each in other.kin if each() is not None), weakref.ref(tensor)]


def writable(target: Any) -> Tensor:
    """The tensor that a write goes to. For a real array, the trace starts again with one."""
    if isinstance(target, Tensor) and not isinstance(target, ReadOnly):
        return target
    array = target.array if isinstance(target, ReadOnly) else target
    if not isinstance(array, np.ndarray):
        raise ValueError(
            "assignment destination is read-only: to change a variable, use its assign method"
        )
    if not array.flags.writeable:
        raise ValueError("assignment destination is read-only")
    if (attempt := recording().attempt) is not None:
        attempt.need_symbolic(array)
    raise TypeError(
        "cannot follow this write into a NumPy array, which was made by code whose source is not "
        "rewritten: write `a = a + x` for `a += x`, or create the array with np.zeros_like(x)"
    )


def overwrite(target: Tensor, contents: Tensor) -> None:
    """Gives a tensor new contents of its dtype and shape."""
    while type(target) is View:
        contents = target.store(target, contents)
        target = target.base
    target = writable(target)
    value = recording().operand(contents).source
    for other in relatives(target)[1:]:
        if isinstance(other, ReadOnly) and other.array is not None and other.graph.attempt:
            other.graph.attempt.need_symbolic(other.array)
        if other.graph.is_open:
            point(other, None)
    point(target, value)


def point(tensor: Tensor, value: Value | None) -> None:
    """Sets a tensor's value. If that is an outer tensor, the body being recorded takes note."""
    graph = recording()
    if tensor.graph is not graph:
        inner: Graph | None = graph
        while inner is not None and inner is not tensor.graph and inner.overwritten is not None:
            inner = inner.outer
        if inner is not tensor.graph or graph.overwritten is None:
            if value is None:
                return
            raise ValueError(
                f"{tensor!r} cannot be changed in place by a function that has only captured it: "
                "return the new value instead"
            )
        graph.overwritten.setdefault(id(tensor), Contents(tensor, tensor.graph, tensor.value))
    tensor.graph, tensor.value = graph, value
