"""One run of a function's body, and what it teaches the next.

Some needs show only once the body is under way: that an array is written with a tensor, say, and
should have been symbolic from the start. The run then notes that, and the trace starts again.
"""

import dataclasses
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tensorlet.core.dtypes import Array
from tensorlet.functions.graph import Graph, current_graph
from tensorlet.functions.layout import Layout
from tensorlet.functions.surroundings import Place, Snapshot
from tensorlet.functions.tensor import ReadOnly


class Restart(BaseException):
    """Not an Exception, so that it passes the handlers of the function that is being traced."""


@dataclasses.dataclass
class Lessons:
    """What earlier attempts at a trace have found out.

    Attributes:
        symbolic_sites: The expressions in the source whose new arrays must be tensors.
        inputs: The places around the function that must be read on each call.
        tables: Those that had better be, since they hold large arrays other than weights.
        loop_results: The variables that a loop is the first to set, and that are used after it.
        draws_for_real: The body draws the first value of a variable.
        is_literal: Something failed, so nothing is made symbolic that need not be.
    """

    symbolic_sites: set[int] = dataclasses.field(default_factory=set)
    inputs: set[Hashable] = dataclasses.field(default_factory=set)
    tables: set[Hashable] = dataclasses.field(default_factory=set)
    loop_results: set[Hashable] = dataclasses.field(default_factory=set)
    draws_for_real: bool = False
    is_literal: bool = False


class Unbound(NamedTuple):
    """Why a variable has no value after a branch or a loop on tensors."""

    complaint: str
    loop_result: Hashable | None = None


class Draw(NamedTuple):
    """A call of a generator's method, which is made before each call of the trace."""

    generator: Any
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def sample(self) -> Array:
        return np.asarray(getattr(self.generator, self.name)(*self.args, **self.kwargs))


class _Made(NamedTuple):
    array: "weakref.ref[Array]"
    site: int
    graph: Graph


class Attempt:
    """Shared by a function's graph and by those of its branches and loops.

    Attributes:
        took_liberties: Something is symbolic that need not be, and so may be why the body fails.
        assumed_layouts: What must hold of the inputs, for reshapes to be the views that writes
            have passed through.
        counters: For each generator by id, where its stream in the graph has got to.
        seeded: The generators that the body has seeded by id, each with the graph it did so in.
        twins: The rewritten form of each function that has been called.
        merged: Stand-ins for the real arrays that the result of a branch or loop may be.
        open_blocks: How many of Python's branches and loops on tensors are being recorded.
        raised: What the last `raise` statement raised.
        changed_at: The line at which each list, dict or set last had a method called, by id.
        advanced: The name of an iterator from outside the body, of which that has taken an item.
    """

    def __init__(self, graph: Graph, surroundings: Snapshot, lessons: Lessons) -> None:
        self.graph = graph
        self.surroundings = surroundings
        self.lessons = lessons
        self.took_liberties = False
        self.assumed_layouts: set[Layout] = set()
        self.draws: list[Draw] = []
        self.counters: dict[int, Any] = {}
        self.seeded: dict[int, tuple[Any, Graph | None]] = {}
        self.twins: dict[Any, Any] = {}
        self.merged: list[ReadOnly] = []
        self.open_blocks = 0
        self.raised: BaseException | None = None
        self.unbound: dict[str, Unbound] = {}
        self.changed_at: dict[int, int] = {}
        self.advanced: str | None = None
        self._made: dict[int, _Made] = {}

    def note_new_array(self, array: Array, site: int, graph: Graph) -> None:
        if self.maker_of(array) is None:
            owner = _owner(array)
            self._made[id(owner)] = _Made(weakref.ref(owner), site, graph)

    def maker_of(self, array: Array) -> Graph | None:
        """The graph that was being recorded when the body made an array's memory, if it did."""
        owner = _owner(array)
        made = self._made.get(id(owner))
        return made.graph if made is not None and made.array() is owner else None

    def is_merged(self, array: Array) -> bool:
        return any(_owner(each.array) is _owner(array) for each in self.merged)

    def need_symbolic(self, array: Array) -> None:
        """Starts again with a tensor in place of an array. Returns if its origin is not known."""
        owner = _owner(array)
        if self.maker_of(array) is not None:
            self.lessons.symbolic_sites.add(self._made[id(owner)].site)
            raise Restart
        arrays = [
            place for place in self.surroundings.places if isinstance(place.value, np.ndarray)
        ]
        self.need_inputs([place for place in arrays if _owner(place.value) is owner])

    def need_inputs(self, places: list[Place]) -> None:
        """Starts again with these places as inputs, unless they are that already."""
        wanted = {place.identity for place in places if place.can_be_input}
        if not wanted <= self.lessons.inputs:
            self.lessons.inputs |= wanted
            raise Restart

    def need_real_draws(self) -> None:
        if self.draws:
            self.lessons.draws_for_real = True
            raise Restart

    def refuse_advanced_iterator(self) -> None:
        if self.advanced is not None:
            raise TypeError(
                f"the function takes an item from the iterator {self.advanced!r}, and its trace "
                "would use that one for ever: call next() outside, and pass the item in"
            )

    def explain(self, error: NameError) -> NoReturn:
        """Raises the reason why a variable has no value, or starts again if that would help."""
        quoted = str(error).split("'")
        unbound = self.unbound.get(quoted[1]) if len(quoted) > 1 else None
        if unbound is None:
            raise error
        if unbound.loop_result not in (None, *self.lessons.loop_results):
            self.lessons.loop_results.add(unbound.loop_result)
            raise Restart
        raise TypeError(unbound.complaint).with_traceback(error.__traceback__) from None


def current_attempt() -> Attempt | None:
    graph = current_graph()
    return None if graph is None else graph.attempt


def _owner(array: Any) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
