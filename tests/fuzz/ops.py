"""Calls one op with hostile shapes, values, dtypes and attributes, starting from a recorded call.

If the op accepts them, elementwise ops follow it in a second run, which makes fused kernels.
"""

import math
import pickle
import random
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuzz import handles, hostile, layers, sampled
from tensorlet._ext.executor import Limits
from tensorlet.compiler import compile_plan
from tensorlet.compiler.canonical.contractions import PRODUCTS
from tensorlet.compiler.layers import CONVOLUTIONS
from tensorlet.core import dtypes
from tensorlet.engine.confinement import FileAccess
from tensorlet.engine.scope import ModelScope, Settings
from tensorlet.graph.form import Graph, Origin, argument, make_node
from tensorlet.graph.function import Function
from tensorlet.ops import registry

_FUSED = {*PRODUCTS, *CONVOLUTIONS}
MOST_ELEMENTS = 1 << 16
SIZES = [
    0,
    0,
    1,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    48,
    63,
    64,
    65,
    97,
    129,
    513,
    4099,
]
DTYPES = [
    *map(dtypes.from_name, sorted(dtypes.NUMBERS | {"bool", "string", "float8_e5m2", "int4"}))
]
HANDLES = (dtypes.RESOURCE, dtypes.VARIANT)
WORDS = ["SAME", "VALID", "EXPLICIT", "NHWC", "NCHW", "NDHWC", "NCDHW", "REFLECT", "SYMMETRIC"]
FOLLOWERS = [
    *["AddV2", "Mul", "BiasAdd", "Sub", "Relu", "Relu6", "Maximum", "ClipByValue"] * 2,
    *["Minimum", "RealDiv", "Tanh", "Sigmoid", "Square", "Neg", "Pow", "FloorMod", "Softmax"],
]


@dataclass
class Call:
    op: str
    inputs: list
    attrs: dict

    def arrays(self):
        """The positions of the inputs that are neither resources nor variants."""
        types = [_dtype_of(value) for value in self.inputs]
        return [i for i, each in enumerate(types) if each not in HANDLES]


def prepare(folder):
    recorded = pickle.loads((folder / "calls.pickle").read_bytes())
    names = sorted(recorded)
    weights = [8 if name in _FUSED else 6 if registry.get(name).native else 1 for name in names]

    def make_trial(rng):
        if rng.random() < 0.3:
            return drawn_trial(
                rng, *rng.choice([layers, layers, sampled, sampled, handles]).draw(rng)
            )
        (name,) = rng.choices(names, weights)
        return mutated_trial(rng, Call(name, *pickle.loads(rng.choice(recorded[name]))))

    return make_trial


def drawn_trial(rng, name, inputs, attrs):
    attrs = registry.get(name).signature.complete(attrs, list(map(_dtype_of, inputs)))
    call = Call(name, inputs, attrs)
    return mutated_trial(rng, call) if rng.random() < 0.5 else partial(run, call, rng.random())


def mutated_trial(rng, call):
    with np.errstate(all="ignore"):
        for mutate in rng.choices(MUTATIONS, k=rng.choice([1, 1, 2, 2, 3, 5])):
            mutate(rng, call)
    return partial(run, call, rng.getrandbits(32))


def run(call, seed):
    rng = random.Random(seed)
    results = _Program(rng, call).run()
    if results and _dtype_of(results[0]).kind in "fi" and results[0].size <= MOST_ELEMENTS:
        program = _Program(rng, call)
        for name in rng.choices(FOLLOWERS, k=rng.randint(1, 5)):
            program.follow_with(name, results[0])
        program.run()


class _Program:
    """A graph in which each operand is, by chance, an argument or a constant."""

    def __init__(self, rng, call):
        self.rng = rng
        self.origin = Origin("fuzzed", ModelScope(FileAccess(), Settings()))
        self.graph = Graph()
        self.arguments = []
        self.graph.results = self._add(call.op, list(map(self._operand, call.inputs)), call.attrs)

    def follow_with(self, name, like):
        shapes = [*[(), like.shape[-1:]] * 2, like.shape, _reshaped(self.rng, like.shape)]
        shapes.append(tuple(self.rng.choice([1, size]) for size in like.shape))
        terms = [
            self._operand(_resized(np.ones(1, like.dtype), self.rng.choice(shapes)))
            for _ in registry.get(name).signature.inputs[1:]
        ]
        self.graph.results = self._add(name, [self.graph.results[0], *terms], {})

    def run(self):
        threads = self.rng.choice([1, 1, 1, 3])
        limits = Limits(threads, hostile.MEMORY_LIMIT, int(hostile.TIME_LIMIT * 1e9))
        arrays = [value for value in self.arguments if isinstance(value, np.ndarray)]
        before = [array.tobytes() for array in arrays]
        plan = compile_plan(Function.from_graph("fuzzed", self.graph), (), limits)
        results = plan(*self.arguments)
        assert [array.tobytes() for array in arrays] == before, "an argument was overwritten"
        return results

    def _operand(self, value):
        dtype = _dtype_of(value)
        if dtype not in HANDLES and self.rng.random() < 0.4:
            return self._add("Const", [], {"value": value, "dtype": dtype})[0]
        self.arguments.append(value)
        self.graph.arguments.append(argument("operand", dtype, self.origin))
        return self.graph.arguments[-1]

    def _add(self, name, inputs, attrs):
        self.graph.nodes.append(make_node(registry.get(name), inputs, attrs, name, self.origin))
        return self.graph.nodes[-1].outputs


def _dtype_of(value):
    if not isinstance(value, np.ndarray):
        return dtypes.RESOURCE
    is_variant = value.dtype == object and value.size and not isinstance(value.flat[0], bytes)
    return dtypes.VARIANT if is_variant else value.dtype


def _resized(array, shape):
    """The array itself if the shape is too large. An empty one may have huge dimensions."""
    numpy_refuses = len(shape) > 64 or math.prod(filter(None, shape)) >= 2**59
    if numpy_refuses or math.prod(shape) > MOST_ELEMENTS:
        return array
    if not array.size:
        array = np.full(1, b"" if array.dtype == object else 0, array.dtype)
    return np.resize(array, shape).copy()


def _reshaped(rng, shape):
    sizes = list(shape)
    axis = rng.randint(0, len(sizes))
    huge = max(hostile.integer(rng), 0)
    sizes[axis : axis + rng.randint(0, 1)] = rng.choice(
        [[], [1], [1] * 5, [rng.choice(SIZES)], [rng.choice(SIZES)], [0, huge], [huge, 0]]
    )
    return tuple(sizes)


def _change_shape(rng, call):
    for index in rng.sample(call.arrays(), bool(call.arrays())):
        array = call.inputs[index]
        call.inputs[index] = _resized(array, _reshaped(rng, array.shape))


def _change_size_everywhere(rng, call):
    """Keeps most calls valid, since the dimensions that were equal stay so."""
    sizes = sorted({size for index in call.arrays() for size in call.inputs[index].shape})
    old, other = rng.choice(sizes or [0]), rng.choice(sizes or [0])
    changes = {old: rng.choice(SIZES)}
    if rng.random() < 0.2:
        changes = {old: max(hostile.integer(rng), 0), other: 0}
    in_values_too = rng.random() < 0.5
    for index in call.arrays():
        array = call.inputs[index]
        if in_values_too and array.dtype.kind == "i" and array.ndim <= 1:
            call.inputs[index] = np.where(array == old, np.int64(changes[old]), array).astype(
                array.dtype
            )
        else:
            call.inputs[index] = _resized(array, [changes.get(size, size) for size in array.shape])


def _change_values(rng, call):
    filled = [index for index in call.arrays() if call.inputs[index].size]
    if not filled:
        return
    (index,) = rng.choices(filled, [1 if call.inputs[i].dtype.kind == "f" else 4 for i in filled])
    call.inputs[index] = array = call.inputs[index].copy()
    position = rng.choice([0, array.size - 1, rng.randrange(array.size)])
    if array.dtype == object:
        value = hostile.text(rng, array.flat[position])
    elif array.dtype.kind in "iu":
        value = hostile.integer(rng, int(array.flat[position]))
        value = rng.choice([value] * 4 + [np.iinfo(array.dtype).min, np.iinfo(array.dtype).max])
    else:
        value = hostile.real(rng)
    converted = value if array.dtype == object else np.array(value).astype(array.dtype)
    array.flat[position : rng.choice([position + 1, position + 1, None])] = converted


def _change_dtype(rng, call):
    types = [value for value in call.attrs.values() if isinstance(value, np.dtype)]
    if not types:
        return
    old = rng.choice(types)
    usual = dtypes.INT64 if old.kind in "iu" else dtypes.FLOAT32
    new = rng.choice([usual, rng.choice(DTYPES), rng.choice(HANDLES)])
    for name, value in call.attrs.items():
        if isinstance(value, np.dtype) and value == old:
            call.attrs[name] = new
    for index in call.arrays():
        array = call.inputs[index]
        if array.dtype != old:
            continue
        if new in HANDLES:
            call.inputs[index] = handles.value(rng, new)
        elif old.kind in "biuf" and new.kind in "biufc":
            call.inputs[index] = array.astype(new)
        else:
            call.inputs[index] = _resized(np.empty(0, new), array.shape)


def _change_attribute(rng, call):
    declared = registry.get(call.op).signature.attrs
    names = [name for name, attr in declared.items() if attr.kind not in ("type", "tensor")]
    for name in rng.sample(names, bool(names)):
        call.attrs[name] = _attribute(rng, declared[name].kind, call.attrs[name])


def _attribute(rng, kind, value):
    match kind:
        case "int":
            return hostile.integer(rng, value or 0)
        case "float":
            return float(np.float32(hostile.real(rng)))
        case "bool":
            return not value
        case "type":
            return rng.choice([*DTYPES, *HANDLES])
        case "bytes":
            return hostile.text(rng, value or b"")
        case "string":
            damaged = hostile.text(rng, (value or "").encode(errors="surrogateescape"))
            return rng.choice([damaged.decode(errors="surrogateescape"), rng.choice(WORDS)])
        case "shape":
            sizes = _attribute(rng, "list(int)", value or ())
            return rng.choice([None, *[tuple(None if (n or 0) < 0 else n for n in sizes)] * 5])
    items = list(value)
    if items and rng.random() < 0.2:
        hostile.reorder(rng, items)
    else:
        index = rng.randrange(len(items) or 1)
        items[index : index + 1] = [_attribute(rng, kind[5:-1], items[index] if items else None)]
    return tuple(items)


MUTATIONS = [
    *[_change_size_everywhere, _change_values, _change_attribute] * 3,
    *[_change_shape, _change_dtype] * 2,
]
