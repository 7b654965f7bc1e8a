"""Follows the names by which the nodes of a GraphDef or FunctionDef refer to each other."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from tensorlet.core.errors import InvalidArgumentError

Key = TypeVar("Key", str, int)


def dependency_order(
    roots: Iterable[Key], needs: Callable[[Key], Iterable[Key]], name: Callable[[Key], str] = str
) -> list[Key]:
    """Everything that the roots reach, each after what it needs."""
    finished: dict[Key, None] = {}
    visiting: dict[Key, None] = {}
    stack = [iter(roots)]
    while stack:
        for key in stack[-1]:
            if key in visiting:
                raise InvalidArgumentError(f"node {name(key)!r} is part of a cycle")
            if key not in finished:
                visiting[key] = None
                stack.append(iter(needs(key)))
                break
        else:
            stack.pop()
            if stack:
                finished[visiting.popitem()[0]] = None
    return list(finished)


def producer(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]
