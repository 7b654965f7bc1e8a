"""The LAPACK routines that JAX calls on a CPU. Most run in SciPy, as they do for JAX."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.core.extras import require_extra
from tensorlet.ops.operands import described_shape
from tensorlet.ops.registry import Op
from tensorlet.stablehlo.module import TensorType
from tensorlet.stablehlo.rules import linear
from tensorlet.stablehlo.rules.table import rule
from tensorlet.stablehlo.tensors import (
    Size,
    Tensor,
    apply,
    as_indices,
    cast,
    emit,
    emit_all,
    select,
)

Routine: TypeAlias = Callable[..., Any]
Options: TypeAlias = Mapping[str, Any]
Adapter: TypeAlias = Callable[..., Sequence[Any]]
"""Calls SciPy's routine on one item of a batch, and gives the results that JAX's does."""

_PREFIXES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
_BLOCK = 64  # columns of workspace, with which LAPACK works by blocks
_NOT_FINITE = -4  # LAPACK's report of a bad matrix. Iterating on one might never end.


def _targets(real: str, complex_: str = "") -> list[str]:
    names = [f"s{real}", f"d{real}", f"c{complex_ or real}", f"z{complex_ or real}"]
    return [f"@lapack_{name}_ffi" for name in names]


def _is(options: Options, name: str, letter: str) -> bool:
    return bool(options[name] == ord(letter))


@rule(*_targets("potrf"))
def cholesky(matrices: Tensor, *, options: Options) -> list[Tensor]:
    """The other triangle stays as it was."""
    lower, (row, column) = _is(options, "uplo", "L"), linear.grid(matrices)
    factors = linear.cholesky(matrices, lower=lower)
    failed = emit("Any", apply("NotEqual", factors, factors), [-2, -1])
    is_computed = row >= column if lower else row <= column
    return [select(is_computed, factors, matrices), cast(failed, dtypes.INT32)]


@rule(*_targets("trsm"))
def triangular_solve(a: Tensor, b: Tensor, *scale: Tensor, options: Options) -> Tensor:
    transposes = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}
    return linear.triangular_solve(
        a,
        b * scale[0] if scale else b,
        left_side=_is(options, "side", "L"),
        lower=_is(options, "uplo", "L"),
        unit_diagonal=_is(options, "diag", "U"),
        transpose_a=transposes[chr(options["trans_x"])],
    )


def _lu(getrf: Routine, options: Options, a: Array) -> Sequence[Any]:
    factors, pivots, info = getrf(a)
    return factors, pivots + 1, info


def _qr(geqrf: Routine, options: Options, a: Array) -> Sequence[Any]:
    return list(geqrf(a, lwork=_BLOCK * a.shape[1])[:2])


def _pivoted_qr(geqp3: Routine, options: Options, a: Array, fixed: Array) -> Sequence[Any]:
    if fixed.any():
        raise UnimplementedError("LAPACK's geqp3 is not supported with leading columns")
    return list(geqp3(a)[:3])


def _reflections(orgqr: Routine, options: Options, a: Array, scales: Array) -> Sequence[Any]:
    return [orgqr(a, scales, lwork=_BLOCK * a.shape[1])[0]]


def _reflect(ormqr: Routine, options: Options, a: Array, scales: Array, c: Array) -> Sequence[Any]:
    transpose = ("C" if a.dtype.kind == "c" else "T") if options["transpose"] else "N"
    side, reflectors = "L" if options["left"] else "R", a[:, : len(scales)]
    return [ormqr(side, transpose, reflectors, scales, c, _BLOCK * max(c.shape))[0]]


def _symmetric_eigen(syevd: Routine, options: Options, a: Array) -> Sequence[Any]:
    values, vectors, info = syevd(a, _is(options, "mode", "V"), _is(options, "uplo", "L"))
    return vectors, values, info


def _singular(gesdd: Routine, options: Options, a: Array) -> Sequence[Any]:
    if not np.isfinite(a).all():
        return a, None, None, None, _NOT_FINITE
    has_vectors = not _is(options, "mode", "N")
    u, values, vt, info = gesdd(a, has_vectors, _is(options, "mode", "A"))
    return (a, values, u, vt, info) if has_vectors else (a, values, None, None, info)


def _eigen(geev: Routine, options: Options, a: Array) -> Sequence[Any]:
    is_real = a.dtype.kind == "f"
    if not np.isfinite(a).all():
        return *[None] * (3 + is_real), _NOT_FINITE
    wanted = [_is(options, f"compute_{side}", "V") for side in ("left", "right")]
    *values, left, right, info = geev(a, *wanted)
    vectors = [
        (_conjugate_pairs(each, values[1]) if is_real else each) if is_wanted else None
        for each, is_wanted in zip((left, right), wanted, strict=True)
    ]
    return *values, *vectors, info


def _conjugate_pairs(columns: Array, imaginary_parts: Array) -> Array:
    """A complex pair of a real matrix's vectors comes as two columns: real and imaginary parts."""
    vectors, firsts = columns + 0j, np.flatnonzero(imaginary_parts > 0)
    vectors[:, firsts] += 1j * columns[:, firsts + 1]
    vectors[:, firsts + 1] = vectors[:, firsts].conj()
    return vectors


def _schur(gees: Routine, options: Options, a: Array) -> Sequence[Any]:
    if not _is(options, "sort", "N"):
        raise UnimplementedError("LAPACK's gees is not supported with sorting")
    has_vectors = _is(options, "mode", "V")
    form, count, *values, vectors, _, info = gees(lambda *_: False, a, has_vectors)
    return form, vectors if has_vectors else None, *values, count, info


def _hessenberg(gehrd: Routine, options: Options, a: Array) -> Sequence[Any]:
    return list(gehrd(a, options["low"] - 1, options["high"] - 1))


def _tridiagonal(sytrd: Routine, options: Options, a: Array) -> Sequence[Any]:
    return list(sytrd(a, _is(options, "uplo", "L")))


def _solve_tridiagonal(gtsv: Routine, options: Options, *system: Array) -> Sequence[Any]:
    """The outer diagonals are as long as the main one. What LAPACK leaves in them is not kept."""
    below, diagonal, above, b = system
    if len(diagonal) == 1:  # SciPy takes no empty diagonals
        return None, None, None, b / diagonal, int(diagonal[0] == 0)
    return None, None, None, *gtsv(below[1:], diagonal, above[:-1], b)[3:]


_FAMILIES: dict[str, Adapter] = {
    "getrf": _lu, "geqrf": _qr, "geqp3": _pivoted_qr, "orgqr ungqr": _reflections,
    "ormqr unmqr": _reflect, "syevd heevd": _symmetric_eigen, "gesdd": _singular,
    "gesvd": _singular, "geev": _eigen, "gees": _schur, "gehrd": _hessenberg,
    "sytrd hetrd": _tridiagonal, "gtsv": _solve_tridiagonal,
}  # fmt: skip
_ADAPTERS = {
    target.removeprefix("@"): adapter
    for names, adapter in _FAMILIES.items()
    for target in _targets(*names.split())
}


def _run(
    inputs: list[Array],
    shapes: list[Array],
    *,
    target: str,
    names: Sequence[str],
    values: Sequence[int],
    Tout: Sequence[DType],
) -> list[Array]:
    lapack = require_extra("scipy.linalg.lapack")
    routine, options = getattr(lapack, target.split("_")[1]), dict(zip(names, values, strict=True))
    results = [np.zeros(shape, dtype) for shape, dtype in zip(shapes, Tout, strict=True)]
    matrices = max(inputs, key=np.ndim)
    require(matrices.ndim > 1, f"{target} needs matrices, not shape {matrices.shape}")
    for index in np.ndindex(matrices.shape[:-2]) if matrices.size else ():
        try:
            computed = _ADAPTERS[target](routine, options, *(each[index] for each in inputs))
        except lapack._flapack.__flapack_error as error:
            raise ValueError(f"{target}: {error}") from error
        for result, item in zip(results, computed, strict=True):
            if item is not None:
                result[index] = item
    return results


_LAPACK = Op(
    "Lapack(inputs: *Tin, shapes: N*int32; target: string, names: list(string), values: list(int)) "
    "-> outputs: *Tout",
    _run,
    shape=lambda inputs, shapes: list(map(described_shape, shapes)),
    needs=["scipy"],
)


@rule(*(f"@{target}" for target in _ADAPTERS))
def decompose(
    *operands: Tensor,
    call_target_name: str,
    options: Options,
    types: Sequence[TensorType],
    result_sizes: Sequence[Sequence[Size]],
) -> Sequence[Tensor]:
    wanted = _PREFIXES[call_target_name.removeprefix("lapack_")[0]]
    require(operands[0].dtype == wanted, f"it takes {wanted}, not {operands[0].dtype}")
    settings = {name: int(value) for name, value in options.items() if isinstance(value, int)}
    attrs = {
        "Tin": tuple(each.dtype for each in operands),
        "N": len(types),
        "Tout": tuple(each.dtype for each in types),
        "target": call_target_name,
        "names": tuple(settings),
        "values": tuple(settings.values()),
    }
    inputs = [*operands, *map(as_indices, result_sizes)]
    return emit_all(_LAPACK, inputs, attrs, result_sizes)
