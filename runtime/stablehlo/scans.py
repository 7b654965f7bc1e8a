"""Gives JAX's scans the form of TensorFlow's recurrent loops, which the compiler knows best.

A scan slices a row out of each input on each turn, and writes one into each output. Here those
become items of tensor lists, at the loop's counter.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tensorlet.core import dtypes
from tensorlet.stablehlo.arrays import expand, reshape
from tensorlet.stablehlo.blocks import RecordedLoop, loop
from tensorlet.stablehlo.formulas import copy_step
from tensorlet.stablehlo.sizes import as_size, items, sizes_of
from tensorlet.stablehlo.tensors import Extents, Size, Step, Tensor, emit, emit_sized, known

_FORWARDS, _BACKWARDS = 1, -1


def _is(x: Tensor, size: Size) -> bool:
    contents = known(x)
    return x is size if contents is None else not x.rank and contents.item() == size


class _Counter(NamedTuple):
    """A variable that goes up by one, from zero until it reaches `length`."""

    variable: Tensor
    length: Size

    def direction(self, x: Size) -> int | None:
        """The order in which a position visits each of `length` rows, if it does."""
        while isinstance(x, Tensor) and (inner := self._unclamped(x)):
            x = inner
        if x is self.variable:
            return _FORWARDS
        if not isinstance(x, Tensor) or x.op != "Sub":
            return None
        left, right = x.inputs
        if right is self.variable and self._is_last(left):
            return _BACKWARDS
        is_remaining = left.op == "Sub" and _is(left.inputs[0], self.length)
        return (
            _BACKWARDS
            if is_remaining and left.inputs[1] is self.variable and _is(right, 1)
            else None
        )

    def _unclamped(self, x: Tensor) -> Tensor | None:
        """Looks through a step that changes only what is out of range."""
        match x.op, x.inputs:
            case "Minimum", [inner, limit] if self._is_last(limit):
                return inner
            case "Maximum", [inner, limit] if _is(limit, 0):
                return inner
            case "SelectV2", [Tensor(op="Less", inputs=[tested, limit]), _, inner]:
                return inner if tested is inner and _is(limit, 0) else None
        return None

    def _is_last(self, x: Tensor) -> bool:
        if isinstance(self.length, int):
            return _is(x, self.length - 1)
        return x.op == "Sub" and x.inputs[0] is self.length and _is(x.inputs[1], 1)

    def visits_rows(self, whole: Tensor, corner: Tensor, sizes: Extents) -> int | None:
        if None in whole.sizes or whole.sizes != (self.length, *sizes[1:]) or sizes[0] != 1:
            return None
        first, *others = items(corner)
        return self.direction(first) if all(start == 0 for start in others) else None


def _find_counter(found: RecordedLoop) -> _Counter | None:
    test, turn, initial = found
    (verdict,) = test.results
    if len(test.steps) != 1 or verdict.op != "Less" or verdict.inputs[1] in turn.parameters:
        return None
    for index, first, following in zip(turn.parameters, initial, turn.results, strict=True):
        if index is verdict.inputs[0] and index.dtype.kind == "i" and following.op == "AddV2":
            counts = _is(first, 0) and following.inputs[0] is index and _is(following.inputs[1], 1)
            return _Counter(index, as_size(verdict.inputs[1])) if counts else None
    return None


def _in_order(rows: Tensor, direction: int) -> Tensor:
    return rows if direction == _FORWARDS else emit("ReverseV2", rows, [0])


def with_lists(found: RecordedLoop) -> Sequence[Tensor]:
    """Emits a loop, with lists for the tensors that it reads or fills row by row."""
    counter = _find_counter(found)
    if counter is None or counter.variable.dtype != dtypes.INT32:
        return found.emit()
    parameters, steps, results = found.turn
    inside = {*parameters, *(output for step in steps for output in step.outputs)}
    uses = Counter([*results, *(each for step in steps for each in step.inputs)])
    following = dict(zip(parameters, results, strict=True))
    sources: dict[Step, Tensor] = {}
    filled: dict[Tensor, int] = {}
    for step in steps:
        if step.op.name == "Slice" and step.inputs[0] not in inside:
            whole, corner, _ = step.inputs
            if direction := counter.visits_rows(whole, corner, step.outputs[0].sizes):
                rows = _in_order(whole, direction)
                sources[step] = emit("TensorListFromTensor", rows, sizes_of(whole)[1:])
        elif step.op.name == "XlaDynamicUpdateSlice":
            (whole, row, corner), (updated,) = step.inputs, step.outputs
            is_private = following.get(whole) is updated and uses[whole] == uses[updated] == 1
            if is_private and (direction := counter.visits_rows(whole, corner, row.sizes)):
                filled[whole] = direction
    return _emit_with_lists(found, counter, sources, filled) if sources or filled else found.emit()


def _emit_with_lists(
    found: RecordedLoop, counter: _Counter, sources: dict[Step, Tensor], filled: dict[Tensor, int]
) -> list[Tensor]:
    parameters, steps, results = found.turn

    def turn(*state: Tensor) -> list[Tensor]:
        copies = dict(zip(parameters, state, strict=True))
        index = copies[counter.variable]
        for step in steps:
            if step in sources:
                whole, sizes = step.inputs[0], sizes_of(step.inputs[0])[1:]
                inputs = sources[step], index, sizes
                item = emit_sized("TensorListGetItem", sizes, *inputs, element_dtype=whole.dtype)
                copies[step.outputs[0]] = expand(item, 0)
            elif step.inputs and step.inputs[0] in filled:
                whole, row, _ = step.inputs
                item = reshape(copies.get(row, row), sizes_of(whole)[1:])
                copies[step.outputs[0]] = emit("TensorListSetItem", copies[whole], index, item)
            else:
                copy_step(step, copies)
        return [copies.get(each, each) for each in results]

    initial = [
        emit("TensorListReserve", sizes_of(x)[1:], counter.length, element_dtype=x.dtype)
        if x in filled
        else start
        for x, start in zip(parameters, found.initial, strict=True)
    ]
    shapes = [() if x in filled else x.sizes for x in parameters]
    place = parameters.index(counter.variable)
    final = list(loop(lambda *state: state[place] < counter.length, turn, initial, shapes))
    for position, x in enumerate(parameters):
        if x in filled:
            inputs = final[position], sizes_of(x)[1:]
            rows = emit_sized("TensorListStack", x.sizes, *inputs, element_dtype=x.dtype)
            final[position] = _in_order(rows, filled[x])
    return final
