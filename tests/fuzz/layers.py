"""Valid calls of the float32 vector kernels, in more sizes than the recorded calls have."""

import math

import numpy as np

CHANNELS = [1, 2, 3, 5, 8, 15, 16, 17, 31, 32, 48, 49, 63, 64, 65, 100, 129, 200]
EQUATIONS = ["abc,cde->abde", "aecd,abcd->acbe", "acbe,aecd->abcd", "abcd,cde->abe", "ab,cb->ca"]


def draw(rng):
    """An op, its inputs and its attributes."""
    kinds = [_matrices, _einsum, _convolution, _convolution, _gradient, _by_channel]
    op, shapes, attrs = rng.choice(kinds)(rng)
    period = rng.choice([1, 1, 5])  # products skip zeros if there are many
    inputs = [_spikes(each, period) if type(each) is list else each for each in shapes]
    return op, inputs, attrs


def _spikes(shape, period):
    return np.resize(np.float32([1] + [0] * (period - 1)), shape)


def _matrices(rng):
    rows, depth, columns = (rng.choice([1, rng.choice([*CHANNELS, 700])]) for _ in range(3))
    flips = [rng.random() < 0.3 for _ in range(2)]
    left, right = [rows, depth][:: 1 - 2 * flips[0]], [depth, columns][:: 1 - 2 * flips[1]]
    if rng.random() < 0.5:
        return "MatMul", [left, right], {"transpose_a": flips[0], "transpose_b": flips[1]}
    batches = rng.choices([[], [1], [3], [2, 1], [2, 3]], k=2)
    attrs = {"adj_x": flips[0], "adj_y": flips[1]}
    return "BatchMatMulV2", [batches[0] + left, batches[1] + right], attrs


def _einsum(rng):
    equation = rng.choice(EQUATIONS)
    sizes = {label: rng.choice([1, 2, 3, 5, 17, 33]) for label in "abcde"}
    terms = equation.partition("-")[0].split(",")
    shapes = [[sizes[label] for label in term] for term in terms]
    return "Einsum", shapes, {"equation": equation, "N": 2}


def _convolution(rng):
    op = rng.choice(["Conv2D"] * 3 + ["DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3D"])
    rank = 3 if op == "Conv3D" else 2
    sizes = [rng.randint(1, 5 if op == "Conv3D" else 14) for _ in range(rank)]
    taps, strides, dilations = (
        rng.choices(each, k=rank) for each in ([1, 2, 3, 5], [1, 2], [1, 2])
    )
    if rng.random() < 0.5:
        taps, dilations = [rng.choice([1, 3, 3])] * rank, [1] * rank
        strides = [rng.choice([1, 1, 2])] * rank
    batch, depth, columns = rng.randint(1, 2), *rng.choices(CHANNELS, k=2)
    attrs = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "padding": "SAME"}
    if op == "Conv2DBackpropInput":
        steps = [math.ceil(size / stride) for size, stride in zip(sizes, strides, strict=True)]
        images = np.int32([batch, *sizes, depth])
        return op, [images, [*taps, depth, columns], [batch, *steps, columns]], attrs
    margins = (0, 0, *rng.choices(range(4), k=4), 0, 0)
    explicit = {"padding": "EXPLICIT", "explicit_paddings": margins}
    attrs |= rng.choice([{}, {}, {"padding": "VALID"}, explicit if rank == 2 else {}])
    groups = rng.choice([1, 1, 1, 2, 3])
    if op == "DepthwiseConv2dNative":
        return op, [[batch, *sizes, depth], [*taps, depth, groups]], attrs
    return op, [[batch, *sizes, depth * groups], [*taps, depth, columns * groups]], attrs


def _gradient(rng):
    (height, width), (depth, columns) = rng.choices(range(1, 15), k=2), rng.choices(CHANNELS, k=2)
    stride, taps = rng.choice([1, 2, 3]), rng.choices([1, 2, 3, 5], k=2)
    images = [rng.randint(1, 3), height, width, depth]
    results = [images[0], math.ceil(height / stride), math.ceil(width / stride)]
    attrs = {"strides": (1, stride, stride, 1), "padding": "SAME"}
    sizes, depthwise = np.int32([*taps, depth, columns]), [*taps, depth, 1]
    op, *shapes = rng.choice(
        [
            ("Conv2DBackpropFilter", images, sizes, [*results, columns]),
            ("DepthwiseConv2dNativeBackpropFilter", images, np.int32(depthwise), [*results, depth]),
            ("DepthwiseConv2dNativeBackpropInput", np.int32(images), depthwise, [*results, depth]),
        ]
    )
    return op, shapes, attrs


def _by_channel(rng):
    x = [rng.randint(1, 3), rng.choice([1, 7, 50]), rng.choice([1, 3]), rng.choice(CHANNELS)]
    vector, axes = x[-1:], np.int32(rng.sample(range(4), rng.randint(1, 3)))
    return rng.choice(
        [
            ("FusedBatchNormV3", [x, *[vector] * 4], {"is_training": rng.random() < 0.7}),
            ("FusedBatchNormGrad", [x, x, *[vector] * 3], {}),
            ("BiasAddGrad", [x], {}),
            (rng.choice(["Mean", "Max"]), [x, axes], {}),
            ("RFFT", [x, np.int32([2 * rng.choice(CHANNELS)])], {}),
        ]
    )
