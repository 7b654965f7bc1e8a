"""Matrix products and Einstein sums."""

import functools
import math
import string
from typing import Any, NamedTuple

import numpy as np

from tensorlet._ext.kernels.numeric.small_products import SmallProduct
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Size, Sizes


def _product_shape(left: Sizes, right: Sizes, flip_left: bool, flip_right: bool) -> Sizes:
    if left is None or right is None:
        return None
    require(min(len(left), len(right)) >= 2, f"expected matrices, got shapes {left} and {right}")
    rows, left_depth = left[:-3:-1] if flip_left else left[-2:]
    right_depth, columns = right[:-3:-1] if flip_right else right[-2:]
    require(
        symbols.may_equal(left_depth, right_depth),
        f"Matrix size-incompatible: shapes {left} and {right}",
    )
    return (*(shapes.broadcast_shapes(left[:-2], right[:-2]) or ()), rows, columns)


def _matmul_shape(a: Static, b: Static, *, transpose_a: bool, transpose_b: bool) -> Sizes:
    left, right = ((None, None) if x.shape is None else x.shape for x in (a, b))
    require(len(left) == len(right) == 2, f"expected matrices, got shapes {left} and {right}")
    return _product_shape(left, right, transpose_a, transpose_b)


def _native_matmul(*, T: DType, transpose_a: bool, transpose_b: bool) -> SmallProduct | None:
    return SmallProduct(transpose_a, transpose_b, False) if T == dtypes.FLOAT64 else None


def _native_batched(*, T: DType, adj_x: bool, adj_y: bool) -> SmallProduct | None:
    return SmallProduct(adj_x, adj_y, True) if T == dtypes.FLOAT64 else None


@op(
    "MatMul(a: T, b: T; transpose_a: bool = False, transpose_b: bool = False, "
    "grad_a: bool = False, grad_b: bool = False) -> product: T",
    shape=_matmul_shape,
    native=_native_matmul,
    types=dtypes.NUMBERS,
    widen=True,
)
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    _matmul_shape(
        Static(a.shape), Static(b.shape), transpose_a=transpose_a, transpose_b=transpose_b
    )
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


_FLAGS = "adj_x: bool = False, adj_y: bool = False, grad_x: bool = False, grad_y: bool = False"
_batched = functools.partial(
    op,
    shape=lambda x, y, *, adj_x, adj_y: _product_shape(x.shape, y.shape, adj_x, adj_y),
    widen=True,
)


@_batched(
    f"BatchMatMulV2(x: T, y: T; {_FLAGS}) -> output: T",
    types=dtypes.NUMBERS,
    native=_native_batched,
)
def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    _product_shape(x.shape, y.shape, adj_x, adj_y)
    return (x.mT.conj() if adj_x else x) @ (y.mT.conj() if adj_y else y)


@_batched(f"BatchMatMul(x: T, y: T; {_FLAGS}) -> output: T", types=dtypes.NUMBERS)
def batch_matmul_v1(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    operands.merge_shapes([x.shape[:-2], y.shape[:-2]])
    return batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y)


@_batched(f"BatchMatMulV3(x: Ta, y: Tb; {_FLAGS}) -> output: Tout")
def batch_matmul_v3(x: Array, y: Array, *, adj_x: bool, adj_y: bool, Tout: DType) -> Array:
    for dtype in (x.dtype, y.dtype, Tout):
        require(not dtype.hasobject, f"cannot multiply {dtypes.name_of(dtype)} matrices")
    wide = np.result_type(x, y, Tout)
    x, y = x.astype(wide, copy=False), y.astype(wide, copy=False)
    return batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y)


class Equation(NamedTuple):
    """The labels of an Einstein sum's operands and result: letters, and "." for an ellipsis."""

    inputs: list[str]
    output: str


def parse_equation(equation: str, operand_count: int) -> Equation:
    compact = equation.replace(" ", "").replace("...", ".")
    input_text, arrow, output = compact.partition("->")
    terms = [*input_text.split(","), output]
    labels = dict.fromkeys(input_text.replace(",", "").replace(".", ""))
    require(
        arrow
        and len(terms) == operand_count + 1
        and all(term.count(".") <= 1 for term in terms)
        and set(output) <= {*labels, "."}
        and len(labels) <= len(string.ascii_letters),
        f"{equation!r} is not a valid equation for {operand_count} operands",
    )
    letters = str.maketrans(dict(zip(labels, string.ascii_letters, strict=False)))
    *inputs, output = (term.translate(letters) for term in terms)
    return Equation(inputs, output)


def _einsum_sizes(equation: Equation, given: list[tuple[Size, ...]]) -> tuple[Any, ...]:
    sizes: dict[str, tuple[Size, ...]] = {".": ()}
    for term, shape in zip(equation.inputs, given, strict=True):
        spare = len(shape) - len(term.replace(".", ""))
        require(spare >= 0 if "." in term else spare == 0, f"shape {shape} has the wrong rank")
        position = 0
        for label in term:
            covered = shape[position : position + (spare if label == "." else 1)]
            position += len(covered)
            if label == ".":
                sizes[label] = shapes.broadcast_shapes(sizes[label], covered) or ()
            else:
                sizes[label] = operands.merge_shapes([sizes.get(label), covered]) or ()
    require("." in equation.output or not sizes["."], "the output lacks an ellipsis")
    return tuple(size for label in equation.output for size in sizes[label])


def _einsum_shape(inputs: list[Static], *, equation: str) -> Sizes:
    parsed = parse_equation(equation, len(inputs))
    given = []
    for term, operand in zip(parsed.inputs, inputs, strict=True):
        if operand.shape is None and "." in term:
            return None
        given.append((None,) * len(term) if operand.shape is None else operand.shape)
    return _einsum_sizes(parsed, given)


@op(
    "Einsum(inputs: N*T; equation: string) -> output: T",
    shape=_einsum_shape,
    types=dtypes.NUMBERS,
    widen=True,
)
def einsum(inputs: list[Array], *, equation: str) -> Array:
    parsed = parse_equation(equation, len(inputs))
    shape = _einsum_sizes(parsed, [operand.shape for operand in inputs])
    distinct = "".join(dict.fromkeys(parsed.output))
    contraction = f"{','.join(parsed.inputs)}->{distinct}".replace(".", "...")
    dtype, is_product = inputs[0].dtype, len(inputs) > 1 and len(distinct) > 1
    if is_product and operands.are_exact_as_doubles(inputs, math.prod(x.size for x in inputs)):
        doubles = (x.astype(np.float64) for x in inputs)
        sums: Array = np.einsum(contraction, *doubles, optimize=True)
        result = sums.astype(np.int64).astype(dtype)
    else:
        result = np.asarray(np.einsum(contraction, *inputs, optimize=True))
    if distinct == parsed.output:
        return result
    # A label that the output repeats puts the result on a diagonal, which NumPy can only read.
    inflated = np.zeros(shape, result.dtype)
    np.einsum(f"{parsed.output}->{distinct}".replace(".", "..."), inflated)[...] = result
    return inflated
