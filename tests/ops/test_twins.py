"""Native kernels agree with their NumPy twins, on valid and on damaged input."""

import numpy as np
import pytest
from oracle import assert_same
from programs import normal

from tensorlet.core import errors
from tensorlet.engine.eager import convert_operand, execute
from tensorlet.ops import registry
from tensorlet.ops.arguments import bind

INDICES, SHAPE = np.array([[0, 1], [0, 2], [2, 0]]), np.array([4, 3])
ROWS, SPLITS = np.array([0, 0, 2]), np.array([0, 2, 2, 3])
VALUES, ZERO = np.array([1, 2, 3], np.float32), np.array(0, np.float32)
MATRIX, COUNT = np.arange(6, dtype=np.float32).reshape(3, 2), np.array(4)
IMAGES, CHANNELS = normal(2, 3, 3, 2), np.float32([1, 2])
SIZES, WINDOW = np.int32(IMAGES.shape), {"strides": [1, 1, 1, 1], "padding": "SAME"}
BOXES = np.float32([[0.1, 0.2, 0.7, 1.3], [0.9, 0.4, 0.3, 0.6]])
WARP = {"interpolation": "BILINEAR", "fill_mode": "REFLECT"}
LSTM = [MATRIX, -MATRIX, normal(4, 8), CHANNELS, CHANNELS, CHANNELS, normal(8)]

CALLS = [
    ("SparseToDense", [INDICES, SHAPE, VALUES, ZERO], {}),
    ("SparseToDense", [INDICES, SHAPE, VALUES, ZERO], {"validate_indices": False}),
    ("SparseReshape", [INDICES, SHAPE, np.array([2, -1, 2])], {}),
    ("SparseFillEmptyRows", [INDICES, VALUES, SHAPE, ZERO], {}),
    ("SparseTensorDenseMatMul", [INDICES, VALUES, SHAPE, MATRIX], {}),
    ("SegmentMax", [MATRIX, ROWS], {}),
    ("UnsortedSegmentMin", [MATRIX, ROWS, COUNT], {}),
    ("SparseSegmentMean", [MATRIX, ROWS, ROWS], {}),
    ("SparseSegmentSqrtNWithNumSegments", [MATRIX, ROWS, ROWS, COUNT], {}),
    ("RaggedBincount", [SPLITS, ROWS, COUNT, VALUES], {}),
    (
        "RaggedTensorToTensor",
        [SHAPE, VALUES, ZERO, [SPLITS]],
        {"row_partition_types": ["ROW_SPLITS"]},
    ),
    (
        "RaggedTensorToTensor",
        [np.array(-1), MATRIX, ZERO, [COUNT, ROWS]],
        {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]},
    ),
    (
        "RaggedTensorToTensor",
        [np.array([2, -1, 1]), VALUES, ZERO, [SPLITS, SPLITS]],
        {"row_partition_types": ["ROW_SPLITS"] * 2},
    ),
    (
        "RaggedTensorToTensor",
        [np.array(-1), MATRIX, ZERO, [COUNT, ROWS, ROWS]],
        {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"]},
    ),
    ("SparseReorder", [INDICES, VALUES, SHAPE], {}),
    ("SparseAdd", [INDICES, VALUES, SHAPE, INDICES[1:], -VALUES[:2], SHAPE, np.float32(1)], {}),
    ("SparseAdd", [INDICES[:1], VALUES[:1], SHAPE, INDICES, -VALUES, SHAPE, np.float32(1)], {}),
    ("SparseSparseMaximum", [INDICES, VALUES, SHAPE, INDICES[1:], -VALUES[:2], SHAPE], {}),
    ("SparseSparseMinimum", [INDICES[:2], SHAPE, SHAPE, INDICES, ROWS, SHAPE], {}),
    ("SegmentMean", [np.int8(MATRIX * 25 - 10), np.array([0, 2, 2])], {}),
    ("SegmentMean", [np.uint8(MATRIX * 50), np.array([1, 1, 1])], {}),
    ("InTopKV2", [MATRIX, ROWS, np.array(1)], {}),
    ("InvertPermutation", [np.int32([2, 0, 3, 1])], {}),
    ("FakeQuantWithMinMaxArgsGradient", [MATRIX, MATRIX], {"min": -1.0, "max": 3.0}),
    ("DepthwiseConv2dNative", [np.float64(IMAGES), np.float64(normal(2, 3, 2, 1))], WINDOW),
    (
        "DepthwiseConv2dNativeBackpropInput",
        [SIZES, np.float64(normal(2, 3, 2, 1)), np.float64(IMAGES)],
        WINDOW,
    ),
    ("DenseBincount", [INDICES, COUNT, MATRIX], {}),
    ("DenseBincount", [ROWS, COUNT, ROWS[:0]], {"binary_output": True}),
    ("Bincount", [np.int32(ROWS), np.array(2, np.int32), np.int32(ROWS)], {}),
    ("DynamicPartition", [MATRIX, np.int32(ROWS)], {"num_partitions": 3}),
    ("DynamicStitch", [[np.int32(ROWS), np.int32([4, 1, 2])], [MATRIX, -MATRIX]], {}),
    ("MatrixBandPart", [IMAGES, np.array(1), np.array(0)], {}),
    ("Conv2DBackpropFilter", [IMAGES, np.int32([2, 3, 2, 2]), IMAGES], WINDOW),
    ("DepthwiseConv2dNativeBackpropFilter", [IMAGES, np.int32([2, 3, 2, 1]), IMAGES], WINDOW),
    ("DepthwiseConv2dNativeBackpropInput", [SIZES, normal(2, 3, 2, 1), IMAGES], WINDOW),
    ("Dilation2D", [IMAGES, normal(2, 2, 2)], WINDOW | {"rates": [1, 2, 1, 1]}),
    ("Dilation2DBackpropInput", [IMAGES, normal(2, 2, 2), -IMAGES], WINDOW | {"rates": [1] * 4}),
    ("Dilation2DBackpropFilter", [IMAGES, normal(2, 2, 2), -IMAGES], WINDOW | {"rates": [1] * 4}),
    ("MaxPoolGrad", [np.float64(IMAGES)] * 3, WINDOW | {"ksize": [1, 2, 3, 1]}),
    ("AvgPoolGrad", [SIZES, np.float64(IMAGES)], WINDOW | {"ksize": [1, 2, 3, 1]}),
    ("MaxPoolGradGrad", [IMAGES, IMAGES, -IMAGES], WINDOW | {"ksize": [1, 2, 3, 1]}),
    (
        "DepthwiseConv2dNativeBackpropFilter",
        [np.float64(IMAGES), np.int32([2, 3, 2, 1]), np.float64(IMAGES)],
        WINDOW,
    ),
    ("MaxPoolV2", [IMAGES, np.int32([1, 2, 3, 1]), np.int32([1] * 4)], {"padding": "SAME"}),
    ("CropAndResizeGradImage", [IMAGES, BOXES, np.int32([1, 1]), SIZES], {"T": "float32"}),
    ("CropAndResizeGradBoxes", [IMAGES, -IMAGES, BOXES, np.int32([1, 0])], {}),
    ("ImageProjectiveTransformV3", [IMAGES, BOXES.reshape(1, 8), SIZES[:2], ZERO], WARP),
    ("RFFT2D", [IMAGES, np.int32([3, 2])], {}),
    ("FusedBatchNormV3", [IMAGES, *[CHANNELS] * 4], {"exponential_avg_factor": 0.5}),
    ("FusedBatchNormGradV3", [IMAGES, -IMAGES, *[CHANNELS] * 4], {"is_training": False}),
    ("ResizeNearestNeighborGrad", [IMAGES, np.int32([2, 5])], {}),
    ("BiasAddGrad", [IMAGES], {}),
    ("RFFT", [IMAGES, np.int32([2])], {}),
    ("LSTMBlockCell", [MATRIX, *LSTM], {}),
    ("BlockLSTM", [np.array(1), normal(2, 3, 2), *LSTM], {}),
]


def damaged(rng, array):
    if rng.random() < 0.3 or not array.size:
        return np.resize(array, rng.integers(0, 4, rng.integers(0, 3)))
    array, lowest = array.copy(), -(2 ** (8 * array.itemsize - 2))
    values = [-2, -1, 0, 1, 2, 3, 5] + [lowest] * (array.dtype.kind == "i")
    array.flat[rng.integers(array.size)] = rng.choice(values)
    return array


@pytest.mark.parametrize(("name", "inputs", "attrs"), CALLS, ids=[call[0] for call in CALLS])
def test_twins_agree(name, inputs, attrs):
    rng = np.random.default_rng(0)
    op = registry.get(name)
    twin = registry.Op(op.declaration, op.kernel)
    names = [argument.name for argument in op.signature.inputs]
    valid, attrs = bind(op, dict(zip(names, inputs, strict=True)) | attrs, convert_operand)
    assert_same(execute(op, valid, attrs), execute(twin, valid, attrs))
    for _ in range(300):
        operands = [damaged(rng, array) if rng.random() < 0.3 else array for array in valid]
        try:
            want = execute(twin, operands, attrs)
        except errors.InvalidArgumentError:
            with pytest.raises(errors.InvalidArgumentError):
                execute(op, operands, attrs)
        else:
            assert_same(execute(op, operands, attrs), want)
