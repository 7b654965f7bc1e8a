"""Programs that keep state in Python values. Each yields the same, whether or not it is traced."""

import collections
import copy
import itertools
import sys
import types

import numpy as np
import pytest
import scipy.sparse

import tensorlet as tl

X = np.ones(2)
PROGRAMS = []


def program(steps):
    PROGRAMS.append(steps)
    return steps


@program
def toggled_attribute(function):
    class Alternating:
        is_negated = False

        @function
        def __call__(self, x):
            self.is_negated = not self.is_negated
            return -x if self.is_negated else x

    layer = Alternating()
    for _ in range(4):
        yield layer(X), layer.is_negated


@program
def toggled_by_an_inner_function(function):
    state = {"doubles": False}

    @function
    def inner(x):
        state["doubles"] = not state["doubles"]
        return 2 * x if state["doubles"] else x

    outer = function(lambda x: inner(x) + 10 * inner(x) + 100 * inner(x))
    for _ in range(3):
        yield outer(X), state


@program
def attributes_that_are_only_written(function):
    class Meter:
        def __init__(self):
            self.count, self.best = 0, None

        @function
        def reset(self):
            self.count, self.best = 0, None

    meter = Meter()
    for turn in range(1, 5):
        meter.reset()
        yield meter.count, meter.best
        meter.count, meter.best = turn, "some"


@program
def number_that_is_used_up(function):
    bonus = 5

    @function
    def add(x):
        nonlocal bonus
        y, bonus = x + bonus, 0
        return y

    yield add(X), add(X)
    bonus = 5
    yield add(X), bonus


@program
def containers_that_are_read_and_resized(function):
    rates, seen, counts = [1.0, 2.0, 3.0], set(), collections.Counter()

    @function
    def step(x):
        counts["steps"] += 1
        seen.add(len(seen))
        return x * rates.pop() + len(seen) + counts["steps"]

    for _ in range(3):
        yield step(X), rates


@program
def cache_that_is_replaced(function):
    cache = {}

    @function
    def scale(x):
        if "window" not in cache:
            cache["window"] = np.arange(2.0)
        return x * cache["window"]

    yield scale(X)
    cache["window"] = np.full(2, 7.0)
    yield scale(X)


@program
def write_through_flat(function):
    totals = np.zeros(2)

    @function
    def add(x):
        totals.flat[1] += 2
        totals.flat[0] = x[0]
        return totals.flat[x.argmax() + 1]

    for _ in range(3):
        yield add(X), totals


@program
def replaced_methods(function):
    class Layer:
        def activate(self, x):
            return x + 1

        @function
        def __call__(self, x):
            return self.activate(x)

    layer = Layer()
    yield layer(X)
    Layer.activate = lambda self, x: x + 2
    yield layer(X)
    layer.activate = lambda x: x + 3
    yield layer(X)


@program
def parts_of_complex_numbers_and_partitions(function):
    @function
    def change(z, values):
        z.real *= 2
        z.imag = values[:2]
        values.partition(1)
        return values[1]

    z = np.array([1 + 2j, 3j])
    yield change(z, np.array([5.0, 1.0, 3.0])), z


@pytest.mark.parametrize("steps", PROGRAMS)
def test_a_program_with_state(steps):
    traced, plain = (list(map(copy.deepcopy, steps(each))) for each in (tl.function, lambda f: f))
    np.testing.assert_equal(traced, plain)


class Layers(list):
    pass


class Term:
    pass


def with_scale(holder):
    holder.scale = 1
    return holder


def set_scale(holder):
    holder.scale = 2


# How to make a holder, read a number from it, and change that number.
HOLDERS = {
    "function": (lambda: with_scale(lambda: None), lambda h: h.scale, set_scale),
    "list subclass": (lambda: with_scale(Layers()), lambda h: h.scale, set_scale),
    "set": (
        lambda: {with_scale(Term())},
        lambda h: sum(each.scale for each in h),
        lambda h: set_scale(*h),
    ),
    "ragged array": (
        lambda: np.array([np.ones(1), np.ones(2)], object),
        lambda h: h[0][0],
        lambda h: h[0].fill(2),
    ),
    "UserDict": (lambda: collections.UserDict(a=1), lambda h: h["a"], lambda h: h.update(a=2)),
    "ChainMap": (lambda: collections.ChainMap({"a": 1}), lambda h: h["a"], lambda h: h.update(a=2)),
    "DataFrame": (
        lambda: pytest.importorskip("pandas").DataFrame({"a": [1.0]}),
        lambda h: h["a"].sum(),
        lambda h: h.replace(1.0, 2.0, inplace=True),
    ),
    "sparse": (lambda: scipy.sparse.csr_array([[1]]), lambda h: h.sum(), lambda h: h.data.fill(2)),
    "mask": (
        lambda: np.ma.array([1, 1], mask=[False, True]),
        lambda h: h.sum(),
        lambda h: h.mask.fill(False),
    ),
}


@pytest.mark.parametrize(("make", "read", "change"), HOLDERS.values(), ids=HOLDERS)
def test_a_change_within_a_holder(make, read, change):
    holder = make()
    traced = tl.function(lambda x: x[0] * read(holder))
    assert [traced(X), traced(X), traced.tracing_count] == [1, 1, 1]
    change(holder)
    assert traced(X) == 2


def test_a_module_that_the_body_imports(monkeypatch):
    settings = with_scale(types.ModuleType("settings"))
    monkeypatch.setitem(sys.modules, "settings", settings)

    @tl.function
    def scaled(x):
        from settings import scale

        return x[0] * scale

    assert scaled(X) == 1
    set_scale(settings)
    assert scaled(X) == 2


def test_logs_and_tallies_belong_to_tracing():
    log, tally = [], 0

    @tl.function
    def double(x):
        nonlocal tally
        tally += 1
        log.append(x.shape)
        return 2 * x

    double(X), double(X)
    assert (log, tally, double.tracing_count) == ([(2,)], 1, 1)


def test_a_function_that_always_traces_again_can_be_saved(tmp_path):
    module, rates = tl.Module(), [3.0] * 10
    module.scale = tl.function(lambda x: x * rates.pop())
    module.scale(X), module.scale(X)
    tl.save(module, tmp_path)
    assert tl.load(tmp_path).scale(X).tolist() == [3, 3]


def test_an_outer_iterator_is_refused():
    rates = itertools.count()
    with pytest.raises(TypeError, match="iterator 'rates'"):
        tl.function(lambda x: x * next(rates))(X)


def test_a_division_by_zero_is_not_lost_on_code_that_expects_it():
    @tl.function
    def share(x):
        try:
            return 1 / int(x.sum())
        except ZeroDivisionError:
            return 0.0

    assert share(X) == 0.5
    with pytest.raises(tl.errors.InvalidArgumentError, match="division by zero"):
        share(0 * X)


def test_a_list_that_is_only_filled_can_keep_what_tracing_saw():
    sizes = []

    @tl.function
    def positives(x):
        sizes[:] = x[x > 0].shape
        return x[x > 0]

    assert [positives(X).size, positives(-X).size, positives.tracing_count] == [2, 0, 1]
    assert len(sizes) == 1
