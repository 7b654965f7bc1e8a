"""The ops on files, against TensorFlow's and within their grants."""

import os

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, check_op, random_array
from tf1_models import load_graph, session, tf1, tf1_graph

import tensorlet as tl
from tensorlet.core import errors
from tensorlet.ops import registry
from tensorlet.ops.outside import reaches_outside

V1, V2 = tf1.train.SaverDef.V1, tf1.train.SaverDef.V2


@pytest.fixture
def granted(tmp_path):
    folder = tmp_path / "granted"
    folder.mkdir()
    return folder


def test_sharded_names():
    check_op("ShardedFilename", basename=b"a", shard=np.int32(1), num_shards=np.int32(12))
    check_op("ShardedFilespec", basename=b"a", num_shards=np.int32(12))


def test_reading_and_writing_need_their_grants(tmp_path, granted):
    with tf1_graph() as graph:
        path = tf1.placeholder(tf.string, [], "path")
        tf.io.write_file(path, b"\0text", name="write")
        tf.io.read_file(path, name="read")
    file = str(granted / "new" / "file")
    model = load_graph(graph, tmp_path, tl.Runtime(readable=[granted], writable=[granted]))
    model.prune("path:0", "write")(file)
    assert model.prune("path:0", "read:0")(file).item() == b"\0text"
    confined = load_graph(graph, tmp_path)
    for fetch, name in (("write", "WriteFile"), ("read:0", "ReadFile")):
        with pytest.raises(errors.PermissionDeniedError, match=f"{name}.*{file}"):
            confined.prune("path:0", fetch)(file)


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("version", [V1, V2])
def test_savers_exchange_checkpoints_with_tensorflow(tmp_path, granted, version, sharded):
    rng = np.random.default_rng(0)
    with tf1_graph() as graph:
        for name in ("float16", "float64", "int8", "int64", "bool", "complex64", "string"):
            tf1.Variable(random_array(rng, (2, 3), name))
        tf1.get_variable("parts", [7, 2], partitioner=tf1.fixed_size_partitioner(3))
        reads = [variable.read_value().name for variable in tf1.global_variables()]
        initializer = tf1.global_variables_initializer()
        saver = tf1.train.Saver(sharded=sharded, write_version=version).saver_def
    model = load_graph(graph, tmp_path, tl.Runtime(readable=[granted], writable=[granted]))
    prefix = saver.filename_tensor_name
    with session(graph) as first, session(graph) as second:
        first.run(initializer)
        theirs = first.run(saver.save_tensor_name, {prefix: str(granted / "theirs")})
        model.prune(prefix, saver.restore_op_name)(theirs)
        assert_same(model.prune([], reads)(), first.run(reads), tolerance=0)
        ours = model.prune(prefix, saver.save_tensor_name)(str(granted / "ours")).item()
        second.run(saver.restore_op_name, {prefix: ours})
        assert_same(model.prune([], reads)(), second.run(reads), tolerance=0)
    names = sorted(os.listdir(granted))
    assert [name.replace("ours", "theirs") for name in names[: len(names) // 2]] == names[
        len(names) // 2 :
    ]
    for fetch in (saver.save_tensor_name, saver.restore_op_name):
        confined = load_graph(graph, tmp_path)
        confined.prune([], initializer.name)()
        with pytest.raises(errors.PermissionDeniedError, match="granted"):
            confined.prune(prefix, fetch)(ours)


def test_merging_several_shards_needs_only_a_writable_folder(tmp_path, granted):
    parts = [str(granted / "temporary" / name) for name in "ab"]
    with tf1_graph() as graph:
        saves = [
            tf.raw_ops.SaveV2(
                prefix=part, tensor_names=["v"], shape_and_slices=[spec], tensors=[value]
            )
            for part, spec, value in zip(parts, ["3 0,1", "3 1,2"], [[1], [2, 3]], strict=True)
        ]
        with tf.control_dependencies(saves):
            merge = tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=parts, destination_prefix=str(granted / "all")
            )
    load_graph(graph, tmp_path, tl.Runtime(writable=[granted])).prune([], merge.name)()
    assert tf.train.load_checkpoint(str(granted / "all")).get_tensor("v").tolist() == [1, 2, 3]
    assert len(os.listdir(granted)) == 3


@pytest.mark.parametrize(
    ("name", "attrs", "reach"),
    [
        ("RestoreV2", {}, "reads files"),
        ("ExperimentalCSVDataset", {}, "reads files"),
        ("WriteScalarSummary", {}, "writes files"),
        ("PrintV2", {"output_stream": "file:///log"}, "writes files"),
        ("PrintV2", {"output_stream": "stdout"}, None),
        ("FixedUnigramCandidateSampler", {"vocab_file": "words"}, "reads files"),
        ("FixedUnigramCandidateSampler", {"vocab_file": ""}, None),
        ("DebugIdentityV2", {"debug_urls": ("file:///dump",)}, "writes files or uses the network"),
        ("CollectiveReduceV3", {}, "uses the network"),
        ("EagerPyFunc", {}, "runs Python"),
        ("ReadVariableOp", {}, None),
        ("ScalarSummary", {}, None),
    ],
)
def test_reach(name, attrs, reach):
    assert reaches_outside(name, attrs) == reach


def test_ops_that_use_the_network_or_python_are_not_implemented():
    reaches = {reaches_outside(name, {}) for name in registry.families()}
    assert reaches == {None, "reads files", "writes files"}
