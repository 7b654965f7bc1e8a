"""The ops that `x[i]` and `x[i, j] = value` become in a loop. Each index is one integer."""

from tensorlet._ext.kernel import Kernel
from tensorlet.core.dtypes import Array
from tensorlet.ops import shapes
from tensorlet.ops.registry import Op, Trait


def _get_item(x: Array, indices: list[Array]) -> Array:
    return x[(*(index.item() for index in indices), ...)]


def _set_item(x: Array, value: Array, indices: list[Array]) -> Array:
    changed = x.copy()
    _get_item(changed, indices)[...] = value
    return changed


def _native(writes: bool, count: int) -> Kernel:
    from tensorlet._ext.kernels.arrays.items import GetItem, SetItem

    return (SetItem if writes else GetItem)(count)


GET_ITEM = Op(
    "GetItem(x: T, indices: N*Index) -> item: T",
    _get_item,
    shape=lambda x, indices: x.shape and x.shape[len(indices) :],
    native=lambda *, N: _native(False, N),
    traits=Trait.MOVES,
)
SET_ITEM = Op(
    "SetItem(x: T, value: T, indices: N*Index) -> y: T",
    _set_item,
    shape=shapes.same,
    native=lambda *, N: _native(True, N),
    traits=Trait.MOVES,
)
