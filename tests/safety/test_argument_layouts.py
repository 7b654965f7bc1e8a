"""Arguments may lie in memory in any way, and results share memory with nothing."""

import itertools

import numpy as np
import pytest

import tensorlet as tl


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = {
    "plain": np.copy,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "unaligned": unaligned,
    "read-only": read_only,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "subclass": lambda array: array.view(np.recarray),
}


def mixture(x, order):
    return (x * x + x, x @ x.T, x.sum(axis=0), x[order], x.T, np.sort(x), np.concatenate([x, x]))


@pytest.mark.parametrize("rows", [0, 3, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_results_and_is_left_alone(layout, dtype, rows):
    rng = np.random.default_rng(0)
    x, order = rng.integers(-5, 5, (rows, 17)).astype(dtype), rng.permutation(rows)
    arguments = [LAYOUTS[layout](each) for each in (x, order)]
    function = tl.function(mixture)
    for _ in range(2):
        for got, want in zip(function(*arguments), mixture(x, order), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(arguments[0], x)


def test_broadcast_arguments_and_strided_strings(served_folder):
    model = tl.load(served_folder)
    ones = np.broadcast_to(np.float32(1), (5, 96))
    assert (model.signatures["serving_default"](x=ones)["output_0"] == 2).all()
    for dtype in (object, "S", "<U3", ">U3"):
        assert model.parse(np.array(["1", "2", " 3"], dtype)[::-2]).tolist() == [3, 1]


@pytest.mark.parametrize("size", [4, 20_000])
@pytest.mark.parametrize("dtype", [np.float32, object])
def test_results_share_memory_with_nothing(size, dtype):
    x = np.full(size, b"text" if dtype is object else 1, dtype)
    variable, captured = tl.Variable(x), x.copy()

    @tl.function
    def everything(x):
        joined = np.concatenate([x, x])
        in_python = tl.raw_ops.Roll(input=x, shift=1, axis=0)
        derived = np.concatenate([variable, captured])
        sources = [x, variable.read_value(), tl.constant(captured), joined, in_python, derived]
        return [view for each in sources for view in (each, each, each.reshape(2, -1), each[1:])]

    results = [*everything(x), *everything(x)]
    for first, second in itertools.combinations([*results, x, captured, variable.handle.read()], 2):
        assert not np.may_share_memory(first, second)
    for result in results:
        result[...] = 0
    assert all((result == x[0]).all() for result in everything(x))


def test_a_variable_keeps_its_own_copy_of_an_argument():
    x = np.ones(20_000, np.float32)
    variable = tl.Variable(x * 0)
    tl.function(lambda x: variable.assign(x).read_value())(x)[...] = 2
    x[...] = 3
    assert (variable.numpy() == 1).all()
