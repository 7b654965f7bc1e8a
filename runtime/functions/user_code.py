"""Tells the code of a user's program from that of libraries, and finds the names that it uses."""

import collections
import dis
import functools
import itertools
import os
import sysconfig
from collections.abc import Mapping, Sequence, Set
from types import CodeType
from typing import Any, NamedTuple

_NEVER = frozenset(["builtins", "numpy", "scipy", "tensorlet"])
_FETCHING = ("LOAD_ATTR", "LOAD_METHOD")
_APPENDING = ("add", "append", "appendleft", "extend", "update")
_adopted: set[str] = set()


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))


def _package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def adopt(function: Any) -> None:
    """An installed package counts as the user's once one of its functions is traced."""
    module = getattr(function, "__module__", None)
    if _package(module) != "functools":
        _adopted.add(_package(module))


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether a module, given as its globals, belongs to the user's program."""
    package, path = _package(namespace.get("__name__")), namespace.get("__file__")
    if package in _NEVER:
        return False
    if package in _adopted:
        return True
    if path is None:
        return getattr(namespace.get("__spec__"), "origin", None) not in ("built-in", "frozen")
    return "-packages" + os.sep not in path and not path.startswith(_library_folders())


class Mentions(NamedTuple):
    """The names in some code, and in the functions that are defined within it."""

    globals: Set[str]
    attributes: Set[str]
    imports: Set[str]
    loads: collections.Counter[str]
    """How many instructions read each name."""
    fills: collections.Counter[str]
    """How many of those only put something in: `name.append(x)`, `name[:] = x`."""


def _is_filling(following: Sequence[dis.Instruction]) -> bool:
    """Whether these instructions only put something into the container that was just loaded."""
    if following and following[0].opname in _FETCHING:
        return following[0].argval in _APPENDING
    for previous, each in itertools.pairwise(following):
        if previous.opname not in ("LOAD_CONST", "BUILD_SLICE"):
            return False
        is_slice = previous.opname == "BUILD_SLICE" or isinstance(previous.argval, slice)
        if each.opname == "STORE_SLICE" or (is_slice and each.opname == "STORE_SUBSCR"):
            return True
    return False


@functools.lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    global_names: set[str] = set()
    attributes: set[str] = set()
    imports: set[str] = set()
    loads: collections.Counter[str] = collections.Counter()
    fills: collections.Counter[str] = collections.Counter()
    instructions = list(dis.get_instructions(code))
    for position, instruction in enumerate(instructions, 1):
        action, _, kind = instruction.opname.partition("_")
        name = instruction.argval
        if instruction.opname == "IMPORT_NAME":
            imports.add(name)
        elif kind in ("GLOBAL", "NAME"):
            global_names.add(name)
        elif kind in ("ATTR", "METHOD", "SUPER_ATTR", "FROM"):
            attributes.add(name)
        elif kind != "DEREF" or action == "MAKE":
            continue
        if action in ("LOAD", "IMPORT"):
            loads[name] += 1
            fills[name] += _is_filling(instructions[position : position + 4])
    for inner in (mentions(each) for each in code.co_consts if isinstance(each, CodeType)):
        global_names |= inner.globals
        attributes |= inner.attributes
        imports |= inner.imports
        loads.update(inner.loads)
        fills.update(inner.fills)
    return Mentions(global_names, attributes, imports, loads, fills)
