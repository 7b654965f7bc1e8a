"""Shape rules and shape arithmetic that several families share."""

from itertools import zip_longest

from tensorlet.core.dtypes import Shape
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.registry import Static


def scalar(*_: object) -> Shape:
    return ()


def vector(*_: object) -> Shape:
    return (None,)


def same(first: Static, *_: object) -> Shape:
    return first.shape


def broadcast(*inputs: Static) -> Shape:
    shape = inputs[0].shape
    for other in inputs[1:]:
        shape = broadcast_shapes(shape, other.shape)
    return shape


def broadcast_shapes(left: Shape, right: Shape) -> Shape:
    if left is None or right is None:
        return None
    if left == right or not right:
        return left
    sizes: list[int | None] = []
    for a, b in zip_longest(reversed(left), reversed(right), fillvalue=1):
        if a == 1 or (a is None and b != 1):
            sizes.append(b)
        elif b in (1, None, a):
            sizes.append(a)
        else:
            raise InvalidArgumentError(f"shapes {left} and {right} do not broadcast")
    return tuple(reversed(sizes))


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidArgumentError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
