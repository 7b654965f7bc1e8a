"""Follows the names by which the nodes of a GraphDef or FunctionDef refer to each other."""

from collections.abc import Callable, Iterable, Iterator

from tensorlet.core.errors import InvalidArgumentError


def dependency_order(roots: Iterable[str], needs: Callable[[str], Iterable[str]]) -> list[str]:
    """Everything that the roots reach, each after what it needs."""
    finished: dict[str, None] = {}
    visiting: set[str] = set()
    stack: list[tuple[str, Iterator[str]]] = [("", iter(roots))]
    while stack:
        for name in stack[-1][1]:
            if name in visiting:
                raise InvalidArgumentError(f"node {name!r} is part of a cycle")
            if name not in finished:
                visiting.add(name)
                stack.append((name, iter(needs(name))))
                break
        else:
            name, _ = stack.pop()
            visiting.discard(name)
            if stack:
                finished[name] = None
    return list(finished)


def producer(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]
