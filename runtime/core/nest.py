"""Nested structures, visited in TensorFlow's order.

Lists, tuples, namedtuples, mappings (by sorted key), dataclasses and attrs classes are containers.
Anything else is a leaf, as are None and objects with a `__tf_tracing_type__`. With
`expand_composites`, a sparse or ragged tensor stands for its components, and a spec for theirs.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet._ext.recording import Symbolic
from tensorlet.core.composites import Composite, from_components
from tensorlet.core.specs import TraceType, TypeSpec

Path: TypeAlias = tuple[Any, ...]
"""The indices, keys and field names that lead to a leaf."""

_MISSING = object()
_COMMON_LEAVES = (np.ndarray, Symbolic, TraceType, str, bytes, int, float, type(None))


def field_names(kind: type) -> tuple[str, ...] | None:
    """The fields of a namedtuple, dataclass or attrs class."""
    if issubclass(kind, tuple):
        return getattr(kind, "_fields", None)
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__)
    return None


def record_items(record: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """A record's fields, and whatever else it stores, such as values derived from them."""
    return {name: getattr(record, name) for name in names} | getattr(record, "__dict__", {})


def children(value: Any) -> dict[Any, Any] | None:
    """A container's items, in flattening order, or None for a leaf."""
    kind = type(value)
    if kind is tuple or kind is list:
        return dict(enumerate(value))
    if issubclass(kind, _COMMON_LEAVES) or hasattr(value, "__tf_tracing_type__"):
        return None
    if kind is dict or isinstance(value, Mapping):
        try:
            keys = sorted(value)
        except TypeError:
            keys = sorted(value, key=repr)
        return {key: value[key] for key in keys}
    if isinstance(value, list | tuple):
        return dict(zip(field_names(kind) or range(len(value)), value, strict=True))
    names = field_names(kind)
    return None if names is None else record_items(value, names)


def rebuild(container: Any, items: Mapping[Any, Any]) -> Any:
    """A container like the given one, with other `children`. A mapping keeps its own order."""
    kind: Any = type(container)
    if isinstance(container, Mapping):
        ordered = {key: items[key] for key in container}
        if isinstance(container, defaultdict):
            return kind(container.default_factory, ordered)
        try:
            return kind(ordered)
        except TypeError:  # Nothing obliges a mapping to have dict's constructor.
            return ordered
    if isinstance(container, list | tuple):
        return kind(items.values()) if field_names(kind) is None else kind._make(items.values())
    # Not through the constructor, whose checks and converters would see placeholders.
    record = copy.copy(container)
    for name, item in items.items():
        object.__setattr__(record, name, item)
    return record


def flatten_with_paths(structure: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    items = children(structure)
    if items is None:
        yield path, structure
        return
    for key, item in items.items():
        yield from flatten_with_paths(item, (*path, key))


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    leaves: list[Any] = []
    _collect(structure, leaves)
    if expand_composites:
        return [component for leaf in leaves for component in _components(leaf)]
    return leaves


def _collect(structure: Any, leaves: list[Any]) -> None:
    items = children(structure)
    if items is None:
        leaves.append(structure)
        return
    for item in items.values():
        _collect(item, leaves)


def pack_sequence_as(structure: Any, flat: Iterable[Any], expand_composites: bool = False) -> Any:
    """The inverse of `flatten`. Sparse and ragged specs become sparse and ragged tensors."""
    remaining = iter(flat)

    def take(leaf: Any) -> Any:
        count = len(_components(leaf)) if expand_composites else 1
        taken = [next(remaining, _MISSING) for _ in range(count)]
        if taken and taken[-1] is _MISSING:
            raise ValueError("the structure has more leaves than there are values")
        if expand_composites and isinstance(leaf, Composite | TypeSpec):
            return from_components(leaf.spec if isinstance(leaf, Composite) else leaf, taken)
        return taken[0]

    packed = _map_leaves(take, structure)
    if next(remaining, _MISSING) is not _MISSING:
        raise ValueError("the structure has fewer leaves than there are values")
    return packed


def map_structure(
    function: Callable[..., Any], structure: Any, *others: Any, expand_composites: bool = False
) -> Any:
    """Applies a function to the corresponding leaves of structures that are alike."""
    for other in others:
        assert_same_structure(structure, other)
    columns = [flatten(each, expand_composites) for each in (structure, *others)]
    results = [function(*leaves) for leaves in zip(*columns, strict=True)]
    return pack_sequence_as(structure, results, expand_composites)


def assert_same_structure(structure: Any, other: Any, path: Path = ()) -> None:
    """Raises ValueError at the first difference in lengths, keys or fields."""
    items, other_items = children(structure), children(other)
    if items is None and other_items is None:
        return
    if items is None or other_items is None or items.keys() != other_items.keys():
        where = f" at {format_path('', path)}" if path else ""
        raise ValueError(f"structures differ{where}: {outline(structure)} and {outline(other)}")
    for key, item in items.items():
        assert_same_structure(item, other_items[key], (*path, key))


def format_path(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def outline(value: Any) -> str:
    """Describes the outermost level of a structure, for messages."""
    items = children(value)
    if items is None:
        return f"a single {type(value).__name__}"
    if type(value) in (list, tuple):
        return f"a {type(value).__name__} of length {len(items)}"
    return (
        f"a {type(value).__name__} with keys {list(value if isinstance(value, Mapping) else items)}"
    )


def _components(leaf: Any) -> Sequence[Any]:
    if isinstance(leaf, Composite):
        return leaf.components
    return leaf.component_specs if isinstance(leaf, TypeSpec) else [leaf]


def _map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    items = children(structure)
    if items is None:
        return function(structure)
    return rebuild(structure, {key: _map_leaves(function, item) for key, item in items.items()})
