"""Applies ufuncs: resolves their dtypes as NumPy does, then records the loop's lowering."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes, nest
from tensorlet.core.dtypes import DType, Shape
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.specs import shapes_compatible
from tensorlet.functions.binding import BoundOp, bound_op
from tensorlet.functions.graph import Graph, current_graph
from tensorlet.functions.layout import inherited_layout
from tensorlet.functions.numpy import aliasing, special
from tensorlet.functions.numpy.elementwise import COMPARISONS, LOWERINGS
from tensorlet.functions.numpy.lowering import (
    PYTHON_NUMBERS,
    as_array,
    as_tensor,
    cast,
    kind,
    rank,
    untraceable,
)
from tensorlet.functions.numpy.products import GENERALIZED_UFUNCS
from tensorlet.functions.numpy.reductions import log_sum_exp, running_extreme
from tensorlet.functions.numpy.shaping import broadcast_like
from tensorlet.functions.numpy.writing import update_at
from tensorlet.functions.tensor import Number, Tensor
from tensorlet.ops import shapes

_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
    np.logaddexp: log_sum_exp,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_xor: lambda a, **options: np.count_nonzero(a, **options) % 2 == 1,
}
_ACCUMULATIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.cumsum,
    np.multiply: np.cumprod,
    **{
        choose: functools.partial(running_extreme, choose)
        for choose in (np.maximum, np.minimum, np.fmax, np.fmin, np.logical_and, np.logical_or)
    },
}
_METHODS = {"reduce": _REDUCTIONS, "accumulate": _ACCUMULATIONS}
_NUMBER_TYPES = {"i": int, "f": float, "c": complex}


class _Resolved(NamedTuple):
    input_dtypes: tuple[DType, ...]
    lowering: BoundOp | Callable[..., Any]


def apply_ufunc(
    tensor: Tensor, ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    """Implements `__array_ufunc__`."""
    graph = current_graph()
    if graph is None:
        with tensor.graph.as_default():
            return apply_ufunc(tensor, ufunc, method, inputs, options)
    if method == "__call__" and not options and ufunc in LOWERINGS:
        return _elementwise(graph, ufunc, inputs, None)
    if "out" in options:
        return _write(tensor, ufunc, method, inputs, options)
    if method == "at":
        return update_at(ufunc, *inputs)
    if method == "__call__":
        options.pop("where", None)  # Without `out`, the other elements may be anything.
        if options.pop("order", "K") not in ("K", "C", None):
            results = apply_ufunc(tensor, ufunc, method, inputs, options)
            return nest.map_structure(aliasing.copy_of, results)  # which forgets the layout
    if ufunc in _METHODS.get(method, ()):
        return _METHODS[method][ufunc](as_tensor(inputs[0]), **{"axis": 0} | options)
    if method == "outer":
        left, right = map(as_tensor, inputs)
        return ufunc(left[(..., *[None] * rank(right))], right, **options)
    if method != "__call__":
        raise untraceable(f"numpy.{ufunc.__name__}.{method}")
    if not _lowerings(ufunc) and ufunc not in GENERALIZED_UFUNCS:
        raise untraceable(f"the ufunc {ufunc.__name__}")
    if unknown := options.keys() - {"axis" if ufunc in GENERALIZED_UFUNCS else "dtype"}:
        raise untraceable(f"the keyword {min(unknown)!r} of numpy.{ufunc.__name__}")
    if ufunc in GENERALIZED_UFUNCS:
        return aliasing.as_new(GENERALIZED_UFUNCS[ufunc](*inputs, **options), ())
    dtype = None if options.get("dtype") is None else dtypes.as_dtype(options["dtype"])
    return _elementwise(graph, ufunc, inputs, dtype)


def _lowerings(ufunc: np.ufunc) -> dict[str, Any]:
    return LOWERINGS.get(ufunc) or special.lowerings_of(ufunc)


def _elementwise(graph: Graph, ufunc: np.ufunc, inputs: Sequence[Any], dtype: DType | None) -> Any:
    """Most of a trace passes through here, so the common case is spelled out."""
    operands = []
    types: list[Any] = []
    for x in inputs:
        if type(x) is Tensor:
            types.append(x.dtype)
        elif type(x) in PYTHON_NUMBERS:
            types.append(_comparable(x, inputs) if ufunc in COMPARISONS else type(x))
        elif isinstance(x, Number):
            is_exact = x.dtype == dtypes.BOOL or (ufunc in COMPARISONS and _meets_integers(inputs))
            types.append(x.dtype if is_exact else _NUMBER_TYPES[x.dtype.kind])
        elif isinstance(x, np.floating):
            types.append(x.dtype)
            x = x.item()
        else:
            x = as_array(x)
            types.append(x.dtype)
        operands.append(x)
    input_dtypes, lowering = _resolve(ufunc, dtype, *types)
    if not isinstance(lowering, BoundOp):
        return aliasing.as_new(lowering(*map(as_tensor, operands, input_dtypes)), operands)

    values = []
    shape: Shape = ()
    for x, wanted in zip(operands, input_dtypes, strict=True):
        if type(x) in PYTHON_NUMBERS:
            values.append(graph.shared_constant(x, wanted))
            continue
        if type(x) is not Tensor or x.graph is not graph or x.dtype is not wanted:
            x = as_tensor(x, wanted)
        values.append(x.source)
        if x.static_shape != shape:
            shape = x.static_shape if shape == () else _broadcast(shape, x.static_shape)
    op, attrs, output_dtypes = lowering
    value = graph.add_node(op, values, attrs, output_dtypes, (shape,), op.name)
    return Tensor(graph, value, output_dtypes[0], shape, inherited_layout(operands, shape))


def _meets_integers(inputs: Sequence[Any]) -> bool:
    return any(not isinstance(x, Number) and _is_integer_array(x) for x in inputs)


def _is_integer_array(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "iu"


def _comparable(number: Any, inputs: Sequence[Any]) -> Any:
    """NumPy compares integers with a Python int exactly, even one that their dtype cannot hold."""
    integers = next(filter(_is_integer_array, inputs), None)
    if integers is None or type(number) is not int:
        return type(number)
    limits = np.iinfo(integers.dtype)
    if limits.min <= number <= limits.max:
        return integers.dtype
    dtype = np.min_scalar_type(number)
    return dtypes.FLOAT64 if dtype.kind == "O" else dtype


def _broadcast(left: Shape, right: Shape) -> Shape:
    try:
        return shapes.broadcast_shapes(left, right)
    except InvalidArgumentError:
        raise ValueError(
            f"operands could not be broadcast together with shapes {left} and {right}"
        ) from None


@functools.lru_cache(maxsize=1024)
def _resolve(ufunc: np.ufunc, dtype: DType | None, *types: Any) -> _Resolved:
    """`types` are dtypes, or the Python types of numbers that take on the others' dtype."""
    if all(isinstance(each, type) for each in types):
        types = tuple(np.dtype(each) for each in types)
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    resolved = ufunc.resolve_dtypes(types + (None,) * ufunc.nout, signature=signature)
    input_dtypes = tuple(map(dtypes.as_dtype, resolved[: ufunc.nin]))
    if ufunc in COMPARISONS and input_dtypes[0] != input_dtypes[1]:
        return _Resolved(input_dtypes, functools.partial(_compare_mixed_signs, ufunc))
    for kinds, lowering in _lowerings(ufunc).items():
        if kind(input_dtypes[0]) in kinds:
            is_op = isinstance(lowering, str)
            return _Resolved(input_dtypes, bound_op(lowering, input_dtypes) if is_op else lowering)
    raise untraceable(f"numpy.{ufunc.__name__} of {dtypes.name_of(input_dtypes[0])}")


def _compare_mixed_signs(ufunc: np.ufunc, x: Tensor, y: Tensor) -> Any:
    """No dtype holds both int64 and uint64, but a negative number is below any unsigned one."""
    signed, answer = (x, ufunc(-1, 0)) if x.dtype.kind == "i" else (y, ufunc(0, -1))
    return np.where(signed < 0, answer, ufunc(x.astype(np.uint64), y.astype(np.uint64)))


def _write(
    tensor: Tensor, ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    """Applies a ufunc that is given `out`."""
    targets = [None if out is None else aliasing.writable(out) for out in options.pop("out")]
    mask = options.pop("where", True) if method == "__call__" else True
    casting = options.pop("casting", "same_kind")
    results = apply_ufunc(tensor, ufunc, method, inputs, options)
    results = list(results) if ufunc.nout > 1 else [results]
    for index, (target, result) in enumerate(zip(targets, results, strict=True)):
        if target is None:
            continue
        if not np.can_cast(result.dtype, target.dtype, casting):
            raise TypeError(
                f"cannot cast the output of numpy.{ufunc.__name__} from {result.dtype} to "
                f"{target.dtype} with casting rule {casting!r}"
            )
        result = cast(result, target.dtype)
        result = result if mask is True else as_tensor(np.where(mask, result, target))
        if not shapes_compatible(_broadcast(result.shape, target.shape), target.shape):
            raise ValueError(f"a result of shape {result.shape} does not fit shape {target.shape}")
        aliasing.overwrite(target, broadcast_like(result, target))
        results[index] = target
    return tuple(results) if ufunc.nout > 1 else results[0]
