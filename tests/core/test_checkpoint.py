"""The checkpoint reader and writer, against TensorFlow's."""

import functools
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, random_array

from tensorlet.core import dtypes, errors
from tensorlet.core.checkpoint import table
from tensorlet.core.checkpoint.coding import checksum, decompress_snappy
from tensorlet.core.checkpoint.reader import CheckpointReader
from tensorlet.core.checkpoint.slices import Slice
from tensorlet.core.checkpoint.writer import CheckpointWriter
from tensorlet.core.varints import encode_varint
from tensorlet.engine.confinement import FileAccess
from tensorlet.protos import BundleEntryProto, BundleHeaderProto

SHARD = ".data-00000-of-00001"


def write_checkpoint(prefix, tensors):
    with open(f"{prefix}.data-00000-of-00001", "wb") as shard:
        writer = CheckpointWriter(shard)
        for key, array in tensors.items():
            writer.add(key.encode(errors="surrogateescape"), array)
    with open(f"{prefix}.index", "wb") as index:
        index.write(writer.index())


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "checkpoint")


def read(prefix):
    access = FileAccess([Path(prefix).parent])
    return CheckpointReader(prefix, functools.partial(access.open, "Loading"))


def save_with_tensorflow(prefix, names, slices, arrays):
    tensors = [tf.constant(array, tf.as_dtype(array.dtype)) for array in arrays]
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors)


def every_kind():
    rng = np.random.default_rng(0)
    return {
        f"{name}/{shape}": random_array(rng, shape, name)
        for name in sorted(dtypes.NUMBERS | {"bool", "string"})
        for shape in [(), (3,), (0, 2), (2, 70)]
    } | {"long": np.array([b"x" * 300, b"y" * 20_000], object)}


def test_reads_what_tensorflow_writes(prefix):
    tensors = every_kind()
    save_with_tensorflow(prefix, list(tensors), [""] * len(tensors), tensors.values())
    reader = read(prefix)
    assert_same(dict(reader), tensors, tolerance=0)
    together = reader.read_all(tensors)
    assert_same(together, list(tensors.values()), tolerance=0)
    assert all(x.ctypes.data % 64 == 0 for x in together if x.size and x.dtype != object)


def test_tensorflow_reads_what_we_write(prefix):
    tensors = every_kind() | {f"many/{index}": np.array(index) for index in range(2500)}
    tensors["transposed"] = np.arange(6.0).reshape(2, 3).T
    write_checkpoint(prefix, tensors)
    theirs = tf.train.load_checkpoint(prefix)
    assert_same(tensors, {key: theirs.get_tensor(key) for key in tensors}, tolerance=0)
    assert set(read(prefix)) == set(tensors)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_slices_pass_both_ways(prefix, dtype):
    full = random_array(np.random.default_rng(0), (9000, 2), dtype)
    specs = ["9000 2 0,70:-", "9000 2 70,8122:0,2", "9000 2 8192,808:-"]
    pieces = np.split(full, [70, 8192])
    save_with_tensorflow(prefix, ["v"] * 3, specs, pieces)
    assert_same(dict(read(prefix)), {"v": full})
    assert_same(read(prefix).read_all(["v"], [Slice.parse(b"9000 2 60,20:1,1")]), [full[60:80, 1:]])

    with open(prefix + SHARD, "wb") as shard:
        writer = CheckpointWriter(shard)
        for spec, piece in zip(specs, pieces, strict=True):
            writer.add(b"v", piece, Slice.parse(spec.encode()))
    Path(prefix + ".index").write_bytes(writer.index())
    assert_same(full, tf.train.load_checkpoint(prefix).get_tensor("v"))


@pytest.mark.parametrize("specs", [["4 0,2"], ["4 0,2", "4 1,2"]])
def test_slices_must_cover_their_tensor(prefix, specs):
    save_with_tensorflow(prefix, ["v"] * len(specs), specs, [np.ones(2)] * len(specs))
    with pytest.raises(errors.DataLossError, match="slices"):
        read(prefix)["v"]


@pytest.mark.parametrize("dtype", ["int16", "float64", "complex64"])
def test_big_endian(prefix, dtype):
    array = random_array(np.random.default_rng(0), (5,), dtype)
    write_checkpoint(prefix, {"v": array.byteswap()})
    index = Path(prefix + ".index")
    header = BundleHeaderProto(num_shards=1, endianness="BIG").SerializeToString()
    index.write_bytes(table.write_table(table.read_table(index.read_bytes()) | {b"": header}))
    assert_same(read(prefix)["v"], array, tolerance=0)


def test_snappy_elements():
    literal, long_literal = b"\x08abc", b"\xf0\x45" + b"z" * 70
    copies = b"\x0d\x03" + b"\x06\x0a\x00" + b"\x03\x01\x00\x00\x00"
    expected = b"abc" + b"abcabca" + b"ab" + b"b" + b"z" * 70
    assert decompress_snappy(bytes([len(expected)]) + literal + copies + long_literal) == expected
    with pytest.raises(ValueError, match="before its start"):
        decompress_snappy(b"\x07" + copies)


def test_compressed_blocks():
    contents = bytearray()

    def append(entries):
        block = table._encode_block(entries)
        stored = bytes([len(block), (len(block) - 1) << 2]) + block
        handle = encode_varint(len(contents)) + encode_varint(len(stored))
        contents.extend(stored + b"\1" + struct.pack("<I", checksum(stored, b"\1")))
        return handle

    footer = append([]) + append([(b"l", append([(b"key", b"value")]))])
    compressed = bytes(contents) + footer.ljust(40, b"\0") + table._MAGIC
    assert table.read_table(compressed) == {b"key": b"value"}


@pytest.mark.parametrize("suffix", [".index", SHARD])
def test_damage_never_gives_wrong_values(prefix, suffix):
    tensors = {"numbers": np.arange(5.0), "words": np.array([b"ab", b"", b"cde"], object)}
    write_checkpoint(prefix, tensors)
    file = Path(prefix + suffix)
    intact = file.read_bytes()
    for position, byte in enumerate(intact):
        flipped = intact[:position] + bytes([byte ^ 0x11]) + intact[position + 1 :]
        for damaged in (flipped, intact[:position]):
            file.write_bytes(damaged)
            try:
                got = dict(read(prefix))
            except errors.DataLossError as error:
                assert file.name in str(error)
            else:
                assert suffix == ".index" and position >= len(intact) - 48  # the footer's padding
                assert_same(got, tensors)


@pytest.mark.parametrize(
    "change",
    [
        {"size": 1 << 60},
        {"size": -8},
        {"offset": 1 << 62},
        {"shard_id": 1},
        {"shape": {"dim": [{"size": 1 << 62}] * 3}},
        {"shape": {"dim": [{"size": -1}] * 2}},
        {"shape": {"dim": [{"size": 1}] * 100}},
        {"shape": {"dim": [{"size": 1 << 40}]}, "dtype": "DT_STRING"},
        {"shape": {"dim": [{"size": 1 << 40}]}, "slices": [{"extent": [{"length": 0}]}]},
    ],
)
def test_crafted_entries_are_refused(prefix, change):
    write_checkpoint(prefix, {"v": np.array(1.0)})
    index = Path(prefix + ".index")
    entries = table.read_table(index.read_bytes())
    entries[b"v"] += BundleEntryProto(**change).SerializeToString()
    index.write_bytes(table.write_table(entries))
    with pytest.raises(errors.DataLossError, match="checkpoint"):
        read(prefix)["v"]


def test_a_missing_key_is_a_key_error_too(prefix):
    write_checkpoint(prefix, {})
    assert read(prefix).get("v") is None
    with pytest.raises(errors.NotFoundError, match="has no tensor 'v'"):
        read(prefix)["v"]
