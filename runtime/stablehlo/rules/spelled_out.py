"""Functions that JAX spells out when it exports, and that core ops have whole.

Each is recognised by spelling it out again: equal expressions are the same Tensor.
"""

from collections.abc import Sequence

from tensorlet.core import dtypes
from tensorlet.stablehlo.tensors import Tensor, apply, select

# The coefficients of Cephes's erff and erfcf, from the highest power down.
_NEAR_ZERO = (
    7.853861353153693e-5, -8.010193625184903e-4, 5.188327685732524e-3, -2.685381193529856e-2,
    1.128358514861418e-1, -3.761262582423300e-1, 1.128379165726710,
)  # fmt: skip
_BELOW_TWO = (
    2.326819970068386e-2, -1.387039388740657e-1, 3.687424674597105e-1, -5.824733027278666e-1,
    6.210004621745983e-1, -4.944515323274145e-1, 3.404879937665872e-1, -2.741127028184656e-1,
    5.638259427386472e-1,
)  # fmt: skip
_BEYOND_TWO = (
    -1.047766399936249e1, 1.297719955372516e1, -7.495518717768503, 2.921019019210786,
    -1.015265279202700, 4.218463358204948e-1, -2.820767439740514e-1, 5.641895067754075e-1,
)  # fmt: skip
_LOG_OF_LARGEST = 88.72283905206835


def as_sigmoid(quotient: Tensor) -> Tensor | None:
    x = quotient
    for op, position in (("RealDiv", 1), ("AddV2", 1), ("Exp", 0), ("Neg", 0)):
        if x.op != op:
            return None
        x = x.inputs[position]
    is_sigmoid = quotient is 1 / apply("AddV2", 1, apply("Exp", -x))
    return apply("Sigmoid", x) if is_sigmoid else None


def as_erfc(selection: Tensor) -> Tensor | None:
    """The exact GELU has this in it."""
    x = selection
    for op in ("SelectV2", "Less", "Abs"):
        if x.op != op:
            return None
        x = x.inputs[0]
    if x.dtype != dtypes.FLOAT32 or selection.inputs[2].op != "SelectV2":
        return None
    square = x * x
    near, far = (_polynomial(each, 1 / square) for each in (_BELOW_TWO, _BEYOND_TWO))
    tail = apply("Exp", -square) * (1 / abs(x)) * select(abs(x) < 2, near, far)
    tail = select(-square < -_LOG_OF_LARGEST, 0, tail)
    expansion = select(
        abs(x) < 1, 1 - x * _polynomial(_NEAR_ZERO, square), select(x < 0, 2 - tail, tail)
    )
    return apply("Erfc", x) if selection is expansion else None


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total = apply("Mul", coefficients[0], x) + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total
