"""What happens when a call misses the native cache: it is resolved, and the answer is kept."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet._ext.dispatch import Dispatcher, Entry, Operand
from tensorlet._ext.encoder import Encoder, is_variable
from tensorlet.engine.execution import settings_of
from tensorlet.functions.matching import Feed, Match
from tensorlet.functions.tensor import Tensor

if TYPE_CHECKING:
    from tensorlet.functions.concrete import ConcreteFunction

_ANY_SIZE = -1
_IMMUTABLE = (bool, int, float, complex, str, bytes, np.generic)


class Choice(NamedTuple):
    """The trace that a call runs."""

    function: "ConcreteFunction"
    match: Match
    rivals: Sequence[Match] = ()
    """Traces that would have been chosen before it, had the dimensions been different."""
    is_repeatable: bool = True
    """Whether a call that encodes the same is sure to make the same choice."""


class GenericFunction(Dispatcher):
    """The call path of every traced and loaded function. Subclasses only choose the trace."""

    def forget_ops(self) -> None:
        """Makes the next call compile again, with the ops that its runtime has now."""
        self._cache.clear()

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Choice:
        raise NotImplementedError

    def _is_tracing(self) -> bool:
        from tensorlet.functions.graph import current_graph

        return current_graph() is not None

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        choice = self._choose(args, kwargs)
        return choice.function.record_call(choice.match.operands)

    def _resolve(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], call: Encoder | None
    ) -> Entry:
        choice = self._choose(args, kwargs)
        settings_of(choice.function.function).dependents.update([self, choice.function])
        plan, recipe = choice.function.compiled()
        feeds = choice.match.feeds
        if call is not None and choice.is_repeatable:
            layout = _Layout(call)
            if layout.explains(feeds) and (pattern := layout.pattern(feeds)) is not None:
                operands = [operand for feed in feeds for operand in layout.operands(feed)]
                patterns = [layout.pattern(rival.feeds) for rival in choice.rivals]
                rivals = [rival for rival in patterns if rival is not None]
                entry = Entry(plan, recipe, operands)
                entry.generalize(call, pattern, rivals, layout.twins)
                return entry
        values = [_evaluate(operand) for operand in choice.match.operands]
        return Entry(plan, recipe, [Operand(value=value) for value in values])


class _Layout:
    """Where a call's encoding holds each argument that carries data.

    Arguments are recognised by identity. Where one object appears twice, there is no telling which
    appearance an operand came from, so later calls must repeat it too.
    """

    def __init__(self, call: Encoder) -> None:
        self._leaves = call.leaves()
        self._positions: dict[int, int] = {}
        self.twins: list[tuple[int, int]] = []
        for position, leaf, _ in self._leaves:
            first = self._positions.setdefault(id(leaf), position)
            if first != position:
                self.twins.append((first, position))

    def explains(self, feeds: Sequence[Feed]) -> bool:
        """Whether each leaf is fed once, and all else is a default or is spelled out in the key."""
        fed = Counter(id(feed.value) for feed in feeds if id(feed.value) in self._positions)
        if fed != Counter(id(leaf) for _, leaf, _ in self._leaves):
            return False
        others = [feed.value for feed in feeds if id(feed.value) not in self._positions]
        return all(
            isinstance(value, (*_IMMUTABLE, np.ndarray)) or is_variable(value) for value in others
        )

    def operands(self, feed: Feed) -> list[Operand]:
        position = self._positions.get(id(feed.value))
        if position is not None:
            return [Operand(position, prepare=prepare) for prepare in feed.preparations]
        if isinstance(feed.value, _IMMUTABLE):
            return [Operand(value=operand) for operand in feed.operands]
        return [Operand(value=feed.value, prepare=prepare) for prepare in feed.preparations]

    def pattern(self, feeds: Sequence[Feed]) -> list[int] | None:
        """The dimensions that a trace demands, in the encoding's order, if any can suit it."""
        sizes = {id(leaf): [_ANY_SIZE] * rank for _, leaf, rank in self._leaves if rank >= 0}
        for feed in feeds:
            demanded = sizes.get(id(feed.value))
            if demanded is None or feed.shape is None:
                continue
            if len(feed.shape) != len(demanded):
                return None
            for axis, size in enumerate(feed.shape):
                if size is None:
                    continue
                if demanded[axis] not in (_ANY_SIZE, size):
                    return None
                demanded[axis] = size
        return [size for _, leaf, _ in self._leaves for size in sizes.get(id(leaf), ())]


def _evaluate(operand: Any) -> Any:
    """A symbolic tensor that has outlived its trace says so here."""
    return np.asarray(operand) if isinstance(operand, Tensor) else operand
