"""The table of rules, each of which translates one of StableHLO's ops.

    @rule("reverse")
    def reverse(x, *, dimensions): ...

A rule takes the operands by position and, by keyword, whichever attributes it names, as Python
values. It returns a tensor or several, and raises UnimplementedError for a case that it does not
cover. A custom call's rule goes by "@" and its target. A rule may also name:

    types         of the results
    dtype, shape  of the first result
    regions       as Bodies
    context       a Context
    options       a custom call's settings
    result_sizes  of a custom call's results
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from tensorlet.core.dtypes import Shape
from tensorlet.core.errors import require
from tensorlet.graph.function import Callee
from tensorlet.stablehlo.blocks import Body
from tensorlet.stablehlo.tensors import Size, Tensor

Translate = TypeVar("Translate", bound=Callable[..., Tensor | Sequence[Tensor]])


class Context(Protocol):
    """What a rule can reach beyond its operation."""

    @property
    def tensorflow_functions(self) -> Sequence[Callee]: ...

    @property
    def disabled_checks(self) -> Sequence[str]: ...

    def function(self, name: str) -> Body:
        """One of the module's."""


class Translation(NamedTuple):
    translate: Callable[..., Any]
    keywords: tuple[str, ...]


RULES: dict[str, Translation] = {}


def rule(*kinds: str) -> Callable[[Translate], Translate]:
    def register(translate: Translate) -> Translate:
        parameters = inspect.signature(translate).parameters.values()
        keywords = tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)
        RULES.update(dict.fromkeys(kinds, Translation(translate, keywords)))
        return translate

    return register


def definite(shape: Shape) -> list[Size]:
    """The sizes of a result that only its type gives."""
    require(shape is not None and None not in shape, f"the result's shape {shape} is not definite")
    return [size or 0 for size in shape or ()]
