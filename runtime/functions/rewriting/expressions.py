"""What `and`, `or`, `not`, `in`, conditional expressions and assertions do on tensors."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.binding import holds_tensors
from tensorlet.functions.numpy.lowering import check_when_run
from tensorlet.functions.rewriting.statements import Flow, is_symbolic, not_, truth

__all__ = ["and_", "check", "choose", "compare", "is_in", "not_", "or_", "truth"]

Delayed = Callable[[], Any]


def choose(test: Any, if_true: Delayed, if_false: Delayed) -> Any:
    if type(test) is bool or not is_symbolic(test):
        return if_true() if test else if_false()
    return Flow().evaluate(test, if_true, if_false)


def and_(first: Any, second: Delayed) -> Any:
    return choose(first, second, lambda: first)


def or_(first: Any, second: Delayed) -> Any:
    return choose(first, lambda: first, second)


def compare(left: Any, relation: Callable[[Any, Any], Any], delayed: Delayed, *rest: Any) -> Any:
    """A chain such as `a < b < c`: after the first operand, a relation and an operand in turn."""
    right = delayed()
    holds = relation(left, right)
    return and_(holds, lambda: compare(right, *rest)) if rest else holds


def is_in(item: Any, container: Any) -> Any:
    if isinstance(container, ArrayLike | np.ndarray) and any(map(is_symbolic, (item, container))):
        return truth(np.any(container == item))
    is_listed = isinstance(container, list | tuple) and holds_tensors(container)
    if not (is_symbolic(item) or (is_listed and item is not None)):
        return item in container
    if isinstance(container, range):
        offset, count = (item - container.start) / container.step, len(container)
        return truth((offset >= 0) & (offset < count) & (offset % 1 == 0))
    matches = [each is item or truth(each == item) for each in container]
    return functools.reduce(operator.or_, matches, False)


def check(test: Any, message: Delayed | None = None) -> bool:
    if is_symbolic(test):
        check_when_run(truth(test), "" if message is None else str(message()))
    elif not test:
        raise AssertionError(*(() if message is None else (message(),)))
    return True
