import ml_dtypes
import numpy as np
import pytest
from traces import check_traced

import tensorlet as tl
from tensorlet.functions.numpy.elementwise import LOWERINGS

DTYPES = ["?", "i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, 2.5, -3.5, 8.0, 27.0, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, -7, 9, 40, 100, -128]


def samples(dtype):
    """The values at which implementations tend to disagree."""
    if np.dtype(dtype).kind == "c":
        return np.array([1 + 2j, -0.5j - 0.1, 0.3 - 0.2j, 0.7], dtype)
    return np.array(FLOATS if np.dtype(dtype).kind == "f" else INTEGERS).astype(dtype)


def operands(ufunc, x):
    if ufunc.nin == 1:
        return (x,)
    is_integer_power = ufunc is np.power and x.dtype.kind in "iu"
    return x[:, None], x & 7 if is_integer_power else x


def has_lowering(ufunc, dtype):
    try:
        loop = ufunc.resolve_dtypes((np.dtype(dtype),) * ufunc.nin + (None,) * ufunc.nout)
    except TypeError:
        return False
    return loop[0].kind in "".join(LOWERINGS[ufunc])


@pytest.mark.parametrize("ufunc", LOWERINGS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_gives_numpys_answer_for_every_dtype(ufunc):
    def program(*arrays):
        return [ufunc(*operands(ufunc, x)) for x in arrays]

    check_traced(program, *(samples(dtype) for dtype in DTYPES if has_lowering(ufunc, dtype)))


def test_dtypes_promote_as_in_numpy():
    def program(*arrays):
        mixed = [(x[:4] + y[:4], x[:4] == y[:4]) for x in arrays for y in arrays]
        scalars = (True, 2, 2.5, 1j, np.float32(2), np.int64(2), [2])
        return mixed, [(x * scalar, scalar / x[2]) for x in arrays for scalar in scalars]

    check_traced(program, *(np.arange(1, 6).astype(dtype) for dtype in DTYPES), tolerance=1e-3)


def test_integers_compare_exactly():
    def program(small, signed, unsigned):
        beyond = [small < 300, small > -1, small == 256, signed < 2**70, unsigned > -1]
        return beyond, signed < unsigned, unsigned == signed, small < np.size(small) * 100

    signed, unsigned = np.array([-1, 2**62 + 1]), np.array([2**64 - 1, 2**62], np.uint64)
    check_traced(program, np.array([0, 255, 3], np.uint8), signed, unsigned, unknown=True)


def test_rounding_sensitive_answers_are_exact():
    def program(x):
        rounded = [x // 0.1, np.floor(np.log10(x)), np.floor(np.log2(x)), np.floor(np.cbrt(x))]
        return rounded, np.signbit(x * 0.0), np.signbit(x * -0.0), np.signbit(x % -1)

    check_traced(program, np.array([1.0, 8, 64, 1000, 2.0**29, 1e15]), tolerance=1e-15)


def test_ufunc_methods_and_keywords():
    def program(x):
        return [
            np.add.reduce(x),
            np.maximum.reduce(x, axis=1, keepdims=True),
            np.multiply.accumulate(x),
            np.subtract.outer(x, x[0]),
            np.add(x, 1, dtype=np.float64),
            divmod(x, 3),
        ]

    check_traced(program, np.arange(6, dtype=np.int32).reshape(2, 3))


def test_bfloat16():
    x = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
    check_traced(lambda x: (x * x + x, x @ x.T, np.tanh(x), x.max(0)), x)


def test_strings_join_and_compare():
    words = np.array([b"a", b"bc"], object)
    check_traced(lambda x: (x + x[::-1], x == b"a", np.where(x != b"a", x, x[1:])), words)


def test_a_python_int_that_does_not_fit_is_refused():
    with pytest.raises(OverflowError):
        tl.function(lambda x: x + 300)(np.zeros(2, np.uint8))
