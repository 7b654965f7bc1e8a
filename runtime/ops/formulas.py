"""Makes native loops of NumPy kernels, by running them on stand-ins that record each ufunc.

So a formula is written once, and serves every dtype for which its ufuncs have loops.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tensorlet._ext.kernels.numeric.elementwise import ElementLoop, ufunc_loop
from tensorlet._ext.kernels.numeric.formulas import Formula, OneResult
from tensorlet._ext.vector import casts, maps, selection
from tensorlet.core import dtypes
from tensorlet.core.dtypes import FLOAT32, Array, DType
from tensorlet.ops.halves import is_half

Operand = TypeVar("Operand", Array, "Term")

_SINGLE_LOOPS = {
    "add": maps.ADD, "subtract": maps.SUBTRACT, "multiply": maps.MULTIPLY, "divide": maps.DIVIDE,
    "maximum": maps.MAXIMUM, "minimum": maps.MINIMUM, "sqrt": maps.ROOT, "exp": maps.EXP,
    "log": maps.LOG, "log1p": maps.LOG1P, "sin": maps.SIN, "cos": maps.COS,
}  # fmt: skip
_AS_EXTREMES = {"logical_and": "minimum", "logical_or": "maximum"}
_BASIC_UFUNCS = {"add", "subtract", "multiply", "divide", "sqrt"}
_CHEAP_UFUNCS = {
    "add", "subtract", "multiply", "square", "negative", "absolute", "maximum", "minimum", "fmax",
    "fmin", "floor", "ceil", "rint", "trunc", "invert", "bitwise_and", "bitwise_or", "bitwise_xor",
    "left_shift", "right_shift",
}  # fmt: skip


class NoLoopError(TypeError, AttributeError):
    """The kernel does something that no loop can, such as to look at values or shapes."""


def numpy_loop(ufunc: np.ufunc, inputs: Sequence[DType], output: DType) -> ElementLoop | None:
    """Unlike our own loops, NumPy's write nothing beyond the end of their output."""
    nanoseconds = 2.0 if ufunc.__name__ in vars(np) else 30  # or else a special function
    if ufunc.__name__ in _CHEAP_UFUNCS or output == dtypes.BOOL:
        nanoseconds = 0.2
    signature = "".join(dtype.char for dtype in inputs) + "->" + output.char * ufunc.nout
    return None if "O" in signature else ufunc_loop(ufunc, signature, nanoseconds)


def arithmetic_loop(name: str, dtype: DType) -> ElementLoop | None:
    from tensorlet._ext.vector import arithmetic

    return arithmetic.loop(name, dtypes.number_of(dtype))


def complex_loop(name: str, part_size: int) -> ElementLoop | None:
    from tensorlet._ext.vector import complexes

    return complexes.LOOPS[part_size].get(name)


def _own_loop(ufunc: np.ufunc, dtype: DType) -> ElementLoop | None:
    """One that is quicker than the ufunc's. Their modules wait until a model needs them."""
    name = ufunc.__name__
    if dtype == FLOAT32 and name in _SINGLE_LOOPS:
        return _SINGLE_LOOPS[name]
    if dtype == dtypes.BOOL and name in _AS_EXTREMES:
        return arithmetic_loop(_AS_EXTREMES[name], np.dtype(np.uint8))
    if name in ("maximum", "minimum") or (dtype == dtypes.FLOAT64 and name in _BASIC_UFUNCS):
        return arithmetic_loop(name, dtype)
    if name == "power" and dtype.kind == "f" and (general := numpy_loop(ufunc, [dtype] * 2, dtype)):
        from tensorlet._ext.vector.arithmetic import FloatPower

        return FloatPower(general, is_wide=dtype == dtypes.FLOAT64)
    if dtype.kind == "c" and (loop := complex_loop(name, dtype.itemsize // 2)):
        return loop
    if dtype.kind == "c" or name in ("fmod", "sin", "cos"):
        from tensorlet.ops.shortcuts import shortened  # which imports this module

        return shortened(ufunc, dtype)
    if dtype.kind == "f" and name.startswith(("exp", "log", "tanh", "arc", "sign", "erf")):
        from tensorlet._ext.vector import elementary

        return elementary.LOOPS.get((dtypes.number_of(dtype), name))
    return None


def joined(real: Operand, imaginary: Any) -> Operand:
    """Complex numbers from arrays or terms. `real + 1j * imaginary` would make NaN of infinity."""
    dtype = np.dtype(f"c{2 * real.itemsize}")
    if isinstance(real, Term):
        loop = complex_loop("join", real.itemsize)
        return Term(dtype, loop, real, _as_term(imaginary, real.dtype))
    result = np.empty(np.broadcast(real, imaginary).shape, dtype)
    result.real, result.imag = real, imaginary
    return result


def widened(x: Any) -> Any:
    """An array or a term, in float32 if it is in half precision."""
    return x.astype(FLOAT32) if is_half(x.dtype) else x


class Term(NDArrayOperatorsMixin):
    """Stands for an array: an input, a constant, or a loop's result on other terms."""

    def __init__(
        self, dtype: DType, loop: ElementLoop | None = None, *operands: "Term", value: bytes = b""
    ) -> None:
        if operands and loop is None:
            raise NoLoopError
        self.dtype, self.itemsize = dtype, dtype.itemsize
        self.loop, self.operands, self.value = loop, operands, value

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise NoLoopError

    __array__ = __bool__ = __getattr__ = _refuse

    def _part(self, name: str) -> "Term":
        if self.dtype.kind != "c":
            raise NoLoopError
        size = self.itemsize // 2
        return Term(np.dtype(f"f{size}"), complex_loop(name, size), self)

    real = property(lambda self: self._part("real"))
    imag = property(lambda self: self._part("imag"))

    def view(self, dtype: Any) -> "Term":
        """As a dtype of the same size, by a copy."""
        bits = dtypes.number_of(np.dtype(f"i{self.itemsize}"))
        return Term(np.dtype(dtype), casts.cast_loop(bits, bits), self)

    def astype(self, dtype: Any) -> "Term":
        """As Cast converts. Half precision is reached through float32."""
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if dtype.kind == self.dtype.kind == "c":
            return Term(dtype, complex_loop("convert", self.itemsize // 2), self)
        if dtype.kind == "c":
            return joined(self.astype(f"f{dtype.itemsize // 2}"), 0)
        if self.dtype.kind == "c":
            return self._part("real").astype(dtype)
        if FLOAT32 not in (dtype, self.dtype) and (is_half(dtype) or is_half(self.dtype)):
            return self.astype(FLOAT32).astype(dtype)
        return Term(dtype, casts.cast_loop(*map(dtypes.number_of, (self.dtype, dtype))), self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout > (2 if ufunc.nin == 1 else 1):
            raise NoLoopError
        if ufunc is np.nextafter and is_half(self.dtype):
            raise NoLoopError
        if ufunc is np.conjugate and self.dtype.kind != "c":
            return self
        given = [_type_of(value) for value in inputs]
        resolved = ufunc.resolve_dtypes((*map(_wide_type, given), *[None] * ufunc.nout))
        wanted, output = resolved[: ufunc.nin], resolved[-1]
        if ufunc is np.power and output.kind in "iu":
            raise NoLoopError  # the loop raises for a negative exponent
        loop = _own_loop(ufunc, wanted[0]) or numpy_loop(ufunc, wanted, output)
        operands = list(map(_as_term, inputs, wanted))
        if ufunc.nout == 2:
            return [Term(output, loop and OneResult(loop, at == 1), *operands) for at in (0, 1)]
        return Term(output, loop, *operands).astype(_rounded_type(given, output))

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        if function is np.clip and not options:
            return np.minimum(np.maximum(inputs[0], inputs[1]), inputs[2])
        if function in (np.real, np.imag):
            return self._part(function.__name__)
        if function is np.angle and not options:
            return np.arctan2(self.imag, self.real)
        if function is not np.where:
            raise NoLoopError
        condition, *choices = inputs
        given = [_type_of(value) for value in choices]
        dtype = _rounded_type(given, np.add.resolve_dtypes((*map(_wide_type, given), None))[-1])
        operands = _as_term(condition, dtypes.BOOL), *(_as_term(each, dtype) for each in choices)
        return Term(dtype, selection.select_loop(dtypes.number_of(dtype)), *operands)


def _type_of(value: Any) -> Any:
    """A Python number has a type, which yields to the other operands' dtypes."""
    return getattr(value, "dtype", type(value))


def _wide_type(given: Any) -> Any:
    return FLOAT32 if isinstance(given, np.dtype) and is_half(given) else given


def _rounded_type(given: Sequence[Any], result: DType) -> DType:
    """Arithmetic on halves is done in float32, and each result is rounded."""
    floats = {each for each in given if isinstance(each, np.dtype) and each != dtypes.BOOL}
    return floats.pop() if result == FLOAT32 and len(floats) == 1 and is_half(*floats) else result


def _as_term(value: Any, dtype: DType) -> Term:
    if isinstance(value, Term):
        return value.astype(dtype)
    return Term(dtype, value=np.array(value, dtype).reshape(()).tobytes())


def formula_of(function: Callable[..., Any], input_dtypes: Sequence[DType]) -> Formula | None:
    """None unless the function is elementwise, has loops, and uses every input.

    It may return a tuple. The formula must be kept for as long as anything runs it.
    """
    if any(dtype.hasobject for dtype in input_dtypes):
        return None
    inputs = [Term(dtype) for dtype in input_dtypes]
    try:
        returned = function(*inputs)
    except NoLoopError:
        return None
    results = returned if isinstance(returned, tuple) else (returned,)
    reached: dict[int, Term] = {}

    def visit(term: Term) -> None:
        if id(term) not in reached:
            for operand in term.operands:
                visit(operand)
            reached[id(term)] = term

    for result in results:
        visit(result)
    constants = [term for term in reached.values() if term.value]
    steps = [(term.loop, term) for term in reached.values() if term.loop]
    if not steps or not all(id(term) in reached for term in inputs):
        return None
    ordered = [*inputs, *constants, *(term for _, term in steps)]
    number = {id(term): index for index, term in enumerate(ordered)}
    return Formula(
        [term.itemsize for term in inputs],
        [term.value for term in constants],
        [(loop, [number[id(x)] for x in term.operands], term.itemsize) for loop, term in steps],
        [number[id(result)] for result in results],
    )


def loop_of(function: Callable[..., Any], input_dtypes: Sequence[DType]) -> ElementLoop | None:
    """The loop of a NumPy function with one result."""
    formula = formula_of(function, input_dtypes)
    return None if formula is None else formula.simplest()
