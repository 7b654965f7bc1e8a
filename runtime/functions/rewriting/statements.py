"""What `if`, `while`, `for` and the jumps do in rewritten code.

On a tensor, a block is traced as the body of an If or While node. Whatever it turns out to assign,
be that a variable, an attribute or an item, passes through the node.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.attempt import current_attempt
from tensorlet.functions.graph import Graph
from tensorlet.functions.numpy.lowering import as_tensor, check_when_run, recording
from tensorlet.functions.outlines import UNUSED, MismatchError
from tensorlet.functions.rewriting.blocks import BlockState
from tensorlet.functions.rewriting.iteration import Items
from tensorlet.functions.staging import Body, LoopRecorder, Values, as_condition, record_branches
from tensorlet.functions.surroundings import MISSING, Place
from tensorlet.functions.tensor import Number, Tensor

Block = Callable[..., Any]

_JUMPS = ("returned", "broke", "continued")
_NO_JUMP: Values = dict.fromkeys(_JUMPS, False) | {"result": UNUSED}
_GOES_ON = "goes_on"
_MOST_UNROLLED_ROUNDS = 64
_MOST_UNROLLED_NODES = 2000
_MOST_CONDITIONAL_ROUNDS = 10_000


def is_symbolic(value: Any) -> bool:
    if not isinstance(value, ArrayLike) or current_attempt() is None:
        return False
    return not isinstance(value, Tensor) or value.shape != () or value.known_value is None


def truth(value: Any) -> Any:
    return Number.of(as_condition(value)) if is_symbolic(value) else bool(value)


def not_(value: Any) -> Any:
    return Number.of(~as_condition(value)) if is_symbolic(value) else not value


def _either(*flags: Any) -> Any:
    symbolic = [flag for flag in flags if flag is not False]
    if not symbolic or any(flag is True for flag in symbolic):
        return bool(symbolic)
    return symbolic[0] if len(symbolic) == 1 else symbolic[0] | _either(*symbolic[1:])


def raised(error: Any) -> Any:
    """Marks what a `raise` statement raises, to tell it from a failure of tracing."""
    error = error() if isinstance(error, type) else error
    if (attempt := current_attempt()) is not None:
        attempt.raised = error
    return error


class Flow:
    """The control flow of one call of a function.

    Attributes:
        returned, broke, continued: Whether that jump is under way; symbolic if a tensor decides.
        result: What the function returns, where it has.
    """

    def __init__(self, variables: Block = lambda: None) -> None:
        """`variables` closes over the function's own."""
        self.own_cells = variables.__closure__ or ()
        self.returned: Any = False
        self.broke: Any = False
        self.continued: Any = False
        self.result: Any = UNUSED

    @property
    def jumps(self) -> Values:
        return {name: getattr(self, name) for name in _NO_JUMP}

    def return_(self, value: Any) -> None:
        self.returned, self.result = True, value

    def break_(self) -> None:
        self.broke = True

    def continue_(self) -> None:
        self.continued = True

    def if_(self, test: Any, if_true: Block | None, if_false: Block | None) -> None:
        if is_symbolic(test):
            self._branch(as_condition(test), if_true, if_false)
        elif (block := if_true if test else if_false) is not None:
            block()

    def evaluate(self, test: Any, if_true: Block, if_false: Block) -> Any:
        """A conditional expression."""
        self.if_(test, lambda: self.return_(if_true()), lambda: self.return_(if_false()))
        return self.result

    def proceed(self, rest: Block) -> None:
        """Runs a block unless a jump is under way."""
        jumped = _either(self.returned, self.broke, self.continued)
        if jumped is False:
            rest()
        elif jumped is not True:
            possible = [name for name in _JUMPS if getattr(self, name) is not False]
            certain = dict.fromkeys(possible if len(possible) == 1 else (), True)

            def resume() -> None:
                vars(self).update(_NO_JUMP)
                rest()

            self._branch(jumped, lambda: vars(self).update(certain), resume)

    def while_(self, test: Block | None, body: Block, orelse: Block | None) -> None:
        def goes_on() -> Any:
            self.continued = False
            stopped = _either(self.returned, self.broke)
            if test is None or stopped is True:
                return not_(stopped)
            if stopped is False:
                return truth(test())
            return Flow().evaluate(stopped, lambda: False, lambda: truth(test()))

        def round_(_: Any) -> Any:
            body()
            return goes_on()

        going = goes_on()
        while going is True:
            going = round_(None)
        if going is not False:
            _StatementLoop(self, round_, going, None).run()
        self._leave_loop(orelse, is_endless=test is None)

    def for_(self, iterable: Any, body: Block, orelse: Block | None, is_indexing: bool) -> None:
        items = None if current_attempt() is None else Items.of(iterable)
        if items is None:
            self._unroll(iter(iterable), body)
        elif isinstance(items.count, Tensor):
            self._roll(items, 0, body).run()
        else:
            self._count_off(items, body, is_indexing or items.has_tensors)
        self._leave_loop(orelse, is_endless=items is not None and items.count is None)

    def _count_off(self, items: Items, body: Block, is_over_tensor: bool) -> None:
        """Unrolls, unless that turns out to make a large graph or to depend on a tensor."""
        graph, remaining = recording(), iter(items)
        nodes_before = graph.node_count
        for done, item in enumerate(remaining, 1):
            body(item)
            self.continued = False
            if done > 1 and self.returned is self.broke is False:
                continue
            stopped = _either(self.returned, self.broke)
            if stopped is True or done == items.count:
                return
            if stopped is not False:
                loop = self._roll(items, done, body)
                if items.count is None:
                    loop.run()
                elif not loop.try_to_run():
                    self._unroll(remaining, body)
                return
            nodes = graph.node_count - nodes_before
            is_long = done == 1 and is_over_tensor and _is_long(items.count, nodes)
            if is_long and self._roll(items, 1, body, not items.has_tensors).try_to_run():
                return

    def _unroll(self, remaining: Iterator[Any], body: Block) -> None:
        conditional_rounds = 0
        for item in remaining:
            self.proceed(lambda: body(item))  # noqa: B023
            self.continued = False
            stopped = _either(self.returned, self.broke)
            if stopped is True:
                return
            conditional_rounds += stopped is not False
            if conditional_rounds > _MOST_CONDITIONAL_ROUNDS:
                raise TypeError(
                    "a tensor ends this loop, but its iterable can only be unrolled and is too "
                    "long for that: loop over a range or an array, or use `while`"
                )

    def _roll(
        self, items: Items, done: int, body: Block, keeps_integers: bool = False
    ) -> "_StatementLoop":
        def round_(rounds: Number) -> Any:
            body(items.at(rounds + done if done else rounds))
            self.continued = False
            return not_(_either(self.returned, self.broke))

        limit = items.count if items.count is None or not done else items.count - done
        going = not_(_either(self.returned, self.broke))
        return _StatementLoop(self, round_, going, limit, keeps_integers)

    def _leave_loop(self, orelse: Block | None, is_endless: bool) -> None:
        broke, self.broke = self.broke, False
        if is_endless and broke is False and self.returned is not False:
            self.returned = True  # There is no other way out.
        if orelse is not None:
            self.if_(broke, None, lambda: self.proceed(orelse))

    def _branch(self, condition: Tensor, *blocks: Block | None) -> None:
        state = BlockState(blocks, self.own_cells)
        bodies = [Body(f"cond_{role}") for role in ("true", "false")]
        errors: list[Exception] = []
        ways = [self._take(*pair, state, errors) for pair in zip(bodies, blocks, strict=True)]
        if len(errors) == len(ways):
            raise errors[0]
        for key in dict.fromkeys(itertools.chain(*filter(None, ways))):
            for way in filter(None, ways):
                if isinstance(key, Place):
                    way.setdefault(key, key.expected)
                    has_left = way["broke"] is True or way["continued"] is True
                    is_dead = way["returned"] is True or (has_left and way[key] is MISSING)
                    way[key] = UNUSED if is_dead and state.is_own(key) else way[key]
        ways = [way or dict.fromkeys(ways[0] or ways[1], UNUSED) for way in ways]
        for key, value in record_branches(condition, bodies, ways).items():
            if isinstance(value, MismatchError):
                state.refuse_branches(key, value)
            else:
                self.assign(key, value)

    def _take(
        self, body: Body, block: Block | None, state: BlockState, errors: list[Exception]
    ) -> Values:
        """What a branch leaves, or nothing if it raises. The call then does, if it gets there."""
        with self.trying(state), body.recording():
            try:
                if block is not None:
                    block()
            except Exception as error:
                if error is not state.attempt.raised:
                    raise
                errors.append(error)
                check_when_run(as_tensor(False), f"{type(error).__name__}: {error}")
                return {}
            return self.jumps | state.changes()

    @contextlib.contextmanager
    def trying(self, state: BlockState) -> Iterator[None]:
        """Undoes what a block does to Python's state, as it is not known whether it will run."""
        jumps = self.jumps
        state.attempt.open_blocks += 1
        try:
            yield
        finally:
            state.attempt.open_blocks -= 1
            vars(self).update(jumps)
            state.restore()

    def assign(self, key: Place | str, value: Any) -> None:
        if isinstance(key, str):
            setattr(self, key, False if value is UNUSED and key in _JUMPS else value)
        elif value is not UNUSED:
            key.write(value)


def _is_long(rounds: int | None, nodes_a_round: int) -> bool:
    if rounds is None or rounds <= 4 or not nodes_a_round:
        return False
    return rounds > _MOST_UNROLLED_ROUNDS or rounds * nodes_a_round > _MOST_UNROLLED_NODES


class _StatementLoop(LoopRecorder):
    """Its keys are the places that the body assigns, the flow's jumps, and `_GOES_ON`.

    Args:
        round_: Takes the number of rounds so far, runs the body, and says whether to go on.
        keeps_integers: Refuses to carry a Python integer, which could outgrow a tensor's 64 bits.
    """

    def __init__(
        self, flow: Flow, round_: Block, going: Any, limit: Any, keeps_integers: bool = False
    ) -> None:
        super().__init__("while", flow.jumps | {_GOES_ON: going}, limit)
        self._flow, self._round, self._keeps_integers = flow, round_, keeps_integers
        self._state = BlockState([round_], flow.own_cells)
        self._unset: set[Place] = set()

    def run(self) -> None:
        rounds, values = self.record()
        for key, value in values.items():
            if key != _GOES_ON:
                self._flow.assign(key, value)
            if isinstance(key, Place) and self.start[key] is UNUSED:
                check_when_run(rounds > 0, f"{key.name} is not set, as its loop never ran")
        for place in self._unset:
            place.write(MISSING)

    def try_to_run(self) -> bool:
        """For a loop that can be unrolled instead."""
        attempt = self._state.attempt
        if attempt.lessons.is_literal:
            return False
        try:
            self.run()
        except Exception:
            return False
        attempt.took_liberties = True
        return True

    def step(self, rounds: Number, state: Values) -> Values:
        with self._flow.trying(self._state):
            for key, value in (state | dict.fromkeys(self._unset, MISSING)).items():
                if isinstance(key, Place):
                    key.write(value)
            vars(self._flow).update(_NO_JUMP)
            going = self._round(rounds)
            for place in self._state.changes():
                if place not in self.start and place not in self._unset:
                    self._admit(place)
            after = {key: key.read() for key in self.start if isinstance(key, Place)}
            return after | self._flow.jumps | {_GOES_ON: going}

    def _admit(self, place: Place) -> None:
        if place.expected is not MISSING:
            self.start[place] = place.expected
        elif self._state.is_used_after_loop(place):
            self.start[place] = UNUSED
        else:
            self._unset.add(place)

    def goes_on(self, state: Values) -> Any:
        return state.get(_GOES_ON, self.start[_GOES_ON])

    def reject(self, key: Any, mismatch: MismatchError) -> None:
        self._state.refuse_loop(key, mismatch)
        del self.start[key]
        self._unset.add(key)

    def inspect(self, body: Graph, state: Values) -> None:
        for key, value in state.items() if self._keeps_integers else ():
            is_integer = type(self.start[key]) is int and isinstance(value, Number)
            if is_integer and value.dtype.kind == "i" and body.uses(value.source):
                raise OverflowError(f"{key.name} may not fit 64 bits")
