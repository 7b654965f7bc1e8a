"""Tensor lists and optionals, inside functions, where native steps hand them to each other."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, random_array, seeds
from programs import check, normal

import tensorlet as tl

ops = tf.raw_ops


def reading(op, handle, like, **arguments):
    shape = tf.shape(like)[1:]
    return op(input_handle=handle, element_shape=shape, element_dtype=like.dtype, **arguments)


# TensorFlow cannot read the gaps that setting or scattering past a list's end leaves.
UPDATES = [
    lambda h, x, i: ops.TensorListSetItem(input_handle=h, index=i, item=x[0]),
    lambda h, x, i: ops.TensorListSetItem(
        input_handle=h,
        index=ops.TensorListLength(input_handle=h),
        item=x[1],
        resize_if_index_out_of_bounds=True,
    ),
    lambda h, x, i: ops.TensorListPushBack(input_handle=h, tensor=x[2]),
    lambda h, x, i: reading(ops.TensorListPopBack, h, x)[0],
    lambda h, x, i: ops.TensorListResize(input_handle=h, size=i + 2),
    lambda h, x, i: ops.TensorListScatterIntoExistingList(
        input_handle=h, tensor=x, indices=[ops.TensorListLength(input_handle=h), 0, 0]
    ),
]
SOURCES = [
    lambda x: ops.TensorListFromTensor(tensor=x, element_shape=-1),
    lambda x: ops.TensorListReserve(element_shape=-1, num_elements=4, element_dtype=x.dtype),
    lambda x: ops.TensorListScatterV2(
        tensor=x, indices=[4, 0, 2], element_shape=-1, num_elements=6
    ),
]


@given(
    seeds, st.sampled_from(["float32", "int64", "string", "bool"]), st.sampled_from([(), (2, 3)])
)
def test_updates_leave_earlier_lists_alone(seed, dtype, shape):
    rng = np.random.default_rng(seed)
    source = rng.choice(SOURCES)
    updates = [(rng.choice(UPDATES), int(rng.integers(3)), rng.random() < 0.3) for _ in range(6)]

    def body(x):
        kept = [handle := source(x)]
        for update, index, is_kept in updates:
            handle = update(handle, x, index)
            kept += [handle] * is_kept
        return [
            *(reading(ops.TensorListStack, each, x) for each in [*kept, handle]),
            reading(ops.TensorListGather, handle, x, indices=[1, 0, 1]),
            reading(ops.TensorListGetItem, handle, x, index=1),
            ops.TensorListLength(input_handle=handle),
        ]

    check(body, random_array(rng, (3, *shape), dtype))


@pytest.mark.parametrize("lengths", [[1, 0, 3], [4], [1, 1]])
def test_splitting_and_joining(lengths):
    def body(x, lengths):
        handle = ops.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=lengths)
        return (
            ops.TensorListConcat(input_handle=handle, element_dtype=x.dtype),
            ops.TensorListConcatV2(
                input_handle=handle, element_shape=-1, leading_dims=lengths, element_dtype=x.dtype
            ),
            ops.TensorListElementShape(input_handle=handle, shape_type=tf.int64),
        )

    check(body, normal(4, 2), np.int64(lengths))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda h, x, n: reading(ops.TensorListGetItem, h, x, index=n),
        lambda h, x, n: ops.TensorListSetItem(input_handle=h, index=n, item=x[0]),
        lambda h, x, n: ops.TensorListPushBack(input_handle=h, tensor=x[0, : n - 2]),
        lambda h, x, n: reading(ops.TensorListStack, h, x, num_elements=2),
        lambda h, x, n: reading(ops.TensorListStack, h, x[:, :1]),
        lambda h, x, n: ops.TensorListResize(input_handle=h, size=-n),
    ],
)
def test_misuse(misuse):
    def body(x, n):
        return misuse(ops.TensorListFromTensor(tensor=x, element_shape=tf.shape(x)[1:]), x, n)

    assert check(body, normal(3, 2), np.int32(3)) is None


def test_unset_items_stack_natively_as_zeros():
    def first_of_three(x):
        handle = ops.TensorListReserve(element_shape=[-1], num_elements=3, element_dtype=x.dtype)
        handle = ops.TensorListSetItem(input_handle=handle, index=0, item=x)
        return ops.TensorListStack(input_handle=handle, element_shape=[-1], element_dtype=x.dtype)

    assert check(first_of_three, normal(4))[-1] == "TensorListStack"


def test_a_loop_fills_a_list_natively():
    steps = check(lambda x: tf.scan(lambda total, row: total + row, x), normal(5, 2))
    assert not any(step.endswith("*") for step in steps)


@pytest.mark.parametrize("present", [True, False])
def test_optionals(present):
    def body(x, flag):
        optional = tf.cond(
            flag, lambda: ops.OptionalFromValue(components=[x, "a"]), ops.OptionalNone
        )
        types = {"output_types": [tf.float32, tf.string], "output_shapes": [[None], []]}
        return ops.OptionalHasValue(optional=optional), ops.OptionalGetValue(
            optional=optional, **types
        )

    assert bool(check(body, normal(3), np.bool_(present))) == present


@pytest.mark.parametrize("leading", [[], [1], [1, 3, 0]])
def test_concatenation_takes_unset_lengths_from_leading_dims(leading):
    def concatenated(ops, dtype):
        tensors = ops.TensorListReserve(element_shape=[-1, 2], num_elements=3, element_dtype=dtype)
        tensors = ops.TensorListSetItem(input_handle=tensors, index=1, item=[[1.0, 2], [3, 4]])
        return ops.TensorListConcatV2(
            input_handle=tensors, element_shape=-1, leading_dims=leading, element_dtype=dtype
        )

    assert_same(concatenated(tl.raw_ops, np.float32), concatenated(tf.raw_ops, tf.float32))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda array, x: array.write(0, x).write(0, x),
        lambda array, x: array.write(1, x).scatter([0, 1], [x, x]),
        lambda array, x: array.scatter([1, 1], [x, x]),
        lambda array, x: array.scatter([0, 1, 2], [x, x, x]),
        lambda array, x: tf.while_loop(
            lambda i, _: i < 50, lambda i, a: (i + 1, a.write(0, x)), (0, array)
        )[1],
    ],
)
def test_a_tf1_tensor_array_is_written_once_and_within_its_size(misuse, tmp_path):
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, (), "x")
            tf.identity(misuse(tf.TensorArray(tf.float32, 2), x).read(0), "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.compat.v1.Session(graph=graph).run("y:0", {x: 1})
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"already been written|is not in"):
        tl.load(tmp_path / "graph.pb").prune(["x:0"], ["y:0"])(np.float32(1))


def test_a_push_past_the_maximum_fails():
    def length_after_pushes(ops, dtype, maximum):
        tensors = ops.EmptyTensorList(
            element_shape=-1, max_num_elements=maximum, element_dtype=dtype
        )
        tensors = ops.TensorListResize(input_handle=tensors, size=1)  # by way of Python
        for _ in range(2):
            tensors = ops.TensorListPushBack(input_handle=tensors, tensor=1.0)
        return ops.TensorListLength(input_handle=tensors)

    ours = tl.function(lambda maximum: length_after_pushes(tl.raw_ops, np.float32, maximum))
    for maximum in -1, 3:
        assert ours(np.array(maximum, np.int32)) == length_after_pushes(ops, tf.float32, maximum)
    with pytest.raises(tf.errors.InvalidArgumentError):
        length_after_pushes(ops, tf.float32, 2)
    with pytest.raises(tl.errors.InvalidArgumentError, match="full list"):
        ours(np.array(2, np.int32))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, object])
@pytest.mark.parametrize("shapes", [[(1, 2), (3, 2)], [(2,)] * 3, [(1, 2), (1, 3)], [(2,), ()]])
def test_concatenating_pushed_items(shapes, dtype):
    def body(*items):
        handle = ops.EmptyTensorList(
            element_shape=-1, max_num_elements=-1, element_dtype=items[0].dtype
        )
        for item in items:
            handle = ops.TensorListPushBack(input_handle=handle, tensor=item)
        return ops.TensorListConcatV2(
            input_handle=handle, element_shape=-1, leading_dims=[], element_dtype=items[0].dtype
        )

    rng = np.random.default_rng(0)
    check(body, *(random_array(rng, shape, np.dtype(dtype)) for shape in shapes))
