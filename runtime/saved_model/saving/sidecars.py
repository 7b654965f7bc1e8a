"""The files beside saved_model.pb that describe it: its fingerprint, and Keras 2's metadata."""

from collections.abc import Iterable

import numpy as np
from google.protobuf.message import Message

from tensorlet import protos
from tensorlet.core.conversion import as_bytes
from tensorlet.engine.eager import call_op
from tensorlet.saved_model.objects import provenance_of
from tensorlet.saved_model.saving.tracking import Tracked


def fingerprint(meta_graph: protos.MetaGraphDef, graph_file: bytes, index_file: bytes) -> bytes:
    """The files' hashes are TensorFlow's. Unlike its others, these cover functions' bodies too."""
    signatures = [part for pair in sorted(meta_graph.signature_def.items()) for part in pair]
    return protos.FingerprintDef(
        saved_model_checksum=_hash([graph_file]),
        graph_def_program_hash=_hash([meta_graph.graph_def]),
        signature_def_hash=_hash(signatures),
        saved_object_graph_hash=_hash([meta_graph.object_graph_def]),
        checkpoint_hash=_hash([index_file]),
        version={"producer": 1},
    ).SerializeToString()


def keras_metadata(tracked: Tracked) -> bytes | None:
    """What a loaded Keras model came with, for its objects' new numbers and places."""
    if not provenance_of(tracked.parts[0].value).keras_record:
        return None
    metadata = protos.SavedMetadata()
    paths = {0: "root"}
    for number, part in enumerate(tracked.parts):
        if number not in paths:
            continue
        for name, child in part.children.items():
            paths.setdefault(child, f"{paths[number]}.{name}")
        if record := provenance_of(part.value).keras_record:
            node = metadata.nodes.add()
            node.ParseFromString(record)
            node.node_id, node.node_path = number, paths[number]
    return metadata.SerializeToString()


def _hash(parts: Iterable[Message | bytes | str]) -> int:
    data = np.frombuffer(b"".join(map(_serialized, parts)), np.uint8)
    digest = call_op("Fingerprint", {"data": data[np.newaxis], "method": "farmhash64"})
    return int.from_bytes(digest.tobytes(), "little")


def _serialized(part: Message | bytes | str) -> bytes:
    if isinstance(part, Message):
        return part.SerializeToString(deterministic=True)
    return as_bytes(part)
