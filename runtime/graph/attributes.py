"""AttrValue, to and from the Python values that nodes hold."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.tensor_proto import decode_shape, decode_tensor, encode_shape, encode_tensor
from tensorlet.graph.form import Callee
from tensorlet.protos import AttrValue, NameAttrList

if TYPE_CHECKING:
    from tensorlet.graph.function import Function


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


def _item_kind(kind: str) -> str:
    return kind.removeprefix("list(").removesuffix(")")


def decode_attr(kind: str, proto: AttrValue, callee: Callable[[NameAttrList], Callee]) -> Any:
    item_kind = _item_kind(kind)
    field, decode = ("func", callee) if item_kind == "func" else _CODECS[item_kind][:2]
    present = proto.WhichOneof("value")
    if kind == item_kind and present == field:
        return decode(getattr(proto, field))
    if kind != item_kind and present in ("list", None):
        return tuple(map(decode, getattr(proto.list, field)))
    raise InvalidArgumentError(f"expected a value of kind {kind}")


def encode_attr(
    kind: str, value: Any, target: AttrValue, name_of: Callable[["Function"], str]
) -> None:
    def encode_callee(callee: Callee) -> NameAttrList:
        attrs = {name: AttrValue.FromString(data) for name, data in callee.attrs}
        return NameAttrList(name=name_of(callee.function), attr=attrs)

    item_kind = _item_kind(kind)
    field, encode = ("func", encode_callee) if item_kind == "func" else _CODECS[item_kind][::2]
    if kind != item_kind:
        target.list.SetInParent()
        getattr(target.list, field).extend(map(encode, value))
    elif kind in ("shape", "tensor", "func"):
        getattr(target, field).CopyFrom(encode(value))
    else:
        setattr(target, field, encode(value))
