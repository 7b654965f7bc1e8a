"""Code that comes from TensorFlow keeps its habits."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl


def test_dtypes_and_shapes():
    assert tl.TensorSpec(tf.TensorShape([None, 2]), tf.string) == tl.TensorSpec([None, 2], str)
    assert tl.TensorSpec(tf.TensorShape(None), tf.int64) == tl.TensorSpec(None, np.int64)
    assert tl.raw_ops.Cast(x=1.5, DstT=tf.int8.as_datatype_enum).dtype == np.int8
    assert tl.Graph().placeholder(tf.float32, [-1, 2]).shape == (None, 2)


@pytest.mark.parametrize("make", [tf.constant, tf.Variable])
def test_tensors_are_arrays(make):
    double = tl.function(fn=lambda x: x * 2)
    for values in (np.array([1.0, 2.0]), np.array([3.0, 4.0])):
        np.testing.assert_array_equal(double(make(values)), values * 2, strict=True)
        np.testing.assert_array_equal(tl.constant(make(values)), values, strict=True)
    assert double.tracing_count == 1


def test_errors_take_three_arguments():
    assert tl.errors.NotFoundError(None, None, "gone").message == "gone"


def test_the_outputs_of_a_concrete_function():
    concrete = tl.function(lambda x: {"y": x > 0}).get_concrete_function(tl.TensorSpec([None]))
    assert concrete.output_dtypes == {"y": np.bool_}
    assert concrete.output_shapes == {"y": (None,)}


def test_a_function_of_several_outputs_of_one_operation():
    graph = tl.Graph()
    with graph.as_default():
        s, u, v = tl.raw_ops.Svd(input=graph.placeholder(np.float32), name="svd")
        total = np.sum(s) + np.sum(u) + np.sum(v)
    assert graph.get_tensor_by_name("svd:1").name == u.name
    assert graph.get_operation_by_name("svd") == s.op
    with pytest.raises(KeyError, match="svd:3"):
        graph.get_tensor_by_name("svd:3")
    definition = tl.graph_to_function_def(graph, graph.get_operations()[1:], [s, u, v], [total])
    runtime = tl.Runtime()
    runtime.create_function(definition)
    assert runtime.call_function(b"_", [[1.0], [[2.0]], [3.0, 4.0]]) == [10]


def test_names_as_bytes(tmp_path):
    tl.save(tl.Variable(1.5), tmp_path)
    assert f"{tl.load(tmp_path, b'serve'):.2f}" == "1.50"
    package = tl.Package.load(tmp_path, [b"serve"])
    assert package.graph_def_node(b"saver_filename").name == "saver_filename"
