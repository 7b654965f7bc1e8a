"""Damages checkpoints: plainly, and behind checksums that are made to match."""

import io
import struct

import numpy as np

from fuzz import hostile, models
from tensorlet.core.checkpoint.coding import checksum
from tensorlet.core.checkpoint.table import read_table, write_table
from tensorlet.core.checkpoint.writer import CheckpointWriter
from tensorlet.core.varints import Cursor
from tensorlet.protos import BundleEntryProto, BundleHeaderProto, TrackableObjectGraph
from tensorlet.saved_model.package import OBJECT_GRAPH_KEY

INDEX = "variables/variables.index"
SHARD = "variables/variables.data-00000-of-00001"
FOOTER_SIZE = 48


def prepare(folder):
    seeds = [model for model in models.seeds() if SHARD in model.files]

    def make_trial(rng):
        model = rng.choice(seeds)
        files = rng.choice(MUTATIONS)(rng, model.files[INDEX], model.files[SHARD])
        return model._replace(calls=model.calls[:2]).trial(rng, files)

    return make_trial


def _damage_bytes(rng, index, shard):
    name, contents = rng.choice([(INDEX, index), (SHARD, shard)])
    return {name: hostile.damaged(rng, contents)}


def _damage_block(rng, index, shard):
    """Changes the first block, which ends where the block of metadata starts, or the listing."""
    footer = Cursor(index[-FOOTER_SIZE:])
    metadata_offset, _, listing_offset, listing_size = (footer.varint() for _ in range(4))
    offset, size = rng.choice([(0, metadata_offset - 5)] * 3 + [(listing_offset, listing_size)])
    block = hostile.damaged(rng, index[offset : offset + size]).ljust(size, b"\0")[:size]
    block += rng.choice([index[offset + size : offset + size + 1]] * 4 + [b"\1"])
    block += struct.pack("<I", checksum(block))
    return {INDEX: index[:offset] + block + index[offset + len(block) :]}


def _change_entry(rng, index, shard):
    table = read_table(index)
    for key in rng.choices(sorted(table), k=rng.choice([1, 1, 2])):
        if key and rng.random() < 0.2:
            table[rng.choice([hostile.text(rng, key), *sorted(table)]) or key] = table[key]
            continue
        entry = (BundleEntryProto if key else BundleHeaderProto).FromString(table[key])
        for _ in range(rng.choice([1, 1, 3])):
            hostile.mutate_message(rng, entry)
        if key and rng.random() < 0.5:
            entry.crc32c = checksum(shard[entry.offset : entry.offset + entry.size])
        table[key] = entry.SerializeToString()
    return {INDEX: write_table(table)}


def _replace_tensor(rng, index, shard):
    """The checkpoint stays valid, but one tensor is not what the model expects."""
    table = read_table(index)
    key = rng.choice([*sorted(table)[1:], *[OBJECT_GRAPH_KEY.encode()] * len(table)])
    if key in table and key.decode(errors="replace") == OBJECT_GRAPH_KEY and rng.random() < 0.9:
        array = _changed_objects(rng, BundleEntryProto.FromString(table[key]), shard)
    else:
        shape = [rng.choice([0, 1, 2, 5]) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
        array = np.full(shape, rng.choice([np.float32(-1), hostile.integer(rng), True, b"text"]))
    file = io.BytesIO(shard)
    file.seek(0, io.SEEK_END)
    writer = CheckpointWriter(file)
    writer.add(key, array.astype(object) if array.dtype.kind == "S" else array)
    table[key] = read_table(writer.index())[key]
    return {INDEX: write_table(table), SHARD: file.getvalue()}


def _changed_objects(rng, entry, shard):
    cursor = Cursor(shard[entry.offset :])
    length = cursor.varint()
    objects = TrackableObjectGraph.FromString(cursor.take(4 + length)[4:])
    keys = [attribute.checkpoint_key for node in objects.nodes for attribute in node.attributes]
    for _ in range(rng.choice([1, 2, 5])):
        hostile.mutate_message(rng, objects, keys)
    return np.array(objects.SerializeToString(), object)


MUTATIONS = [_damage_bytes, _damage_block, *[_change_entry, _replace_tensor] * 2]
