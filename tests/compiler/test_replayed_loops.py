"""Loops that are recorded and replayed give TensorFlow's answers, as do those that nearly are."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds
from programs import Program, normal
from traces import check_like_plain

import tensorlet as tl
from tensorlet.compiler import lowering
from tensorlet.compiler.loops import written_in_replay
from tensorlet.core import errors

UNITS = 6
SQUARE, GATES = normal(UNITS, UNITS) / 3, normal(2 * UNITS, 4 * UNITS) / 3
CUBE = normal(UNITS, UNITS, UNITS) / 3


def long_short_term(x, h, c, time):
    i, f, g, o = tf.split(tf.concat([x, h], 1) @ GATES + 0.5, 4, axis=1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(c), c


def masked(x, h, c, time):
    return tf.where(tf.tile(x[:, :1] > 0, [1, UNITS]), tf.tanh(h @ SQUARE + x), h), c


def reordered(x, h, c, time):
    pairs = tf.stack([x, h], 2)
    return tf.reshape(tf.transpose(pairs, [0, 2, 1]), [-1, 2 * UNITS])[:, 3:9] / 2, c[:, ::-1]


REGULAR = {
    "long_short_term": long_short_term,
    "masked": masked,
    "reordered": reordered,
    "timed": lambda x, h, c, time: (h / 2 + x * tf.cast(time * 2, tf.float32), c - 1),
    "per_column": lambda x, h, c, time: (tf.sin(h) * SQUARE[0] + x, c),
    "swapped": lambda x, h, c, time: (c, h + x),
    "swapped_views": lambda x, h, c, time: (tf.sin(c + x), h[None][0]),
    "one_update_twice": lambda x, h, c, time: (tf.cos(h + c - x),) * 2,
    "constant_update": lambda x, h, c, time: (x + h * c, tf.constant(SQUARE[:1])),
    "reduced": lambda x, h, c, time: (h - tf.reduce_mean(h * x, 1, keepdims=True), c),
    "doubles": lambda x, h, c, time: (tf.cast(tf.cast(h + x, tf.float64) / 3, tf.float32), c),
    "sliced_by_time": lambda x, h, c, time: (tf.tanh(h @ tf.constant(CUBE)[time % UNITS] + x), c),
    "passed_through": lambda x, h, c, time: (x, c),
}
IRREGULAR = {
    "gathered": lambda x, h, c, time: (h + tf.gather(SQUARE, time % UNITS), c),
    "branching": lambda x, h, c, time: (tf.cond(time > 2, lambda: h + x, lambda: c), c),
}
CELLS = REGULAR | IRREGULAR


def scan(cell):
    def body(sequence, state, start, stop):
        def step(time, h, c, outputs):
            h, c = cell(inputs.read(time), h, c, time)
            return time + 1, h, c, outputs.write(time, h)

        length = tf.shape(sequence)[0]
        inputs = tf.TensorArray(tf.float32, length).unstack(sequence)
        outputs = tf.TensorArray(tf.float32, length, infer_shape=False).unstack(sequence * 2)
        matrix = tf.TensorShape([None, None])
        shapes = [tf.TensorShape([]), matrix, matrix, None]
        initial = [start, state, -state, outputs]
        *finals, outputs = tf.while_loop(lambda time, *_: time < stop, step, initial, shapes)
        return finals, outputs.stack(), state

    return body


def scanner(cell, start=1):
    """A counter has to start at a constant."""
    body = scan(cell)
    examples = normal(1, 1, UNITS), normal(1, UNITS), np.int32(0)
    return Program(lambda sequence, state, stop: body(sequence, state, start, stop), *examples)


def noted_verdicts(monkeypatch):
    verdicts = []

    def note(loop):
        verdicts.append(written_in_replay(loop))
        return verdicts[-1]

    monkeypatch.setattr(lowering, "written_in_replay", note)
    return verdicts


@pytest.mark.parametrize("name", CELLS)
def test_cells(name, monkeypatch):
    verdicts = noted_verdicts(monkeypatch)
    program = scanner(CELLS[name])
    for batch, stop in [(1, 9), (3, 9), (1, 7), (1, 3), (1, 0), (0, 9), (700, 9)]:
        program.check_unobserved(normal(9, batch, UNITS), normal(batch, UNITS), np.int32(stop))
    assert {each is not None for each in verdicts} == {name in REGULAR}


@given(st.lists(st.sampled_from(sorted(REGULAR)), min_size=2, max_size=4), seeds)
def test_stacked_cells(names, seed):
    def stacked(x, h, c, time):
        for name in names:
            h, c = REGULAR[name](x, h, c, time)
            h = tf.tanh(h)
        return h, c

    sequence, state = normal(6, 1, UNITS, seed=seed), normal(1, UNITS, seed=seed)
    scanner(stacked).check_unobserved(sequence, state, np.int32(6), tolerance=1e-3)


def test_a_state_may_grow_on_the_first_turn():
    program = scanner(REGULAR["timed"], start=0)
    program.check_unobserved(normal(8, 3, UNITS), normal(1, UNITS), np.int32(8))


@pytest.mark.parametrize(("start", "stop"), [(0, 9), (-1, 5), (4, 2**31 - 1)])
def test_a_position_outside_the_list_is_refused(start, stop):
    program = scanner(long_short_term, start)
    with pytest.raises(errors.InvalidArgumentError, match="TensorListGetItem"):
        program.plan(normal(8, 1, UNITS), normal(1, UNITS), np.array(stop, np.int32))


def repeated(step, *state, turns=8):
    def body(time, *state):
        return time + 1, *step(time, *state)

    shapes = [None if isinstance(each, tf.TensorArray) else tf.TensorShape(None) for each in state]
    counter = tf.TensorShape([])
    return tf.while_loop(lambda time, *_: time < turns, body, [0, *state], [counter, *shapes])[1:]


def ragged_items(x):
    items = tf.TensorArray(tf.float32, 8, infer_shape=False)
    for index in range(8):
        items = items.write(index, x[: 1 if index == 5 else 4] * index)
    return repeated(lambda time, total: [total + items.read(time)], x)


def reads_its_own_list(x):
    items = tf.TensorArray(tf.float32, 8, clear_after_read=False).unstack(tf.stack([x] * 8))
    (items,) = repeated(lambda time, items: [items.write(time, items.read(0) * 2)], items)
    return items.stack()


def keeps_the_last_item(x):
    def step(time, value, last):
        return value + 1, last.write(0, value)

    value, last = repeated(step, x, tf.TensorArray(tf.float32, 1))
    return value, last.stack()


def grows_its_list(x):
    items = tf.TensorArray(tf.float32, 2, dynamic_size=True)
    return repeated(lambda time, x, items: [x * 2, items.write(time, x)], x, items)[1].stack()


def has_many_steps(x):
    def step(time, x):
        for index in range(150):
            x = tf.sin(x) + index % 3
        return [x]

    return repeated(step, x)


def nested(x):
    return repeated(lambda _, a: repeated(lambda _, b: [tf.sin(b) / 2 + a / 4], a), x)


def has_two_counters(x):
    options = {"maximum_iterations": tf.size(x) + 2}
    return tf.while_loop(lambda i, _: i < 9, lambda i, x: (i + 1, x * 2), (0, x), **options)


LOOPS = [
    ragged_items,
    reads_its_own_list,
    keeps_the_last_item,
    grows_its_list,
    has_many_steps,
    nested,
    has_two_counters,
]


@pytest.mark.parametrize("body", LOOPS)
def test_loops(body):
    x = normal(4)
    Program(body, x).check_unobserved(x)
    np.testing.assert_array_equal(x, normal(4))


def smooths(x):
    y = x.copy()
    for t in range(1, len(x)):
        y[t] = y[t - 1] / 2 + x[-t] * (2 if x[t] > 0 else -1)
    return y


def swaps_in_place(x):
    for t in range(len(x)):
        other = int(abs(x[t]) * 20) % len(x)
        x[t], x[other] = x[other], x[t]


def reads_what_it_replaced(x):
    y, total = x.copy(), x[0]
    for t in range(len(x)):
        before = y.copy()
        y[t] = total
        total = total / 2 + before[t - int(y[0] > 9)]
    return y, total


def fills_a_table(x):
    table = np.zeros((len(x), 3))
    for t in range(1, len(x)):
        table[t] = table[t - 1] / 2 + x[t]
        table[t, t % 3] = max(table[t - 1, 0], 0.25)
    return table


def stops_when_full(x):
    total, count = x[0] * 0, 0
    while total < 50:
        total, count = total + abs(x[count]), count + 1
    return total, count


def divides_only_when_it_may(x):
    counts, total = x.astype(int), 0
    for t in range(len(x)):
        if counts[t] != 0:
            total = total + 60 // counts[t]
    return total


SCALAR_LOOPS = {
    smooths: True,
    swaps_in_place: True,
    fills_a_table: True,
    stops_when_full: True,
    reads_what_it_replaced: False,
    divides_only_when_it_may: False,
}


@pytest.mark.parametrize("program", SCALAR_LOOPS)
def test_loops_over_items(program, monkeypatch):
    verdicts = noted_verdicts(monkeypatch)
    check_like_plain(program, *(normal(5000, seed=seed).astype(float) for seed in range(2)))
    assert (verdicts[-1] is not None) == SCALAR_LOOPS[program]


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("bad", [300, -301])
def test_a_replayed_index_out_of_bounds_is_refused(writes, bad):
    @tl.function
    def follow(links):
        marks, total = np.zeros(len(links)), 0.0
        for link in links:
            if writes:
                marks[link] = 1
            else:
                total = total + links[link]
        return marks, total

    links = np.arange(300)
    follow(links)
    links[200] = bad
    with pytest.raises(errors.InvalidArgumentError, match=f"index {bad} is out of bounds"):
        follow(links)
