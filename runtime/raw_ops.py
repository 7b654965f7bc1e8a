"""Every registered op, as in `tf.raw_ops`: `tl.raw_ops.AddV2(x=a, y=b)`, eager or traced.

A capitalized name that was imported here, such as `Any`, would hide the op of that name.
"""

import collections
import typing

from tensorlet.functions.binding import apply_op
from tensorlet.functions.shortcuts import remembering
from tensorlet.ops import registry


def __dir__() -> list[str]:
    return sorted(registry.families())


def __getattr__(name: str) -> typing.Callable[..., typing.Any]:
    if name not in registry.families():
        raise AttributeError(f"tl.raw_ops has no op named {name!r}")
    op = registry.get(name)
    fields = [output.name for output in op.signature.outputs]
    outputs = collections.namedtuple(name.rpartition(">")[2], fields, rename=True)  # type: ignore[misc]

    def call(*positional: typing.Any, **keywords: typing.Any) -> typing.Any:
        if positional:
            raise TypeError(f"{name} takes only keyword arguments: {op.declaration}")
        result = apply_op(op, keywords)
        return outputs(*result) if len(fields) > 1 else result

    call.__name__ = call.__qualname__ = name
    call.__doc__ = op.declaration
    function: typing.Callable[..., typing.Any] = globals().setdefault(name, remembering(call))
    return function
