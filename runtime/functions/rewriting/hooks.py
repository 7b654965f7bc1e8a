"""Makes the rewritten twin of a function, whose code calls the hooks that are gathered here."""

import functools
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tensorlet._ext.recording import Remembering
from tensorlet.functions.graph import current_graph
from tensorlet.functions.rewriting import arrays, calls, expressions, iteration, source, syntax
from tensorlet.functions.rewriting.statements import Flow, raised
from tensorlet.functions.user_code import is_users, mentions

_READS_ITS_FRAME = frozenset(["locals", "eval", "exec"])
# Modules whose functions are called too often to go through all the tests.
_OWN_OPS = ("tensorlet.nn", "tensorlet.raw_ops", "tensorlet.functions.array_like")
_MOST_REMEMBERED = 4096
_rewritten_code: dict[tuple[CodeType, str], CodeType | None] = {}


def rewritten(function: Any) -> Any:
    """What to call in place of any callable. Unless a function is being traced, that is itself."""
    kind = type(function)
    if kind is Remembering or (kind is MethodType and type(function.__func__) is Remembering):
        return function
    if (graph := current_graph()) is None or (attempt := graph.attempt) is None:
        return function
    if kind is FunctionType and (twin := attempt.twins.get(function)):
        return twin
    if kind is FunctionType and function.__module__ in _OWN_OPS:
        return function
    if kind is FunctionType and _is_rewritable(function):
        return attempt.twins.setdefault(function, _twin(function))
    if (substitute := calls.substitute_for(function, rewritten)) is not None:
        return substitute
    if kind is FunctionType:
        return function
    if kind is MethodType:
        return MethodType(rewritten(function.__func__), function.__self__)
    if kind is functools.partial:
        return functools.partial(rewritten(function.func), *function.args, **function.keywords)
    if kind is type and function.__new__ is object.__new__ and _is_rewritable(function.__init__):
        return functools.partial(_construct, function)
    if _is_rewritable(call := getattr(kind, "__call__", None)):  # noqa: B004
        return MethodType(_twin(call), function)
    return function


def _is_rewritable(function: Any) -> bool:
    return type(function) is FunctionType and is_users(function.__globals__)


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = object.__new__(kind)
    _twin(kind.__init__)(instance, *args, **kwargs)
    return instance


def _twin(function: Any) -> Callable[..., Any]:
    code = function.__code__
    if syntax.HOOKS in code.co_freevars or not is_users(function.__globals__):
        return function  # type: ignore[no-any-return]
    key = code, code.co_filename
    try:
        new_code = _rewritten_code[key]
    except KeyError:
        if len(_rewritten_code) >= _MOST_REMEMBERED:
            _rewritten_code.clear()
        new_code = _rewritten_code[key] = _rewrite(code, function.__globals__)
    if new_code is None:
        return function  # type: ignore[no-any-return]
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells.get(name, _HOOKS_CELL) for name in new_code.co_freevars)
    twin = FunctionType(new_code, function.__globals__, None, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _rewrite(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    if mentions(code).globals & _READS_ITS_FRAME:
        return None
    change = functools.partial(syntax.rewrite, has_class="__class__" in code.co_freevars)
    return source.recompile(code, namespace, change, syntax.HOOKS)


_hooks = ModuleType(__name__)
vars(_hooks).update(
    Flow=Flow,
    and_=expressions.and_,
    callee=rewritten,
    check=expressions.check,
    choose=expressions.choose,
    compare=expressions.compare,
    indexable=arrays.indexable,
    is_in=expressions.is_in,
    iteration_helper=lambda function: iteration.helper_for(function) or rewritten(function),
    made=arrays.made,
    not_=expressions.not_,
    or_=expressions.or_,
    raised=raised,
    truth=expressions.truth,
    updatable=arrays.updatable,
    updating=arrays.updating,
)
_HOOKS_CELL = CellType(_hooks)
