"""Gradients of the recorded models, and the ops where it is TensorFlow's that is wrong."""

import os
import random
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from differences import inner, noise
from samples import CASES, needs_cases

import tensorlet as tl

rng = np.random.default_rng(0)
IMAGES = rng.random((1, 4, 4, 2), np.float32)
MATRIX, VECTOR = rng.random((3, 2), np.float32), np.float32([0.6, 1.3])
HALF, BAND = np.float32(0.5), np.int32([0, 1])


def normalized(ops, x, mean, is_training):
    ys = ops.FusedBatchNormV3(
        x=x, scale=VECTOR, offset=VECTOR, mean=mean, variance=VECTOR, is_training=is_training
    )
    return ys[1] if is_training else ys[0]


def warped(ops, images, transforms):
    return ops.ImageProjectiveTransformV3(
        images=images, transforms=transforms, output_shape=[3, 3], fill_value=0.0,
        interpolation="BILINEAR",
    )  # fmt: skip


def gathered_twice(ops, x):
    items = ops.TensorListFromTensor(tensor=x, element_shape=[2])
    return ops.TensorListGather(
        input_handle=items, indices=[1, 1], element_shape=[2], element_dtype=np.float32
    )


def scattered_past_the_end(ops, x):
    items = ops.TensorListFromTensor(tensor=x, element_shape=[2])
    items = ops.TensorListScatterIntoExistingList(
        input_handle=items, tensor=VECTOR[None], indices=[3]
    )
    return ops.TensorListStack(input_handle=items, element_shape=[2], element_dtype=np.float32)


SKEW = np.float32([[0.6, 0.1, 0.25, 0.1, 0.6, 0.35, 0, 0]])
WRONG_THERE = {
    "PadV2": (lambda ops, x: ops.PadV2(input=VECTOR, paddings=[[1, 1]], constant_values=x), HALF),
    "MatrixDiagV3": (
        lambda ops, x: ops.MatrixDiagV3(
            diagonal=VECTOR, k=0, num_rows=2, num_cols=2, padding_value=x
        ),
        HALF,
    ),
    "MatrixDiagPartV3": (
        lambda ops, x: ops.MatrixDiagPartV3(input=MATRIX, k=BAND, padding_value=x),
        HALF,
    ),
    "FusedBatchNorm": (lambda ops, x: normalized(ops, IMAGES, x, False), VECTOR),
    "FusedBatchNorm in training": (lambda ops, x: normalized(ops, x, VECTOR, True), IMAGES),
    "SoftmaxCrossEntropyWithLogits": (
        lambda ops, x: ops.SoftmaxCrossEntropyWithLogits(features=x, labels=MATRIX)[0],
        MATRIX,
    ),
    "MatrixSolveLs": (
        lambda ops, x: ops.MatrixSolveLs(matrix=MATRIX, rhs=MATRIX, l2_regularizer=x),
        np.float64(0.5),
    ),
    "Zeta": (lambda ops, x: ops.Zeta(x=x, q=VECTOR), VECTOR + 1),
    "Betainc": (lambda ops, x: ops.Betainc(a=x, b=VECTOR, x=VECTOR / 2), VECTOR),
    "CropAndResize": (
        lambda ops, x: ops.CropAndResize(
            image=IMAGES, boxes=x, box_ind=[0], crop_size=[2, 2], method="nearest"
        ),
        np.float32([[0.1, 0.1, 0.7, 0.9]]),
    ),
    "ImageProjectiveTransform": (lambda ops, x: warped(ops, x, SKEW), IMAGES),
    "ImageProjectiveTransform by its transforms": (lambda ops, x: warped(ops, IMAGES, x), SKEW),
    "TensorListGather": (gathered_twice, MATRIX),
    "TensorListScatterIntoExistingList": (scattered_past_the_end, MATRIX),
    "Cumprod": (lambda ops, x: ops.Cumprod(x=x, axis=0), np.float32([2, 0, 3])),
}


@pytest.mark.parametrize("name", WRONG_THERE)
def test_where_we_differ_tensorflows_own_results_side_with_us(name):
    function, x = WRONG_THERE[name]
    x, rng = np.asarray(x), np.random.default_rng(1)
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(x))
        y = function(tf.raw_ops, watched)
    weights, direction = noise(rng, y.numpy()), noise(rng, x)
    try:
        theirs = tape.gradient(y, watched, tf.constant(weights), "zero").numpy()
    except tf.errors.InvalidArgumentError:  # its gradient has the wrong length
        theirs = np.zeros_like(x)
    (ours,) = tl.function(lambda x: tl.gradients(function(tl.raw_ops, x), x, weights, "zero"))(x)
    up, down = (function(tf.raw_ops, tf.constant(x + h * direction)) for h in (1e-3, -1e-3))
    slope = pytest.approx(inner([(up - down).numpy()], [weights]) / 2e-3, 0.02, 2e-3)
    assert inner([ours], [direction]) == slope
    assert inner([theirs], [direction]) != slope


def chosen_cases():
    """A seeded sample of the smaller models, or with ALL_CASES set, all."""
    folders = sorted(path.parent for path in CASES.rglob("case.json"))
    if os.environ.get("ALL_CASES"):
        return folders
    sizes = {each: sum(path.stat().st_size for path in each.rglob("*.pb")) for each in folders}
    small = [each for each in folders if sizes[each] < 300_000 and not each.name.startswith("op_")]
    return random.Random(0).sample(small, min(len(small), 12))


# Rounding moves these by more than the tolerance, within TensorFlow too.
ILL_CONDITIONED = {"basic-pitch", "fink-t2"}
DISPUTED = {  # the number of functions in each case whose gradient is wrong in TensorFlow
    "op_activations": 1,
    "op_decompositions": 1,
    "op_image_resizing": 5,
    "op_joining_and_padding": 1,
    "op_pooling_and_normalisation": 6,
    "op_rearranging": 5,
    "op_special_functions": 4,
    "op_tensor_lists": 2,
}


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(CASES.parent / "tools")
    return SimpleNamespace(**runpy.run_path(str(CASES.parent / "tools/gradients.py")))


def is_disputed(folder, call):
    return folder.name in DISPUTED and call.target[-1].startswith(tuple(WRONG_THERE))


@needs_cases
@pytest.mark.parametrize("folder", chosen_cases(), ids=lambda folder: folder.name)
def test_a_recorded_model(folder, tool):
    root, tolerance = None, 5e-2 if folder.name in ILL_CONDITIONED else 2e-4
    for case, call, wanted in tool.differentiable(folder):
        if is_disputed(folder, call):
            continue
        root = root or tl.load(folder / "model", tags=case.tags)
        scale = max(np.abs(each).max(initial=0) for each in wanted)
        for ours, theirs in zip(tool.in_project(call.resolve(root), call), wanted, strict=True):
            np.testing.assert_allclose(
                ours, theirs, 2e-3, tolerance * scale, err_msg=str(call.target)
            )


def slope_of(function, arguments, position, direction, weights, step=5e-5):
    def results(distance):
        moved = list(arguments)
        start = np.nan_to_num(moved[position], posinf=1, neginf=-1)  # infinite padding cannot move
        moved[position] = (start + distance * direction).astype(direction.dtype)
        return [np.nan_to_num(y.numpy()) for y in tf.nest.flatten(function(*moved))]

    changes = [up - down for up, down in zip(results(step), results(-step), strict=True)]
    return inner(changes, weights) / (2 * step)


@needs_cases
@pytest.mark.parametrize("name", DISPUTED)
def test_a_recorded_call_where_we_differ(name, tool):
    """Along the difference between the two gradients, TensorFlow's results change as ours says."""
    folder, settled = CASES / "ops" / name, set()
    root, reference = tl.load(folder / "model"), tf.saved_model.load(folder / "model")
    for call in tool.cases.read(folder).calls:
        if call.raises or not is_disputed(folder, call) or call.target[-1] in settled:
            continue
        function = call.resolve(reference)
        try:
            wanted = tool.in_tensorflow(function, call)
        except (LookupError, ValueError):  # it has no gradient here
            continue
        positions = [index for index, x in enumerate(call.args) if tool.is_float(x)]
        found = tool.in_project(call.resolve(root), call)
        for position, ours, theirs in zip(positions, found, wanted, strict=True):
            difference = ours - (theirs if np.shape(theirs) == ours.shape else 0)
            if (size := np.abs(difference).max(initial=0)) <= 2e-4 * np.abs(ours).max(initial=1):
                continue
            direction = difference / size
            slope = slope_of(function, call.args, position, direction, tool.weights(call))
            gap = inner([difference], [direction])
            assert abs(inner([ours], [direction]) - slope) < 0.1 * gap, call.target
            settled.add(call.target[-1])
    assert len(settled) == DISPUTED[name]
