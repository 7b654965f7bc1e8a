"""Native scatters, slice updates and optimizer steps, against their NumPy kernels."""

import contextlib

import numpy as np
import pytest
from oracle import random_array
from twin_checks import assert_alike

import tensorlet as tl
from tensorlet._ext.cell import Cell
from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import convert_operand, execute
from tensorlet.ops import registry
from tensorlet.ops.arguments import bind
from tensorlet.ops.registry import Op

SHAPES = [(5,), (4, 3), (40, 3, 200)]
HOMES = ("arrays.scattering", "state.variable_indexing", "training.optimizers")
NAMES = [
    *(name for name, home in registry.families().items() if home in HOMES and "Stitch" not in name),
    "TensorStridedSliceUpdate", "StridedSliceGrad", "AssignAdd", "AssignSubVariableOp",
]  # fmt: skip


def arguments_of(op, rng, shape, dtype):
    def positive(shape):
        return (abs(random_array(rng, shape, dtype)) + 1).astype(dtype)[...]

    rows = rng.integers(shape[0], size=2 * shape[0], dtype=np.int32)  # so some repeat
    by_row = positive((len(rows), *shape[1:]))
    part = np.zeros(shape)[3:0:-2, None]
    given = {
        "indices": rows[:, None] if "Nd" in op.name or "TensorScatter" in op.name else rows,
        "i": rows, "updates": by_row, "shape": np.int32(shape), "dy": positive(part.shape),
        "begin": np.int32([3, 0]), "end": np.int32([0, 0]), "strides": np.int32([-2, 1]),
        "value": positive(part.shape[2:] if "Slice" in op.name else shape),
        "grad": by_row if "Sparse" in op.name else positive(shape),
        "lr_power": np.array(-0.5).astype(dtype),
    }  # fmt: skip
    if "Inplace" in op.name:
        given["v"] = by_row
    arguments = {"new_axis_mask": 2} if "Slice" in op.name else {}
    for each in op.signature.inputs:
        if each.is_reference or each.dtype is dtypes.RESOURCE:
            arguments[each.name] = Cell(np.dtype(dtype))
            arguments[each.name].store(np.array(positive(shape) * (40 if each.name == "ms" else 1)))
        elif each.name in ("tensor", "input", "x", "delta"):
            arguments[each.name] = positive(shape)
        else:
            arguments[each.name] = given.get(each.name, np.array(0.25).astype(dtype))
    return arguments | ({"dtype": dtype} if "Gather" in op.name else {})


def outcome(op, inputs, attrs):
    """The results and the variables' values, on copies of those."""
    inputs = list(inputs)
    for position, value in enumerate(inputs):
        if isinstance(value, Cell):
            inputs[position] = Cell(value.dtype)
            inputs[position].store(value.read())  # still shared, so it must not be written
    results = []
    with contextlib.suppress(errors.InvalidArgumentError):
        results = [np.array(True), *execute(op, inputs, attrs)]
    return [x.read() if isinstance(x, Cell) else x for x in [*results, *inputs]]


def damaged(rng, value):
    if isinstance(value, Cell) or rng.random() < 0.7:
        return value
    if value.dtype == np.int32 and rng.random() < 0.7:
        return np.where(rng.random(value.shape) < 0.3, rng.integers(-2, 7), value).astype(np.int32)
    return np.resize(value, rng.integers(0, 4, rng.integers(0, 3)))


@pytest.mark.parametrize("name", NAMES)
def test_native_updates_agree_with_numpy(name):
    rng, op = np.random.default_rng(0), registry.get(name)
    twin = Op(op.declaration, op.kernel, effect=op.effect, widen=op.widen)
    alone = Op(op.declaration, native=op.native, effect=op.effect, widen=op.widen)
    types = ["float32", "float64", "float16"] + ["int64"] * (
        "Apply" not in name and "Div" not in name
    )
    for dtype in types:
        for shape in SHAPES:
            inputs, attrs = bind(op, arguments_of(op, rng, shape, dtype), convert_operand)
            trials = [(alone, inputs)]
            if shape == (4, 3) and dtype == "float32":
                trials += [(op, [damaged(rng, x) for x in inputs]) for _ in range(25)]
            for native, given in trials:
                before = [x.read().copy() if isinstance(x, Cell) else x.copy() for x in given]
                got, want = outcome(native, given, attrs), outcome(twin, given, attrs)
                for ours, theirs in zip(got, want, strict=True):
                    assert_alike(ours, theirs, f"{name} {dtype} {shape}")
                for old, x in zip(before, given, strict=True):
                    assert old.tobytes() == (x.read() if isinstance(x, Cell) else x).tobytes()


def test_an_update_overwrites_only_what_nothing_else_reads():
    @tl.function
    def update_twice(x, row):
        first = tl.raw_ops.TensorScatterUpdate(tensor=x + 1, indices=[[0]], updates=row)
        second = tl.raw_ops.TensorScatterAdd(tensor=first, indices=[[1]], updates=row)
        return first, second

    first, second = update_twice(np.zeros((2, 2), np.float32), np.float32([[5, 6]]))
    assert (first.tolist(), second.tolist()) == ([[5, 6], [1, 1]], [[5, 6], [6, 7]])


def test_updates_of_a_large_tensor_need_no_second_one(tmp_path):
    size = 1 << 22
    spec = tl.TensorSpec((), np.int32)

    @tl.function(input_signature=[spec, spec])
    def last(length, at):
        cache = tl.raw_ops.Fill(dims=np.stack([length]), value=np.float32(0))
        cache = tl.raw_ops.TensorScatterAdd(tensor=cache, indices=at[None, None], updates=[2.0])
        bounds = {"begin": at[None], "end": at[None] + 2, "strides": [1]}
        return tl.raw_ops.TensorStridedSliceUpdate(input=cache, **bounds, value=3.0).sum()

    module = tl.Module()
    module.last = last
    tl.save(module, tmp_path)
    assert tl.Runtime(memory_limit=6 * size).load(tmp_path).last(np.int32(size), np.int32(7)) == 6
