"""TF1's control flow, against a Session."""

import random

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf1_models import load_graph, session, tf1, tf1_graph

from tensorlet.core import errors

X = np.array([0.5, -1.0, 2.0], np.float32)


def compare(folder, build, inputs=(X, -X)):
    """Calls `build(x)` on both runtimes in turn, after initializing any variables."""
    with tf1_graph() as graph:
        x = tf1.placeholder(tf.float32, [None], "x")
        results = tf.nest.flatten(build(x))
        initializer = tf1.global_variables_initializer()
    model = load_graph(graph, folder)
    model.prune([], initializer.name)()
    function = model.prune("x:0", [result.name for result in results])
    with session(graph) as theirs:
        theirs.run(initializer)
        for value in inputs:
            assert_same(function(value), theirs.run(results, {x: value}))


def prune(folder, build):
    with tf1_graph() as graph:
        result = build(tf1.placeholder(tf.float32, [None], "x"))
    return load_graph(graph, folder).prune("x:0", result.name)


def random_program(rng, values, depth):
    """A vector computed from `values`, which come from any of the enclosing contexts."""
    a, b = rng.choice(values), rng.choice(values)

    def nested(*more):
        return random_program(rng, [*values, *more], depth - 1)

    match rng.choice(["cond", "loop", "map", "chain"] if depth else ["sum", "same", "constant"]):
        case "cond":
            first, second = tf.cond(a[0] > b[1], lambda: (nested(), a), lambda: (b, nested()))
            return first - 0.5 * nested(second)
        case "loop":
            count = tf.cast(a[2] > 0, tf.int32) * rng.randint(1, 3)
            return tf.while_loop(
                lambda i, u, v: tf.cond(i < count, lambda: True, lambda: False),
                lambda i, u, v: (i + 1, tf.sin(nested(u, v)), u),
                (0, a, b),
                shape_invariants=(tf.TensorShape([]), tf.TensorShape(None), tf.TensorShape(None)),
            )[rng.randint(1, 2)]
        case "map":
            return tf.map_fn(lambda item: tf.reduce_sum(nested(item * b)), a)
        case "chain":
            return nested(nested())
        case "sum":
            return tf.cos(a) + b
        case "same":
            return a
        case _:
            return tf.constant(X * rng.random())


@pytest.mark.parametrize("seed", range(20))
def test_random_nesting(tmp_path, seed):
    compare(tmp_path, lambda x: random_program(random.Random(seed), [x, x * -0.3], 3))


@pytest.mark.parametrize("use_resource", [False, True])
def test_variables_change_only_where_and_when_they_should(tmp_path, use_resource):
    def build(x):
        total = tf1.Variable(1.0, use_resource=use_resource)

        def body(i, seen):
            added = tf.cond(x[i] > 0, lambda: tf1.assign_add(total, x[i]) + 0, lambda: seen)
            with tf.control_dependencies([added]):
                doubled = tf1.assign(total, total.read_value() * 2)
            with tf.control_dependencies([doubled]):
                return i + 1, seen + total.read_value()

        _, seen = tf.while_loop(lambda i, _: i < 3, body, (0, 0.0), parallel_iterations=1)
        with tf.control_dependencies([seen]):
            return seen, total.read_value() + 0

    compare(tmp_path, build, [X, -X, X])


def test_a_conditional_with_only_an_effect(tmp_path):
    def build(x):
        with tf.control_dependencies([tf.Assert(x[0] > 0, ["not positive", x])]):
            return x + 1

    function = prune(tmp_path, build)
    assert_same(function(X), X + 1)
    with pytest.raises(errors.InvalidArgumentError, match="not positive"):
        function(-X)


def test_case_and_a_shared_predicate(tmp_path):
    def build(x):
        flag = x[0] > 0
        first = tf.cond(flag, lambda: x + 1, lambda: x * 2)
        second = tf.cond(flag, lambda: tf.cond(flag, lambda: first, lambda: x), lambda: -first)
        cases = [(x[1] > 5, lambda: first), (x[1] > 0, lambda: second + 3)]
        return second, tf.case(cases, lambda: x, exclusive=True)

    compare(tmp_path, build)


def test_bare_switches_and_value_index(tmp_path):
    def build(x):
        low, high = tf.raw_ops.Switch(data=x, pred=x[0] > 0)
        left, right = tf.raw_ops.Switch(data=high, pred=x[1] > 0)
        return tuple(tf.raw_ops.Merge(inputs=[right * 2, low, left + 1]))

    compare(tmp_path, build, [X, -X, abs(X)])


def test_tensor_arrays(tmp_path):
    def build(x):
        growing = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        _, growing = tf.while_loop(
            lambda i, _: i < 3, lambda i, array: (i + 1, array.write(i, x[i:])), (0, growing)
        )
        sparse = tf.TensorArray(tf.float32, 4, element_shape=[], clear_after_read=False)
        sparse = tf.cond(
            x[0] > 0, lambda: sparse.scatter([3, 0], x[:2]), lambda: sparse.write(1, x[2])
        )
        pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2])
        running = tf.scan(lambda total, item: total + item, x)
        return (
            growing.concat(),
            growing.size(),
            sparse.stack(),
            sparse.read(2),
            pieces.read(1),
            running,
        )

    compare(tmp_path, build)


def test_tf2_control_flow_that_freezing_has_lowered(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None])], autograph=False)
    def function(x):
        branches = [lambda: x + 1, lambda: tf.map_fn(tf.sin, x), lambda: -x]
        chosen = tf.switch_case(tf.cast(x[0] * 2, tf.int32), branches)
        return random_program(random.Random(0), [x, chosen], 2) + chosen

    frozen = convert_variables_to_constants_v2(function.get_concrete_function())
    pruned = load_graph(frozen.graph, tmp_path).prune("x:0", frozen.outputs[0].name)
    for value in (X, -X, 0 * X):
        assert_same(pruned(value), function(value))


def test_a_fixed_tensor_array_does_not_grow(tmp_path):
    function = prune(tmp_path, lambda x: tf.TensorArray(tf.float32, 1).write(1, x).read(1))
    with pytest.raises(errors.InvalidArgumentError):
        function(X)


def test_a_long_chain_in_a_branch(tmp_path):
    def build(x):
        def chain():
            value = x
            for _ in range(1500):
                value = tf.raw_ops.Neg(x=value)
            return value

        return tf.cond(x[0] > 0, chain, lambda: x + 1)

    assert_same(prune(tmp_path, build)(X), X)


def dropped_flow(x):
    array = tf.TensorArray(tf.float32, 1, element_shape=[3])
    with tf.control_dependencies([array.write(0, x).flow]):
        return array.read(0)


def too_deep(x):
    flag = x[0] > 0
    for _ in range(200):
        x = tf.raw_ops.Switch(data=x, pred=flag)[1]
    return x


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: tf.raw_ops.Switch(data=x, pred=x[0] > 0)[1] + 1, "only one branch"),
        (lambda x: tf.raw_ops.Exit(data=x), "in no loop"),
        (lambda x: tf.raw_ops.Exit(data=tf.raw_ops.Enter(data=x, frame_name="f")), "LoopCond"),
        (dropped_flow, "flow is then dropped"),
        (too_deep, "nested more than"),
    ],
)
def test_what_has_no_structured_form_is_refused(tmp_path, build, message):
    with pytest.raises(errors.OpError, match=message):
        prune(tmp_path, build)(X)
