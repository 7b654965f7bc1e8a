"""Every op's rule, against finite differences and as TensorFlow runs it."""

import numpy as np
import pytest
import tensorflow as tf
from differences import as_loss, check_gradients, is_inexact
from oracle import assert_same

import tensorlet as tl
from tensorlet.core import nest
from tensorlet.functions.binding import apply
from tensorlet.ops import calculus, registry

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape)


def single(*shape):
    return normal(*shape).astype(np.float32)


def spaced(*shape):
    """No two are so close that a step of a finite difference changes their order."""
    return (rng.permutation(np.prod(shape)).reshape(shape) / 10).astype(np.float32)


def unit(*shape):
    return rng.uniform(0.2, 0.8, shape)


def wave(*shape):
    return normal(*shape) + 1j * normal(*shape)


def ints(*values):
    return np.array(values, np.int32)


def longs(*values):
    return np.array(values, np.int64)


class Fixed:
    """A float input that is not differentiated by."""

    def __init__(self, value):
        self.value = value


CASES = []


def case(names, *inputs, order=2, then=lambda y: y, **attrs):
    for name in names.split():
        CASES.append(pytest.param(name, inputs, attrs, order, then, id=name))


def moduli(outputs):
    """Vectors are unique only up to their phases."""
    return [np.real(y * np.conj(y)) for y in outputs]


case(
    "Identity Snapshot DeepCopy GuaranteeConst ZerosLike OnesLike Floor Ceil Rint Round", normal(3)
)
case("Abs Sign Erf Erfc Relu Relu6 Elu Selu LeakyRelu Softplus Softsign L2Loss", 4 * normal(9))
for x in unit(2, 3), wave(3) / 2:
    case("Neg Square Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan", x)
    case("Sinh Cosh Tanh Asinh Atanh Sigmoid", x)
    case("Acosh", x + 1)
    case("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad", x, x * x)
case("Sign Conj", wave(3))
case("Real Imag Angle ComplexAbs", wave(3), Tout=np.float64)
case("Complex", normal(3), normal(3), Tout=np.complex128)
case("Cast", normal(3), DstT=np.complex128)
case("CheckNumerics CheckNumericsV2", normal(3), message="")
case("BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 Dawsn", normal(4))
case("BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Erfinv Ndtri Spence", unit(4))
case("Lgamma Digamma", unit(4))
case("Polygamma", Fixed(np.array([2.0, 3.0])), unit(3, 1))
case("Zeta", 1 + 3 * unit(2), unit(3, 1))
case("Igamma Igammac", 9 * unit(3), 9 * unit(2, 1), order=1)
case("Betainc", 3 * unit(3), 3 * unit(3), unit(3))
for x, y in (unit(2, 1, 3), unit(4, 1)), (wave(3), wave(2, 1)):
    case("Add AddV2 Sub Mul RealDiv Div DivNoNan MulNoNan Pow SquaredDifference", x, y)
    case("Xdivy Xlogy Xlog1py", x, y)
case(
    "Maximum Minimum Atan2 FloorMod Mod TruncateMod FloorDiv NextAfter", 3 * normal(4), normal(2, 1)
)
case("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", *normal(2, 9))
case("AddN", [normal(2), normal(2)])
case("ClipByValue", normal(9), np.array(-0.5), np.array(0.5))
case("SelectV2", normal(3) > 0, normal(2, 1), normal())
case("Select", np.array([True, False]), normal(2, 3), normal(2, 3))

for axes in ints(0, 2), ints(-1, 0), np.int32(-2), ints():
    case("Sum Mean Max Min Prod EuclideanNorm", normal(2, 3, 2), axes)
case("Sum Mean Prod EuclideanNorm", wave(2, 3), ints(1), keep_dims=True)
case("Prod", np.array([[0.0, 2, 3], [0, 0, 3], [1, 2, 3]]), ints(1))
case("Cumprod", np.array([[2, 0.0, 3, 4], [0, 2, 0, 3]]), 1, order=1)
for options in {}, {"reverse": True}, {"exclusive": True}:
    case("Cumsum Cumprod", normal(2, 4), -1, **options)
case("CumulativeLogsumexp", normal(2, 4), 1, reverse=True, order=1)
case("TopKV2 NthElement", normal(2, 3, 5), 2)
case("TopK", normal(5), k=2)
for a, b in (False, False), (False, True), (True, False), (True, True):
    case("MatMul", wave(3, 3), wave(3, 3), transpose_a=a, transpose_b=b)
    case("BatchMatMulV2", wave(2, 1, 3, 3), wave(2, 3, 3), adj_x=a, adj_y=b)
    case("MatrixTriangularSolve", wave(2, 3, 3), wave(3, 2), lower=a, adjoint=b)
    case("SparseTensorDenseMatMul", longs([0, 1], [2, 0]), wave(2), longs(3, 3), wave(3, 3),
         adjoint_a=a, adjoint_b=b)  # fmt: skip
for equation, *shapes in [
    ("ij,jk->ki", (2, 3), (3, 4)),
    ("...c,cd->...d", (2, 4, 3), (3, 2)),
    ("a...b,...b->a...", (2, 1, 3, 2), (4, 1, 2)),
    ("iij,k->j", (2, 2, 3), (4,)),
    ("i...i->...", (2, 3, 2)),
]:
    case("Einsum", [wave(*shape) for shape in shapes], equation=equation)

case("Fill", ints(2, 3), normal())
case("LinSpace", normal(), normal(), 4)
case("Range", np.array(0.3), np.array(2.0), np.array(0.5))
case("OneHot", ints(0, 2), 3, normal(), normal())
case("BroadcastTo", normal(3, 1), ints(2, 3, 2))
case("Tile", normal(2, 3), longs(3, 2))
case("Reshape", normal(2, 3), ints(-1))
case("ExpandDims", normal(2), 0)
case("Squeeze", normal(1, 2))
case("Transpose ConjugateTranspose", wave(2, 3, 4), ints(2, 0, 1))
case("ReverseV2", normal(2, 3), ints(1))
case("ReverseSequence", normal(2, 3), longs(2, 3), seq_dim=1)
case("Roll", normal(2, 3), ints(1), ints(1))
case("SpaceToDepth DepthToSpace", normal(1, 2, 2, 4), block_size=2)
case("SpaceToBatchND BatchToSpaceND", normal(2, 3, 1), ints(2), ints([1, 0]))
case("Pad", normal(2, 3), ints([1, 0], [1, 2]))
case("PadV2", normal(2, 3), ints([1, 0], [1, 2]), normal())
case("MirrorPad", normal(2, 3), ints([1, 0], [1, 2]), mode="REFLECT")
case("ConcatV2", [normal(2, 1), normal(2, 3)], -1)
case("Concat", 0, [normal(2), normal(3)])
case("Split", 1, normal(2, 6), num_split=3, then=lambda parts: parts[:2])
case("SplitV", normal(5), ints(2, -1), 0, num_split=2)
case("Pack", [normal(2), normal(2)], axis=-1)
case("Unpack", normal(2, 3), num=3, axis=1, then=lambda parts: parts[1])
case("Slice", normal(3, 4), ints(1, 1), ints(-1, 2))
case("StridedSlice", normal(3, 5), ints(1, 4), ints(2, 0), ints(1, -2), shrink_axis_mask=1)
case("TensorStridedSliceUpdate", normal(5, 2), ints(1), ints(5), ints(2), normal(2, 2))
case("Gather", normal(3, 2), ints([2, 0], [2, 2]))
case("GatherV2", normal(2, 3, 2), ints([2, 0], [2, 2]), -2)
case("GatherV2", normal(2, 2, 3, 2), ints([2, 0, 1], [2, 2, 1]), 2, batch_dims=1)
case("GatherV2", normal(2, 3), ints([2, 0], [2, 2]), 1, batch_dims=-1)
case("GatherNd", normal(3, 2), ints([2], [0], [2]))
case("ScatterNd", ints([2], [0], [2]), normal(3, 2), ints(4, 2))
case("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin",
     normal(3, 2), ints([2], [0], [2]), normal(3, 2))  # fmt: skip
case("DynamicPartition", normal(3, 2), ints(1, 0, 1), num_partitions=3)
case("DynamicStitch", [ints(0, 1), ints(1, 2)], [normal(2, 2), normal(2, 2)])
case("StatelessShuffle", normal(5), np.uint64([1]), np.uint64([2, 3]), 1)

case("Softmax LogSoftmax", normal(2, 4))
case("BiasAdd BiasAddV1", normal(2, 3), normal(3))
case("BiasAdd", normal(2, 3, 2, 2), normal(3), data_format="NCHW")
case("SoftmaxCrossEntropyWithLogits", normal(2, 3), unit(2, 3))
case("SparseSoftmaxCrossEntropyWithLogits", normal(2, 3), ints(2, 0))
PLANE = {"strides": [1, 2, 2, 1], "padding": "SAME"}
VOLUME = {"strides": [1, 1, 2, 1, 1], "padding": "VALID"}
case("Conv2D DepthwiseConv2dNative", normal(2, 5, 4, 2), normal(3, 2, 2, 3), **PLANE)
case("Conv3D", normal(1, 3, 4, 2, 2), normal(2, 2, 1, 2, 3), **VOLUME)
case("Dilation2D", normal(1, 5, 4, 2), normal(2, 2, 2), rates=[1, 2, 1, 1], order=1, **PLANE)
case("MaxPool AvgPool MaxPoolWithArgmax", normal(2, 5, 4, 2), ksize=[1, 3, 2, 1], **PLANE)
case("MaxPoolV2", normal(1, 4, 4, 2), ints(1, 2, 2, 1), ints(1, 1, 2, 1), padding="VALID")
case("MaxPool3D AvgPool3D", spaced(1, 3, 4, 2, 2), ksize=[1, 2, 2, 1, 1], **VOLUME)
case("ExtractImagePatches", normal(1, 4, 4, 2), ksizes=[1, 3, 2, 1], rates=[1] * 4, **PLANE)
case("ExtractVolumePatches", normal(1, 3, 4, 2, 1), ksizes=[1, 2, 2, 1, 1], **VOLUME)
case("LRN", single(1, 2, 2, 5), depth_radius=1, alpha=0.5, beta=0.75)
for options in {}, {"is_training": False}, {"data_format": "NCHW", "exponential_avg_factor": 0.5}:
    statistics = list(unit(4, 2).astype(np.float32))
    case("FusedBatchNorm", single(3, 2, 2, 2), *statistics, then=lambda ys: ys[:3], **options)
    case("FusedBatchNormV3", single(3, 2, 2, 2), *statistics[:2], *map(Fixed, statistics[2:]),
         then=lambda ys: ys[0], **options)  # fmt: skip

case("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin", normal(4, 2), ints(0, 0, 2, 2))
case("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
     normal(2, 2, 3), ints([1, -1], [0, 1]), 2)  # fmt: skip
for kind in "Sum", "Mean", "SqrtN":
    case(f"SparseSegment{kind}", normal(4, 2), ints(3, 0, 3), ints(0, 0, 2))
    case(f"SparseSegment{kind}WithNumSegments", normal(4, 2), ints(3, 0, 3), ints(0, 0, 2), 4)
    case(f"SparseSegment{kind}Grad", normal(3, 2), ints(3, 0, 3), ints(0, 0, 2), 4)
case("DenseBincount", ints([0, 2, 2], [5, 1, 0]), 3, normal(2, 3))
SPARSE = longs([0, 0], [0, 2], [2, 1]), normal(3), longs(3, 3)
case("SparseToDense", SPARSE[0], SPARSE[2], SPARSE[1], normal())
case("SparseReorder", SPARSE[0][::-1], *SPARSE[1:])
case("SparseSoftmax", *SPARSE)
case("SparseFillEmptyRows", *SPARSE, normal())
case("SparseSlice", *SPARSE, longs(0, 1), longs(3, 2))
case("SparseReduceSum", *SPARSE, ints(-1))
case("SparseConcat", *([part, part] for part in SPARSE), concat_dim=1)
case("SparseSplit", np.int64(1), *SPARSE, num_split=2)
case(
    "SparseAdd", *SPARSE, longs([0, 2], [1, 1]), normal(2), SPARSE[2], Fixed(np.array(0.0)), order=1
)
case("SparseTensorDenseAdd", *SPARSE, normal(3, 3))
case("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", *SPARSE, unit(3))
case("RaggedTensorToTensor", longs(2, 2), normal(4), normal(), [longs(0, 3, 4)],
     row_partition_types=["ROW_SPLITS"])  # fmt: skip
case("RaggedTensorToSparse", [longs(0, 3, 4)], normal(4, 2))
case("RaggedGather", [longs(0, 3, 4)], normal(4), ints(1, 0, 1), OUTPUT_RAGGED_RANK=1)
case("RaggedFillEmptyRows", longs(0, 0, 2), normal(3), np.int64(4), normal())

IMAGES = single(2, 4, 5, 2)
case(
    "ResizeBilinear ResizeBicubic ResizeNearestNeighbor",
    IMAGES,
    ints(3, 7),
    half_pixel_centers=True,
)
case("ScaleAndTranslate", IMAGES, ints(3, 7), *map(Fixed, np.float32([[0.8, 1.4], [0.5, 0]])))
BOXES = np.float32([[0.1, 0.15, 0.8, 0.6], [-0.4, 0.9, 0.55, 0.3]])
case("CropAndResize", IMAGES, BOXES, ints(1, 0), ints(2, 2), order=1)
case("CropAndResize", IMAGES, Fixed(BOXES), ints(1, 0), ints(3, 1), method="nearest")
SKEW = Fixed(np.float32([[0.8, 0.5, -0.7, -0.4, 1.3, 0.6, 0.02, 0]]))
for interpolation, fill_mode in (
    ("BILINEAR", "CONSTANT"),
    ("BILINEAR", "WRAP"),
    ("NEAREST", "REFLECT"),
):
    case("ImageProjectiveTransformV3", IMAGES, SKEW, ints(5, 5), single(),
         interpolation=interpolation, fill_mode=fill_mode)  # fmt: skip
case("ImageProjectiveTransformV2", IMAGES[:1], np.float32([[1, 0, -1.4, 0, 1, 0.5, 0, 0]]),
     ints(3, 3), interpolation="BILINEAR", fill_mode="REFLECT", order=1)  # fmt: skip
case("RGBToHSV HSVToRGB", unit(9, 3))
case("AdjustContrastv2", IMAGES, single())
case(
    "AdjustHue AdjustSaturation",
    np.float32([[[0.2, 0.5, 0.9], [0.7, 0.3, 0.1]]]),
    np.array(0.4, "f4"),
    order=1,
)

case("Diag DiagPart MatrixDiag MatrixDiagPart", normal(3, 3))
case("MatrixSetDiag", normal(3, 4), normal(3))
case("MatrixDiagV3", normal(2, 3), ints(0, 1), 3, 4, normal())
case("MatrixDiagPartV3", normal(3, 3), ints(-1, 1), normal())
case("MatrixSetDiagV3", normal(3, 3), normal(2, 3), ints(-1, 0))
case("MatrixBandPart", normal(3, 4), 0, 1)
case("Cross", normal(2, 3), normal(2, 3))
for draw in normal, wave:
    case("MatrixDeterminant LogMatrixDeterminant MatrixInverse", draw(2, 3, 3))
    case("MatrixInverse", draw(3, 3), adjoint=True)
    case("MatrixSolve", draw(3, 3), draw(3, 2), adjoint=draw is wave)
    case("TridiagonalSolve", draw(2, 3, 4), draw(2, 4, 2))
    case("SelfAdjointEigV2", draw(2, 3, 3), then=moduli)
    for shape in (4, 3), (3, 4):
        case("MatrixSolveLs", draw(*shape), draw(shape[0], 2), unit(), fast=draw is normal, order=1)
        for full in False, True:
            case("Qr", draw(*shape), full_matrices=full, then=moduli)
            case("Svd", draw(*shape), full_matrices=full, then=moduli)
case("Svd", normal(2, 4, 2), compute_uv=False, then=lambda ys: ys[0])
case("Expint FresnelSin FresnelCos", unit(3))
case("Eig", normal(2, 3, 3), Tout=np.complex128, then=moduli, order=1)
case("MatrixSquareRoot", unit(3, 3) + 2 * np.eye(3))
case("TridiagonalMatMul", *wave(3, 2, 1, 4), wave(2, 4, 2))
for lower in False, True:
    case("BandedTriangularSolve", unit(2, 4) + 1, normal(2, 4, 2), lower=lower, adjoint=lower)
case("SparseMatMul", single(2, 3), single(2, 3), transpose_a=True)
case("ScatterNdNonAliasingAdd", normal(3, 2), ints([2], [2]), normal(2, 2))
case("IsotonicRegression", normal(2, 6), output_dtype=np.float64)
case("ApproxTopK", spaced(2, 4, 3), k=2, reduction_dimension=1)
case("FractionalAvgPool FractionalMaxPool", normal(1, 5, 5, 2), pooling_ratio=[1, 1.5, 1.5, 1],
     deterministic=True, seed=1, order=1)  # fmt: skip
for suffix, lengths in ("", ints(6)), ("2D", ints(2, 5)), ("3D", ints(2, 3, 4)):
    case(f"FFT{suffix} IFFT{suffix}", wave(2, 3, 2))
    case(f"RFFT{suffix}", normal(2, 3, 7), lengths, Tcomplex=np.complex128)
    case(f"IRFFT{suffix}", wave(2, 3, 4), lengths, Treal=np.float64)

CELL = [single(2, 2), single(2, 2), single(5, 8), *single(3, 2), single(8)]
case("LSTMBlockCell", single(2, 3), *CELL, use_peephole=True, cell_clip=-1)
case("BlockLSTM", np.int64(3), single(4, 2, 3), *CELL, use_peephole=True, cell_clip=0.7, order=1,
     then=lambda ys: (ys[1], ys[6]))  # fmt: skip
case("GRUBlockCell", single(2, 3), single(2, 2), single(5, 4), single(5, 2), single(4), single(2))
case("CTCLoss", single(4, 2, 3), longs([0, 0], [0, 1], [1, 0]), ints(0, 1, 1), ints(4, 3), order=1,
     then=lambda ys: ys[0])  # fmt: skip


def as_function(name, inputs, attrs, then):
    """The op as a function of its float inputs, and those."""
    leaves = nest.flatten(inputs)

    def function(*xs):
        given = iter(xs)
        flat = [next(given) if is_inexact(x) else getattr(x, "value", x) for x in leaves]
        return then(apply(name, *nest.pack_sequence_as(inputs, flat), **attrs))

    return function, [np.asarray(x) for x in leaves if is_inexact(x)]


@pytest.mark.parametrize(("name", "inputs", "attrs", "order", "then"), CASES)
def test_a_rule_agrees_with_finite_differences(name, inputs, attrs, order, then):
    function, arguments = as_function(name, inputs, attrs, then)
    options = {"step": 2e-3, "tolerance": 1e-2} if arguments[0].dtype == np.float32 else {}
    check_gradients(function, arguments, order, **options)


# It has retired the first two and keeps the third for XLA.
NOT_IN_TENSORFLOW = {"TopK", "BiasAddV1", "ApproxTopK"}


def test_tensorflow_runs_the_rules_as_we_do(tmp_path):
    module, calls = tl.Module(), {}
    for name, inputs, attrs, _, then in (each.values for each in CASES):
        if name not in calls and name not in NOT_IN_TENSORFLOW:
            function, arguments = as_function(name, inputs, attrs, then)
            gradient = tl.grad(as_loss(function, arguments), range(len(arguments)))
            calls[name] = arguments, gradient(*arguments)
            setattr(module, name, gradient)
    tl.save(module, tmp_path)
    loaded, failures = tf.saved_model.load(tmp_path), {}
    for name, (arguments, ours) in calls.items():
        try:
            theirs = getattr(loaded, name)(*map(tf.constant, arguments))
            assert_same(list(map(np.asarray, ours)), theirs, 1e-3)
        except (AssertionError, tf.errors.OpError) as error:
            failures[name] = str(error)[-300:]
    assert not failures


def test_what_tensorflow_can_differentiate_has_a_rule():
    from tensorflow.python.framework.ops import _gradient_registry

    theirs = {name for name in _gradient_registry.list() if _gradient_registry.lookup(name)}
    ops = map(registry.get, theirs & registry.families().keys())
    lacking = {op.name for op in ops if op.kernel and not calculus.rule_for(op.name)}
    # TensorFlow's rules for these give nothing, or raise an error.
    idle = {"ArgMax", "ArgMin", "SparseSparseMaximum", "SparseSparseMinimum"}
    assert lacking <= idle | {"CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"}  # those need a GPU there


def test_gamma_samples_move_as_in_tensorflow():
    alpha, arguments = np.array([0.1, 2, 40]), {"shape": [4, 3], "seed": [1, 2]}
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(alpha))
        samples = tf.raw_ops.StatelessRandomGammaV2(alpha=watched, **arguments)
    ours = tl.grad(lambda x: tl.raw_ops.StatelessRandomGammaV2(alpha=x, **arguments).sum())(alpha)
    assert_same(np.asarray(ours), tape.gradient(samples, watched), 1e-6)
