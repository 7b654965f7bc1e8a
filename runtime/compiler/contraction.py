"""The one op that every float32 matrix product and Einstein sum becomes."""

import functools
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops import operands, shapes
from tensorlet.ops.registry import Op, Static
from tensorlet.ops.symbols import Size, Sizes

Terms: TypeAlias = tuple[str, str, str]
"""A letter for each axis of the operands and of the result. "." stands for any leading axes."""


def _shape(left: Static, right: Static, *, terms: Terms, broadcasts: str) -> Sizes:
    return _result_shape(left.shape, right.shape, terms, broadcasts)


@functools.lru_cache(256)  # Each rule that adds to a layer's epilogue asks again.
def _result_shape(left: Sizes, right: Sizes, terms: Terms, broadcasts: str) -> Sizes:
    sizes: dict[str, tuple[Size, ...]] = {}
    for term, shape in zip(terms, (left, right), strict=False):
        if shape is None and "." in term:
            return None
        shape = (None,) * len(term) if shape is None else shape
        spare = len(shape) - len(term.replace(".", ""))
        require(spare >= 0 if "." in term else spare == 0, f"shape {shape} has the wrong rank")
        for label in term:
            covered = shape[: spare if label == "." else 1]
            shape = shape[len(covered) :]
            pair = sizes.get(label, covered), covered
            try:
                both = (
                    shapes.broadcast_shapes(*pair)
                    if label in broadcasts
                    else operands.merge_shapes(pair)
                )
            except InvalidArgumentError:
                message = f"Matrix size-incompatible: shapes {left} and {right}"
                raise InvalidArgumentError(message) from None
            sizes[label] = both or ()
    require("." in terms[2] or not sizes.get("."), "the output lacks an ellipsis")
    return tuple(size for label in terms[2] for size in sizes.get(label, ()))


def _contract(left: Array, right: Array, *, terms: Terms, broadcasts: str) -> Array:
    _result_shape(left.shape, right.shape, terms, broadcasts)
    equation = "{},{}->{}".format(*terms).replace(".", "...")
    return np.asarray(np.einsum(equation, left, right, optimize=True))


CONTRACT = Op(
    "Contract(left: T, right: T; terms: list(string), broadcasts: string) -> output: T",
    _contract,
    shape=_shape,
)
"""No term repeats a letter, and every letter is in two terms at least. An axis whose letter is in
`broadcasts` may have size 1 in one operand."""


class Labels(NamedTuple):
    """The letters of a contraction, by their role."""

    batch: str
    rows: str
    depth: str
    columns: str

    @classmethod
    @functools.lru_cache(256)
    def of(cls, terms: Terms) -> "Labels":
        left, right, output = terms
        return cls(
            "".join(label for label in output if label in left and label in right),
            "".join(label for label in left if label not in right),
            "".join(label for label in left if label not in output),
            "".join(label for label in output if label not in left),
        )


@functools.lru_cache(256)
def is_dense(terms: Terms) -> bool:
    """Whether it multiplies the last axes of the left operand by a matrix, as a layer does."""
    batch, rows, depth, columns = Labels.of(terms)
    left, right, output = terms
    is_matrix = right == depth + columns or (len(right) == 2 and right == columns + depth)
    is_plain = not batch and "." not in right + rows[1:] and bool(depth and columns)
    return is_plain and is_matrix and (left, output) == (rows + depth, rows + columns)
