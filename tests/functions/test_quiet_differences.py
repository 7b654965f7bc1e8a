"""Small programs whose trace could differ from the plain function without any error."""

import numpy as np
import pytest
from traces import check_like_plain

import tensorlet as tl

X = np.array([1.0, -2.0, 3.0])
UNKNOWN = {"input_signature": [tl.TensorSpec([None], np.float64)]}


def advance(position):
    position += X * 0.5


def descend(params):
    for key in params:
        params[key] -= 1


def write_through(view):
    def program(x):
        own = x * np.ones((3, 1))
        view(own)[0] = 9
        return own

    return program


@pytest.mark.parametrize(
    ("program", "argument"),
    [(advance, X), (descend, {"w": X}), (lambda x: np.exp(x, out=x), X)],
    ids=["operator", "item", "out"],
)
def test_each_kind_of_write_reaches_the_caller(program, argument):
    check_like_plain(program, argument)


@pytest.mark.parametrize(
    "view",
    [lambda a: a.conj(), np.conj, lambda a: np.diff(a, 0), lambda a: np.linalg.matrix_power(a, 1)],
    ids=["method", "conj", "diff", "matrix_power"],
)
def test_a_result_shares_memory_when_numpys_does(view):
    check_like_plain(write_through(view), X)


def if_any_remain(x):
    return x + 1 if x[x > 0].shape[0] else x


def as_many_as_remain(x):
    return x[: x[x > 0].shape[0]]


def all_but_the_last(x):
    return x[: x.shape[0] - 1] if x.shape[0] else x


@pytest.mark.parametrize("program", [if_any_remain, as_many_as_remain])
def test_a_size_that_depends_on_the_data_is_a_number(program):
    check_like_plain(program, X, -abs(X))


@pytest.mark.parametrize("options", [UNKNOWN, {"reduce_retracing": True}])
def test_a_size_that_the_trace_leaves_open_is_a_number(options):
    check_like_plain(all_but_the_last, X, X[:2], np.arange(5.0), X[:0], **options)


def is_early(x):
    return x * 2 if x.argmax() in {0, 1} else x


def is_an_array(x):
    return x * 2 if isinstance(x, np.ndarray) else x


@pytest.mark.parametrize("program", [is_early, is_an_array])
def test_questions_about_a_tensor_have_the_arrays_answers(program):
    check_like_plain(program, X, -X)


@pytest.mark.parametrize("draw", [np.random.rand, np.random.default_rng(0).random])
def test_dropout_draws_a_new_mask(draw):
    dropout = tl.function(lambda x: x * (draw(64) < 0.5))
    assert dropout(np.ones(64)).tolist() != dropout(np.ones(64)).tolist()


def test_a_masked_array_is_not_taken_for_its_data():
    with pytest.raises(TypeError, match="does not compute as an array"):
        tl.function(lambda x: x.mean())(np.ma.masked_less(X, 0))


@pytest.mark.parametrize(
    ("kind", "program"), [("DataFrame", lambda df: df - df.mean()), ("Series", lambda s: s.std())]
)
def test_nor_is_a_table(kind, program):
    table = getattr(pytest.importorskip("pandas"), kind)([1, 2, 3])
    with pytest.raises(TypeError, match=kind):
        tl.function(program)(table)


def test_a_nested_signature_does_not_narrow_an_integer():
    narrow = tl.function(lambda n: n, [tl.TensorSpec([], np.int32)])
    with pytest.raises(tl.errors.InvalidArgumentError, match="does not fit int32"):
        tl.function(lambda n: narrow(n))(np.int64(2**32 + 5))


def test_a_method_saves_the_array_that_its_object_holds_by_then(tmp_path):
    class Centre(tl.Module):
        @tl.function(**UNKNOWN)
        def __call__(self, x):
            return x - self.mu

    model = Centre()
    model.mu = np.zeros(3)
    model(X)
    model.mu = X
    tl.save(model, tmp_path)
    assert tl.load(tmp_path)(X).tolist() == [0, 0, 0]
