"""Examples written as JSON."""

import struct

from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.varints import encode_varint
from tensorlet.ops import shapes
from tensorlet.ops.registry import op
from tensorlet.ops.text.strings import map_strings
from tensorlet.protos import Example, Feature


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + encode_varint(len(content)) + content


def _unpacked(feature: Feature) -> bytes:
    """With a tag before each number, which protobuf's serializer would leave out."""
    if feature.HasField("float_list"):
        return _field(2, b"".join(b"\x0d" + struct.pack("<f", x) for x in feature.float_list.value))
    if feature.HasField("int64_list"):
        numbers = (encode_varint(x % 2**64) for x in feature.int64_list.value)
        return _field(3, b"".join(b"\x08" + number for number in numbers))
    return feature.SerializeToString()


@op("DecodeJSONExample(json_examples: string) -> binary_examples: string", shape=shapes.same)
def decode(texts: Array) -> Array:
    """As in TensorFlow, the bytes follow the text: features keep their order."""
    import json

    from google.protobuf import json_format

    def serialized(text: bytes) -> bytes:
        example = json_format.Parse(text, Example())
        if not example.features.feature:
            return example.SerializeToString()
        entries = (
            _field(1, name.encode()) + _field(2, _unpacked(example.features.feature[name]))
            for name in json.loads(text)["features"]["feature"]
        )
        return _field(1, b"".join(_field(1, entry) for entry in entries))

    try:
        return map_strings(serialized, texts)
    except json_format.ParseError as error:
        raise InvalidArgumentError(f"the text is not an Example in JSON: {error}") from None
