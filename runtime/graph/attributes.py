"""AttrValue, to and from the Python values that nodes hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.tensor_proto import decode_shape, decode_tensor, encode_shape, encode_tensor
from tensorlet.graph.function import Callee, Function
from tensorlet.protos import AttrValue, NameAttrList


class _Codec(NamedTuple):
    field: str
    decode: Callable[[Any], Any]
    encode: Callable[[Any], Any]


_CODECS = {
    "int": _Codec("i", int, int),
    "float": _Codec("f", float, float),
    "bool": _Codec("b", bool, bool),
    "bytes": _Codec("s", bytes, bytes),
    "string": _Codec(
        "s",
        lambda data: data.decode(errors="surrogateescape"),
        lambda text: text.encode(errors="surrogateescape"),
    ),
    "type": _Codec("type", dtypes.from_number, dtypes.number_of),
    "shape": _Codec("shape", decode_shape, encode_shape),
    "tensor": _Codec("tensor", decode_tensor, encode_tensor),
}


def _is_list(kind: str) -> bool:
    return kind.startswith("list(")


def _codec(kind: str, convert_function: Callable[[Any], Any]) -> _Codec:
    """For a value or each item of a list. The caller knows what the names of functions mean."""
    item_kind = kind.removeprefix("list(").removesuffix(")")
    if item_kind == "func":
        return _Codec("func", convert_function, convert_function)
    return _CODECS[item_kind]


def decode_attr(kind: str, proto: AttrValue, callee: Callable[[NameAttrList], Callee]) -> Any:
    field, decode, _ = _CODECS.get(kind) or _codec(kind, callee)
    present = proto.WhichOneof("value")
    if present == field and not _is_list(kind):
        return decode(getattr(proto, field))
    if present in ("list", None) and _is_list(kind):
        return tuple(map(decode, getattr(proto.list, field)))
    raise InvalidArgumentError(f"expected a value of kind {kind}")


def encode_attr(
    kind: str, value: Any, target: AttrValue, name_of: Callable[[Function], str]
) -> None:
    def encode_callee(callee: Callee) -> NameAttrList:
        attrs = {name: AttrValue.FromString(data) for name, data in callee.attrs}
        return NameAttrList(name=name_of(callee.function), attr=attrs)

    field, _, encode = _codec(kind, encode_callee)
    if _is_list(kind):
        target.list.SetInParent()
        getattr(target.list, field).extend(map(encode, value))
    elif kind in ("shape", "tensor", "func"):
        getattr(target, field).CopyFrom(encode(value))
    else:
        setattr(target, field, encode(value))
