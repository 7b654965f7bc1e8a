"""Whether a reshape is a view or a copy depends on an argument's order in memory."""

import numpy as np
import pytest

import tensorlet as tl

LAYOUTS = {
    "C": lambda: np.arange(12.0).reshape(3, 4),
    "F": lambda: np.arange(12.0).reshape(4, 3).T,
    "gaps": lambda: np.arange(18.0).reshape(3, 6)[:, :4],
    "steps": lambda: np.arange(24.0).reshape(3, 8)[:, ::2],
    "reversed": lambda: np.arange(12.0).reshape(3, 4)[::-1],
}
BASES = {
    "argument": lambda x: x,
    "row": lambda x: x[1],
    "rows": lambda x: x[1:],
    "computed": lambda x: np.exp(x / 9) + 1,
    "like": np.zeros_like,
    "converted": lambda x: x.astype(np.float32),
    "np.copy": np.copy,
    "copy": lambda x: x.copy(),
    "product": lambda x: x @ np.eye(4),
    "made": lambda x: np.add(np.zeros((3, 4), order="F"), 1, out=np.zeros((3, 4), order="F")),
    "overwritten": lambda x: np.positive(np.ones((3, 4)), out=x),
}
ALWAYS_CONTIGUOUS = ("copy", "product")


def through_the_view(base, flat, x):
    flat[1] = x[0, 0] - 5


def to_the_base(base, flat, x):
    base += x[0, 0] + 1


def in_a_branch(base, flat, x):
    if x[0, 0] > -1:
        flat *= x[0, 1]


@pytest.mark.parametrize("write", [through_the_view, to_the_base, in_a_branch])
@pytest.mark.parametrize("flatten", [np.ravel, lambda a: a.reshape(-1)], ids=["ravel", "reshape"])
@pytest.mark.parametrize("base_name", BASES)
def test_numpys_result_or_an_error(base_name, flatten, write):
    make_base = BASES[base_name]

    def program(x):
        base = make_base(x)
        flat = flatten(base)
        write(base, flat, x)
        return base, flat

    traced = tl.function(program)
    for name, make in LAYOUTS.items():
        ours, plain = make(), make()
        try:
            results = traced(ours)
        except ValueError as error:
            assert "not C-contiguous" in str(error) or "may share memory" in str(error)
            assert base_name == "made" or (name != "C" and base_name not in ALWAYS_CONTIGUOUS)
            assert base_name != "computed" or name == "F"
        else:
            for result, expected in zip(results, program(plain), strict=True):
                np.testing.assert_allclose(result, expected)
        np.testing.assert_allclose(ours, plain)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_matters_only_if_a_write_passes(layout):
    def program(x):
        total = x.reshape(-1).sum()
        x += total
        x.flat[1] = 0
        return x.ravel()

    ours, plain = LAYOUTS[layout](), LAYOUTS[layout]()
    np.testing.assert_array_equal(tl.function(program)(ours), program(plain))
    np.testing.assert_array_equal(ours, plain)


def test_callers_check_what_their_callees_assume():
    clear = tl.function(lambda x: x.ravel().fill(0))
    for inner in (clear, clear.get_concrete_function(LAYOUTS["C"]())):
        for function in (inner, tl.function(lambda x, inner=inner: inner(x))):
            x = LAYOUTS["C"]()
            function(x)
            assert not x.any()
            with pytest.raises(ValueError, match="'x' is not C-contiguous"):
                function(LAYOUTS["F"]())
