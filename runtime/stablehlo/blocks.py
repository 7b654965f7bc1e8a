"""Makes functions of blocks of steps, and loops and branches of those."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tensorlet.core import dtypes
from tensorlet.graph.effects import ProgramOrder
from tensorlet.graph.form import Graph, Node, Value, argument, make_node
from tensorlet.graph.function import Callee, Function
from tensorlet.ops import registry
from tensorlet.ops.registry import Effect
from tensorlet.stablehlo.tensors import (
    Extents,
    Size,
    Step,
    Tensor,
    block,
    constant,
    emit_all,
    emitter,
    known,
)

Body: TypeAlias = Callable[..., Sequence[Tensor]]
"""Emits a computation on the tensors that it is given."""

_MOST_UNROLLED = 16


class Block(NamedTuple):
    parameters: Sequence[Tensor]
    steps: Sequence[Step]
    results: Sequence[Tensor]

    @property
    def is_pure(self) -> bool:
        return all(step.op.effect is Effect.PURE for step in self.steps)


def record(body: Body, parameters: Sequence[Tensor] = ()) -> Block:
    with block() as steps:
        results = body(*parameters)
    return Block(parameters, needed_steps(steps, results), results)


def needed_steps(steps: Sequence[Step], results: Sequence[Tensor]) -> list[Step]:
    needed, kept = set(results), []
    for step in reversed(steps):
        if step.op.effect is Effect.WRITES or not needed.isdisjoint(step.outputs):
            needed.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def _captures(blocks: Sequence[Block]) -> list[Tensor]:
    """What the blocks take from those around them, constants aside."""
    free: list[Tensor] = []
    for parameters, steps, results in blocks:
        defined = {*parameters, *(output for step in steps for output in step.outputs)}
        used = [*(each for step in steps for each in step.inputs), *results]
        free += [each for each in used if each not in defined and each.contents is None]
    return list(dict.fromkeys(free))


def as_callee(source: Block, captures: Sequence[Tensor] = ()) -> Callee:
    origin, label = emitter().origin, emitter().label
    values = {
        each: argument(f"{label}_argument_{index}", each.dtype, origin)
        for index, each in enumerate([*source.parameters, *captures])
    }
    graph, order = Graph(list(values.values())), ProgramOrder()

    def value_of(tensor: Tensor) -> Value:
        if tensor not in values:
            attrs = {"value": tensor.contents, "dtype": tensor.dtype}
            name = f"{label}_constant_{len(graph.nodes)}"
            graph.nodes.append(make_node(registry.get("Const"), (), attrs, name, origin))
            values[tensor] = Value(graph.nodes[-1])
        return values[tensor]

    for step in source.steps:
        inputs, types = list(map(value_of, step.inputs)), [each.dtype for each in step.outputs]
        node = Node(step.op, inputs, step.attrs, tuple(types), step.name, origin)
        order.append(node, step.op.effect)
        graph.nodes.append(node)
        values.update(zip(step.outputs, node.outputs, strict=True))
    graph.results = list(map(value_of, source.results))
    graph.control_outputs = order.frontier
    return Callee(Function.from_graph(label, graph))


class RecordedLoop(NamedTuple):
    """Its two blocks share their parameters."""

    test: Block
    turn: Block
    initial: Sequence[Tensor]

    def emit(self) -> Sequence[Tensor]:
        test, turn, initial = self
        captures = _captures([test, turn])
        inputs = [*initial, *captures]
        attrs = {
            "T": tuple(each.dtype for each in inputs),
            "cond": as_callee(test, captures),
            "body": as_callee(turn._replace(results=[*turn.results, *captures]), captures),
        }
        name = "StatelessWhile" if test.is_pure and turn.is_pure else "While"
        shapes = [each.sizes for each in (*turn.parameters, *captures)]
        return emit_all(name, inputs, attrs, shapes)[: len(initial)]


def record_loop(
    condition: Callable[..., Tensor],
    body: Body,
    initial: Sequence[Tensor],
    shapes: Sequence[Extents] | None = None,
) -> RecordedLoop:
    """`shapes` hold on every turn. By default they are the initial ones."""
    shapes = [each.sizes for each in initial] if shapes is None else shapes
    state = [Tensor(x.dtype, tuple(sizes)) for x, sizes in zip(initial, shapes, strict=True)]
    return RecordedLoop(
        record(lambda *state: [condition(*state)], state), record(body, state), initial
    )


def loop(
    condition: Callable[..., Tensor],
    body: Body,
    initial: Sequence[Tensor],
    shapes: Sequence[Extents] | None = None,
) -> Sequence[Tensor]:
    return record_loop(condition, body, initial, shapes).emit()


def repeat(count: Size, turn: Body, state: Sequence[Tensor]) -> Sequence[Tensor]:
    """Calls `turn` with each index and the state, whose shapes stay the same."""
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        for index in range(count):
            state = turn(index, *state)
        return state
    return loop(
        lambda index, *_: index < count,
        lambda index, *state: [index + 1, *turn(index, *state)],
        [constant(0, dtypes.INT32), *state],
    )[1:]


def branch(selector: Tensor, bodies: Sequence[Body]) -> Sequence[Tensor]:
    """True picks the first of two bodies. An index that is out of range picks the last."""
    is_case, choice = selector.dtype != dtypes.BOOL, known(selector)
    if choice is not None:
        index = int(choice.item()) if is_case else int(not choice.item())
        return bodies[index if 0 <= index < len(bodies) else -1]()
    blocks = [record(body) for body in bodies]
    captures = _captures(blocks)
    callees = tuple(as_callee(each, captures) for each in blocks)
    attrs = {
        "Tin": tuple(each.dtype for each in captures),
        "Tout": tuple(each.dtype for each in blocks[0].results),
    }
    names = ["branches"] if is_case else ["then_branch", "else_branch"]
    functions = dict(zip(names, [callees] if is_case else callees, strict=True))
    shapes = [common_shape(each) for each in zip(*(b.results for b in blocks), strict=True)]
    name = "Stateless" * all(each.is_pure for each in blocks) + ("Case" if is_case else "If")
    return emit_all(name, [selector, *captures], attrs | functions, shapes)


def common_shape(tensors: Sequence[Tensor]) -> Extents:
    columns = zip(*(each.sizes for each in tensors), strict=True)
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns)
