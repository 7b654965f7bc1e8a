"""Follows which tensors would share memory in NumPy, so that a write is never silently lost."""

from typing import Any

from tensorlet.functions.numpy.lowering import recording
from tensorlet.functions.tensor import Memory, Sharing, Tensor


def view(base: Any, contents: Tensor, key: Any = None) -> Tensor:
    """A new tensor, which shares memory with `base` if that is a tensor and not a scalar.

    With a `key`, it is `base[key]`.
    """
    result = contents.with_shape(contents.shape)
    if not isinstance(base, Tensor) or base.shape == ():
        return result
    if base.sharing is None:
        base.sharing = Sharing(Memory(), 0)
    memory = base.sharing.memory
    result.sharing = Sharing(memory, memory.writes, None if key is None else base, key)
    return result


def overwrite(target: Tensor, contents: Tensor) -> None:
    """Gives a tensor new contents of its dtype and shape."""
    if target.graph is not recording():
        raise ValueError(
            f"{target!r} cannot be changed in place by a branch, loop body or function that did "
            "not create it: return the new value instead"
        )
    sharing, value = target.sharing, recording().operand(contents).source
    if sharing is not None:
        if sharing.base is not None:
            sharing.base[sharing.key] = contents
        else:
            sharing.memory.writes += 1
        sharing.writes_seen = sharing.memory.writes
    target.value = value
