"""Tells the code of a user's program from that of libraries, and finds the names that it uses."""

import collections
import dis
import functools
import itertools
import os
import sysconfig
from collections.abc import Mapping, Set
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
    appends: collections.Counter[str]
    """How many of those only fetch a method such as `append`."""


@functools.lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    global_names: set[str] = set()
    attributes: set[str] = set()
    imports: set[str] = set()
    loads: collections.Counter[str] = collections.Counter()
    appends: collections.Counter[str] = collections.Counter()
    for instruction, following in itertools.pairwise(dis.get_instructions(code)):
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
            appends[name] += following.opname in _FETCHING and following.argval in _APPENDING
    for inner in (mentions(each) for each in code.co_consts if isinstance(each, CodeType)):
        global_names |= inner.globals
        attributes |= inner.attributes
        imports |= inner.imports
        loads.update(inner.loads)
        appends.update(inner.appends)
    return Mentions(global_names, attributes, imports, loads, appends)
