"""Changes in place to what a function reads, however small they are and however large it is."""

import array
import collections
import functools
import threading

import numpy as np
import pytest
import scipy.linalg

import tensorlet as tl

ROWS = np.ones((4, 300))

USES = {
    "weights": lambda x, big: x @ big,
    "weights of a vector": lambda x, big: x[0] @ big,
    "table": lambda x, big: big[x.argmax() + 123],
    "element": lambda x, big: x * big[123, 45],
    "folded": lambda x, big: x + big.sum(0),
    "library": lambda x, big: x * scipy.linalg.norm(big),
    "python": lambda x, big: x * {0: 1, 1: 2, 2: 3}.get(int(big[123, 45])),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_one_element_of_a_large_array(use, order):
    big = np.zeros((300, 300), order=order)
    traced = tl.function(lambda x: use(x, big))
    for _ in range(3):
        np.testing.assert_allclose(traced(ROWS), use(ROWS, big))
        big[123, 45] += 1


def test_weights_are_constants_and_tables_are_read_where_they_lie(tmp_path):
    weights, table = np.eye(300), np.zeros((5000, 300))
    module = tl.Module()
    module.f = tl.function(lambda ids: table[ids] @ weights)
    ids = np.array([7, 8])
    module.f(ids)
    table[7, 0] = 1
    assert (module.f(ids)[0, 0], module.f.tracing_count) == (1, 1)
    weights[0, 0] = 2
    assert (module.f(ids)[0, 0], module.f.tracing_count) == (2, 2)
    table[7, 0] = 3
    tl.save(module, tmp_path)
    assert tl.load(tmp_path).f(ids)[0, 0] == 6


def test_an_array_is_followed_on_every_way_to_it(tmp_path):
    def by_default(x, big=np.zeros(20000)):  # noqa: B008
        return x + big[777]

    shared, mapped = np.zeros(20000), np.memmap(tmp_path / "file", float, "w+", shape=20000)
    bound = functools.partial(lambda big: big[777], shared)
    traced = tl.function(lambda x: by_default(x) + bound() + shared[0] + mapped[777])
    for count, big in enumerate([by_default.__defaults__[0], shared, mapped]):
        assert traced(np.float64(0)) == count
        big[777] = 1
    assert traced(np.float64(0)) == 3


CONTAINERS = {
    "list": lambda: [0] * 3000,
    "dict": lambda: dict.fromkeys(range(3000), 0),
    "ordered dict": lambda: collections.OrderedDict.fromkeys(range(3000), 0),
    "deque": lambda: collections.deque([0] * 3000),
    "bytearray": lambda: bytearray(3000),
    "array": lambda: array.array("i", [0] * 3000),
    "objects": lambda: np.zeros(3000, object),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_one_item_of_a_large_container(make):
    items, nested = make(), [[0] for _ in range(1500)]
    traced = tl.function(lambda x: x + items[1234] + nested[1234][0])
    assert [traced(np.int64(0)), traced(np.int64(0)), traced.tracing_count] == [0, 0, 1]
    items[1234] = 1
    assert traced(np.int64(0)) == 1
    nested[1234][0] = 1
    assert traced(np.int64(0)) == 2


def test_the_members_of_a_large_set_and_the_order_of_keys():
    members, steps = set(range(3000)), {"a": 1, "b": 2}
    traced = tl.function(lambda x: x + (5 in members) + 10 * list(steps.values())[0])  # noqa: RUF015
    assert traced(np.int64(0)) == 11
    members ^= {5, -5}
    assert traced(np.int64(0)) == 10
    steps["a"] = steps.pop("a")
    assert traced(np.int64(0)) == 20


def test_the_body_may_write_a_large_container():
    totals, cache = [0.0] * 3000, dict.fromkeys(range(3000), 1)

    @tl.function
    def add(x):
        cache["new"] = 1
        totals[5] = x * cache[7]

    add(np.float64(2))
    assert totals[5] == 2
    cache[7] = 3
    add(np.float64(3))
    assert totals[5] == 9


def test_other_threads_see_an_array_while_it_is_traced():
    table, seen = np.arange(20000.0), []

    def read():
        seen.append([table[3], (table + 1).max(), np.sum(table[:3]), np.asarray(table)[4]])

    def body(index):
        thread = threading.Thread(target=read)
        thread.start(), thread.join()
        report(seen[-1] == [3, 20000, 3, 4], isinstance(table, tl.Tensor))
        return table[index]

    reports = set()
    report = functools.lru_cache(lambda *pair: reports.add(pair))
    assert tl.function(body)(np.int64(9)) == 9
    assert reports == {(True, False), (True, True)}
