"""Makes up arguments that a function will accept."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, Shape
from tensorlet.engine.eager import call_op
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.functions.polymorphic import PolymorphicFunction
from tensorlet.graph.form import Node, Value
from tensorlet.testing.messages import make_example, make_sequence_example
from tensorlet.testing.usage import Feature, Usage

_WORDS = [b"the", b"quick", b"brown", b"fox", b"jumps", b"over", b"lazy", b"dog"]
_NUMERALS = [b"0", b"1"]
_IMAGE_ENCODERS = {"DecodeJpeg": "EncodeJpeg", "DecodePng": "EncodePng", "DecodeImage": "EncodePng"}
_SAMPLE_RATE = 16000


def make_inputs(
    function: ConcreteFunction | PolymorphicFunction,
    batch_size: int = 2,
    length: int = 32,
    seed: int = 0,
) -> dict[str, Array]:
    """Random arguments, by keyword, for a signature or a function with an input signature.

    The function's graph shows what is valid: ids lie within their embedding, words come from the
    vocabulary, and a string that is parsed or decoded is an Example, an image, a sound or a number.
    Other floats lie in [0, 1), uint8 takes any value, and other integers are 0 or 1.

    Args:
        function: It is not called.
        batch_size: For a first dimension that is unknown. An unknown rank becomes a vector.
        length: For the other unknown dimensions.
        seed: Equal seeds give equal arguments.
    """
    if isinstance(function, PolymorphicFunction):
        function = function.get_concrete_function()
    maker = _Maker(Usage(function), length, np.random.default_rng(seed))
    inputs = {}
    placeholders = function.function.graph().arguments
    described = zip(function.argument_keywords, function.input_specs, strict=True)
    for index, (name, spec) in enumerate(described):
        # A TF1 signature may leave out a shape that its placeholder has.
        shape = placeholders[index].node.attrs["shape"] if spec.shape is None else spec.shape
        inputs[name] = maker.array(maker.usage.arguments[index], _filled(shape, batch_size, length))
    return inputs | _sparse_layouts(inputs)


class _Maker:
    def __init__(self, usage: Usage, length: int, rng: np.random.Generator) -> None:
        self.usage = usage
        self.length = length
        self.rng = rng

    def array(self, value: Value, shape: tuple[int, ...]) -> Array:
        dtype = value.dtype
        if dtype in (dtypes.RESOURCE, dtypes.VARIANT):
            raise TypeError(f"cannot make up a {dtypes.name_of(dtype)} for {value.node.name!r}")
        if vocabulary := self.usage.vocabulary(value):
            return self._choice(vocabulary, shape).astype(dtype)
        if dtype == dtypes.STRING:
            return self._strings(value, shape)
        count = self.usage.id_count(value)
        if dtype.kind in "iu":
            count = min(count or (256 if dtype == np.uint8 else 2), np.iinfo(dtype).max + 1)
        elif dtype == dtypes.BOOL:
            count = 2
        numbers = self.rng.integers(count, size=shape) if count else self.rng.random(shape)
        return np.asarray(numbers, dtype)

    def _strings(self, value: Value, shape: tuple[int, ...]) -> Array:
        if (features := self.usage.features(value)) is not None:
            return _each(shape, lambda: self._record(features))
        for node in self.usage.users(value):
            if node.op.name in _IMAGE_ENCODERS:
                return _each(shape, self._image, node)
            if node.op.name == "DecodeWav":
                return _each(shape, self._sound)
            if node.op.name == "DecodeBase64":
                decoded = self._strings(Value(node), shape)
                return np.asarray(call_op("EncodeBase64", {"input": decoded}))
            if node.op.name == "StringToNumber":
                return self._choice(_NUMERALS, shape)
        return self._choice(_WORDS, shape)

    def _choice(self, items: Sequence[Any], shape: tuple[int, ...]) -> Array:
        return np.array(items, object)[self.rng.integers(len(items), size=shape), ...]

    def _record(self, features: Sequence[Feature]) -> bytes:
        context, lists = {}, {}
        for key, value, declared, is_sequence in features:
            shape = _filled(declared, 1, 1)
            if is_sequence:
                lists[key] = self.array(value, (1, *shape))
            else:
                context[key] = self.array(value, shape)
        return make_sequence_example(context, lists) if lists else make_example(context)

    def _image(self, decoder: Node) -> bytes:
        pixels = self.rng.integers(256, size=(self.length, self.length, 3), dtype=np.uint8)
        return bytes(call_op(_IMAGE_ENCODERS[decoder.op.name], {"image": pixels}).item())

    def _sound(self) -> bytes:
        audio = self.rng.uniform(-1, 1, (_SAMPLE_RATE, 1)).astype(np.float32)
        return bytes(call_op("EncodeWav", {"audio": audio, "sample_rate": _SAMPLE_RATE}).item())


def _each(shape: tuple[int, ...], make: Callable[..., bytes], *arguments: Any) -> Array:
    strings = np.empty(shape, object)
    for index in np.ndindex(shape):
        strings[index] = make(*arguments)
    return strings


def _filled(shape: Shape, first: int, others: int) -> tuple[int, ...]:
    if shape is None:
        return (first,)
    return tuple(
        (others if axis else first) if size is None else size for axis, size in enumerate(shape)
    )


def _sparse_layouts(inputs: dict[str, Array]) -> dict[str, Array]:
    """A signature takes a sparse tensor as three inputs. Each row gets one of the values."""
    layouts = {}
    for name, values in inputs.items():
        stem = name.removesuffix("_values")
        if stem != name and {f"{stem}_indices", f"{stem}_dense_shape"} <= inputs.keys():
            rows = np.arange(values.size)
            layouts[f"{stem}_indices"] = np.stack([rows, np.zeros_like(rows)], axis=1)
            layouts[f"{stem}_dense_shape"] = np.array([values.size, 1])
    return layouts
