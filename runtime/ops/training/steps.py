"""Makes the kernels of an optimizer from its arithmetic, for resources and TF1 references alike.

That is a function of arrays: it takes the values of the variable and its slots, then the op's
other inputs, and returns the new values. A sparse step applies it to the indexed rows.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet._ext.cell import Cell
from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.state.updates import Update
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops import shapes
from tensorlet.ops.formulas import formula_of, widened
from tensorlet.ops.operands import check_indices
from tensorlet.ops.registry import Effect, op
from tensorlet.ops.signature import parse
from tensorlet.ops.state.variables import as_cell, on_variables

Values: TypeAlias = tuple[Array, ...]
Arithmetic: TypeAlias = Callable[..., Values]

_BLOCK = 1 << 14
"""Elements updated at a time, few enough for their temporaries to stay in cache."""


class _Step:
    def __init__(self, arithmetic: Arithmetic, declaration: str) -> None:
        self.func = arithmetic  # as in a partial, the attributes that this names are passed on
        inputs = parse(declaration).inputs
        self.cell_count = sum(arg.is_reference or arg.dtype is dtypes.RESOURCE for arg in inputs)
        self.names = [arg.name for arg in inputs[self.cell_count :]]
        self.gradient_name = "grad" if "grad" in self.names else "delta"

    def __call__(self, *inputs: Any, **options: bool) -> Cell:
        named = dict(zip(self.names, inputs[self.cell_count :], strict=True))
        indices = named.pop("indices", None)
        gradient = named[self.gradient_name]
        for name, value in named.items():
            if name != self.gradient_name:
                if value.ndim:
                    raise InvalidArgumentError(f"{name} must be a scalar")
                named[name] = value[()]  # NumPy is much quicker with scalars than with 0-d arrays

        def update(values: Sequence[Array], gradient: Array) -> Values:
            named[self.gradient_name] = gradient
            return self.func(*values, *named.values(), **options)

        def step() -> None:
            drafts = [cell.draft() for cell in cells]
            try:
                _check_shapes(drafts, gradient, indices)
                if indices is not None:
                    _update_rows(update, drafts, gradient, indices)
                else:
                    _update_all(update, drafts, gradient)
            finally:
                for cell, draft in zip(cells, drafts, strict=True):
                    cell.store(draft)

        cells = [as_cell(handle, gradient.dtype) for handle in inputs[: self.cell_count]]
        _while_holding(sorted(cells, key=id), step)  # one order for all threads, so none deadlocks
        return cells[0]


def _while_holding(cells: Sequence[Cell], action: Callable[[], None]) -> None:
    if not cells:
        return action()
    with cells[0].lock:
        return _while_holding(cells[1:], action)


def _check_shapes(values: Sequence[Array], gradient: Array, indices: Array | None) -> None:
    shape = values[0].shape
    require(all(slot.shape == shape for slot in values), f"every slot must have shape {shape}")
    if indices is not None:
        require(shape and indices.ndim == 1, "a sparse step needs rows, and a vector of indices")
        check_indices(indices, shape[0])
        shape = indices.shape + shape[1:]
    require(gradient.shape == shape, f"the gradient has shape {gradient.shape}, not {shape}")


def _update_part(
    update: Arithmetic, drafts: Sequence[Array], part: slice | Array, gradient: Array
) -> None:
    updated = update([draft[part] for draft in drafts], gradient)
    for draft, new_part in zip(drafts, updated, strict=True):
        draft[part] = new_part


def _update_all(update: Arithmetic, drafts: Sequence[Array], gradient: Array) -> None:
    flat_drafts, flat_gradient = [draft.ravel() for draft in drafts], gradient.ravel()
    for start in range(0, gradient.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        _update_part(update, flat_drafts, block, flat_gradient[block])


def _update_rows(
    update: Arithmetic, drafts: Sequence[Array], gradient: Array, indices: Array
) -> None:
    for positions in _rounds_without_repeats(indices):
        _update_part(update, drafts, indices[positions], gradient[positions])


def _rounds_without_repeats(indices: Array) -> Iterator[Array]:
    """The positions of each index's first occurrence, then of its second, and so on."""
    _, counts = np.unique(indices, return_counts=True)
    order = indices.argsort(kind="stable")
    cursors = counts.cumsum() - counts
    while counts.size:
        yield order[cursors]
        cursors, counts = cursors[counts > 1] + 1, counts[counts > 1] - 1


@functools.cache
def _writer(step: _Step, dtype: DType, **options: bool) -> Update | None:
    names = [name for name in step.names if name != "indices"]

    def apply(*terms: Any) -> tuple[Any, ...]:
        results = step.func(*map(widened, terms), **options)
        return tuple(result.astype(dtype) for result in results)

    formula = formula_of(apply, [dtype] * (step.cell_count + len(names)))
    gradient = step.cell_count + names.index(step.gradient_name)
    return None if formula is None else Update(formula, gradient, is_sparse=names != step.names)


def _native(
    step: _Step,
    declaration: str,
    *,
    T: DType,
    use_nesterov: bool | None = None,
    update_slots: bool | None = None,
    multiply_linear_by_lr: bool | None = None,
) -> Kernel | None:
    given = {
        "use_nesterov": use_nesterov,
        "update_slots": update_slots,
        "multiply_linear_by_lr": multiply_linear_by_lr,
    }
    options = {name: value for name, value in given.items() if value is not None}
    return on_variables(declaration, _writer(step, T, **options), T)


def optimizer(*declarations: str) -> Callable[[Arithmetic], Arithmetic]:
    def declare(arithmetic: Arithmetic) -> Arithmetic:
        for declaration in declarations:
            step = _Step(arithmetic, declaration)
            native = functools.partial(_native, step, declaration)
            op(
                declaration,
                shape=shapes.reference,
                native=native,
                types=dtypes.INEXACT,
                effect=Effect.WRITES,
            )(step)
        return arithmetic

    return declare
