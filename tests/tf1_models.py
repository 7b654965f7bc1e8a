"""Builds TF1 graphs with TensorFlow, and opens them with tensorlet."""

import contextlib

import tensorflow as tf

import tensorlet as tl

tf1 = tf.compat.v1


@contextlib.contextmanager
def tf1_graph():
    """A default graph in which cond, while_loop and TensorArray build TF1's nodes."""
    tf1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        tf1.enable_control_flow_v2()


def session(graph):
    """Without Grappler, which would remove some of the nodes under test."""
    # On the caller's thread alone, or nodes that have no order between them would race.
    config = tf1.ConfigProto(inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf1.Session(graph=graph, config=config)


def load_graph(graph, folder, runtime=tl):
    file = folder / "graph.pb"
    file.write_bytes(graph.as_graph_def().SerializeToString())
    return runtime.load(file)
