"""Matrix and tensor products."""

import collections
import functools
import math
import operator
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.specs import shapes_compatible
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.joining import concatenate, sliding_window_view
from tensorlet.functions.numpy.lowering import (
    as_tensor,
    axis_indices,
    cast,
    check_when_run,
    emit,
    kind,
    known_shape,
    rank,
    size_along,
    sizes,
    untraceable,
    widen,
)
from tensorlet.functions.numpy.shaping import (
    broadcast_sizes,
    broadcast_to,
    expand_dims,
    moveaxis,
    ravel,
    reshape,
    squeeze,
    transpose,
    with_rank,
)
from tensorlet.functions.numpy.table import Sharing, if_present, implements
from tensorlet.functions.tensor import Tensor


def _factors(*values: Any) -> tuple[list[Tensor], DType]:
    """Tensors that TensorFlow can multiply, and the product's dtype.

    Booleans and most integers lack kernels. In int64 they give the same low bits.
    """
    tensors = [as_tensor(value) for value in values]
    dtype = functools.reduce(np.promote_types, [x.dtype for x in tensors])
    working = dtype if kind(dtype) in "fc" or dtype == dtypes.INT32 else dtypes.INT64
    return [cast(x, working) for x in tensors], dtype


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Tensor:
    (a, b), dtype = _factors(x1, x2)
    if a.shape is None or b.shape is None:  # The op rejects vectors when it runs.
        return cast(emit("BatchMatMulV2", a, b, shape=None), dtype)
    if not a.shape or not b.shape or not shapes_compatible(a.shape[-1:], b.shape[-2:][:1]):
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
    if rank(a) == rank(b) == 2:
        return cast(emit("MatMul", a, b, shape=(a.shape[0], b.shape[1])), dtype)
    if rank(b) == 1:
        return cast(squeeze(matmul(a, expand_dims(b, 1)), -1), dtype)
    if rank(a) == 1:
        return cast(squeeze(matmul(expand_dims(a, 0), b), -2), dtype)
    return cast(emit("BatchMatMulV2", a, b), dtype)


def _conjugated(value: Any) -> Any:
    x = as_tensor(value)
    return np.conjugate(x) if kind(x.dtype) == "c" else x


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    a, b = (moveaxis(as_tensor(x), axis, -1) for x in (_conjugated(x1), x2))
    return squeeze(matmul(expand_dims(a, -2), expand_dims(b, -1)), (-2, -1))


def _matmul_ufunc(x1: Any, x2: Any) -> Tensor:
    """Unlike `np.dot`, it has no loop for bfloat16 and answers in float32."""
    factors = [as_tensor(x) for x in (x1, x2)]
    return matmul(*(widen(x) if x.dtype.kind == "V" else x for x in factors))


GENERALIZED_UFUNCS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.matmul: _matmul_ufunc,
    np.vecdot: vecdot,
    if_present("matvec"): lambda a, v: squeeze(matmul(a, expand_dims(v, -1)), -1),
    if_present("vecmat"): lambda v, a: squeeze(matmul(expand_dims(_conjugated(v), -2), a), -2),
}


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    return functools.reduce(dot, arrays)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if isinstance(axes, int | np.integer):
        axes = (range(rank(a) - axes, rank(a)), range(axes))
    a_axes, b_axes = axis_indices(axes[0], rank(a)), axis_indices(axes[1], rank(b))
    if not shapes_compatible(
        tuple(a.shape[axis] for axis in a_axes), tuple(b.shape[axis] for axis in b_axes)
    ):
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned along {axes}")
    a_matrix, a_kept = _as_matrix(a, a_axes)
    b_matrix, b_kept = _as_matrix(b, b_axes)
    return reshape(matmul(a_matrix, transpose(b_matrix)), a_kept + b_kept)


def _as_matrix(x: Tensor, summed: tuple[int, ...]) -> tuple[Tensor, list[Any]]:
    """A matrix whose columns are the summed axes, and the sizes that its rows stand for."""
    lengths = sizes(x)
    others = [axis for axis in range(rank(x)) if axis not in summed]
    kept = [lengths[axis] for axis in others]
    shape = (math.prod(kept), math.prod(lengths[axis] for axis in summed))
    return reshape(transpose(x, [*others, *summed]), shape), kept


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = (as_tensor(each) for each in (a, b))
    if () in (a.shape, b.shape):
        return np.multiply(a, b, dtype=np.result_type(a.dtype, b.dtype))
    return matmul(a, b) if rank(b) <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    return dot(a, b) if () in (a.shape, b.shape) else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Tensor:
    return vecdot(ravel(a), ravel(b))


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return expand_dims(ravel(a), 1) * ravel(b)


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Tensor:
    a, b = (moveaxis(as_tensor(x), axis, -1) for x in (a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise untraceable("numpy.cross of vectors not known to have three elements")
    following, preceding = (..., [1, 2, 0]), (..., [2, 0, 1])
    return moveaxis(a[following] * b[preceding] - a[preceding] * b[following], -1, axis)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    signal, taps = _longer_first(ravel(a), ravel(v))
    width = size_along(taps, 0)
    margins = {"full": width - 1, "same": (width // 2, (width - 1) // 2), "valid": 0}
    if mode not in margins:
        raise ValueError(f"mode must be one of {list(margins)}, not {mode!r}")
    check_when_run(width > 0, "cannot convolve with an empty array")
    padded = as_tensor(np.pad(signal, margins[mode]))
    if kind(padded.dtype) != "f":  # TensorFlow convolves few others.
        return matmul(sliding_window_view(padded, width), taps[::-1])
    image, filters = widen(padded)[None, None, :, None], widen(taps)[None, ::-1, None, None]
    result = emit("Conv2D", image, filters, strides=(1, 1, 1, 1), padding="VALID")
    return cast(ravel(result), padded.dtype)


def _longer_first(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Two vectors in their common dtype. Their lengths may be symbolic."""
    joined, first, second = concatenate([a, b]), size_along(a, 0), size_along(b, 0)
    return (
        joined[first * (second > first) : first + second * (second > first)],
        joined[first * (second <= first) : first + second * (second <= first)],
    )


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    if mode == "same":
        check_when_run(np.size(a) >= np.size(v), "in mode 'same', v must not be longer than a")
    return convolve(a, _conjugated(v)[::-1], mode)


@implements(np.kron)
def kron(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    ndim = max(rank(a), rank(b))
    a, b = with_rank(a, ndim), with_rank(b, ndim)
    odd, even = tuple(range(1, 2 * ndim, 2)), tuple(range(0, 2 * ndim, 2))
    blocks = expand_dims(a, odd) * expand_dims(b, even)
    return reshape(blocks, list(map(operator.mul, sizes(a), sizes(b))))


@implements(np.einsum, sharing=Sharing.VARIES)
def einsum(subscripts: Any, /, *operands: Any, dtype: Any = None, optimize: Any = False) -> Tensor:
    """Contracts the operands from left to right, two at a time as the op requires."""
    if not isinstance(subscripts, str):
        raise untraceable("numpy.einsum with lists of subscripts")
    if dtype is not None:
        operands = tuple(as_tensor(x, dtypes.as_dtype(dtype)) for x in operands)
    tensors, dtype = _factors(*operands)
    terms, output = _read_subscripts(subscripts, [rank(x) for x in tensors])
    tensors = _broadcast_by_label(tensors, terms)
    lengths = {
        label: length
        for x, term in zip(tensors, terms, strict=True)
        for label, length in zip(term, known_shape(x), strict=True)
        if length is not None
    }
    while True:
        needed = output + "".join(terms[2:])
        kept = "".join(label for label in dict.fromkeys("".join(terms[:2])) if label in needed)
        term = kept if terms[2:] else output
        equation = f"{','.join(terms[:2])}->{term}"
        result = emit("Einsum", tensors[:2], equation=equation, shape=tuple(map(lengths.get, term)))
        if not terms[2:]:
            if len(operands) > 1 or set(terms[0]) != set(output):
                return cast(result, dtype)
            return aliasing.view(
                operands[0], cast(result, dtype), functools.partial(einsum, subscripts)
            )
        tensors, terms = [result, *tensors[2:]], [term, *terms[2:]]


def _read_subscripts(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the output, with unused letters for the ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum: {subscripts!r} does not describe {len(ranks)} operands")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    hidden = [
        max(ndim - len(term) + 3, 0) if "..." in term else 0
        for term, ndim in zip(terms, ranks, strict=True)
    ]
    batch = spare[: max(hidden)]
    if not arrow:
        counts = collections.Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    pairs = zip(terms, hidden, strict=True)
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in pairs]
    output, labels = output.replace("...", batch), set("".join(terms))
    if (
        list(map(len, terms)) != ranks
        or len(set(output)) != len(output)
        or not set(batch) <= set(output) <= labels <= set(string.ascii_letters)
    ):
        raise ValueError(f"einsum: {subscripts!r} does not fit operands of ranks {ranks}")
    return terms, output


def _broadcast_by_label(tensors: list[Tensor], terms: list[str]) -> list[Tensor]:
    """NumPy stretches an axis of size one to its label's size elsewhere; the op does not."""
    uses = collections.defaultdict(list)
    for x, term in zip(tensors, terms, strict=True):
        for label, length in zip(term, sizes(x), strict=True):
            uses[label].append([length])
    lengths = {label: broadcast_sizes(each)[0] for label, each in uses.items()}
    pairs = zip(tensors, terms, strict=True)
    return [broadcast_to(x, [lengths[label] for label in term]) for x, term in pairs]
