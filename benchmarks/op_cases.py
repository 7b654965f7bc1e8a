"""Calls of single ops on large tensors, for ops.py.

A case is an op, a label, the dtypes to try, and the op's arguments. `X(*shape)` stands for random
values of the dtype being tried, and `V(*shape)` for a variable that holds such values.
"""

from typing import NamedTuple

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.ops import registry
from tensorlet.ops.registry import Trait

FLOATS = ("float32", "float64", "float16", "bfloat16")
REALS = (*FLOATS, "int32", "int64", "uint8", "int8", "int16")
NUMBERS = (*REALS, "complex64")
WIDTHS = ("float32", "int64", "float16", "uint8")  # all that an op which moves elements tells apart
SINGLE, WIDE, TEXT = FLOATS[:1], FLOATS[:2], ("string",)
ROWS, COLUMNS = 1024, 512
SIZE = ROWS * COLUMNS


class X(tuple):
    def __new__(cls, *shape):
        return super().__new__(cls, shape)


class V(X):
    pass


class Case(NamedTuple):
    op: str
    label: str
    dtype: str
    arguments: dict


rng = np.random.default_rng(0)
WORDS = np.array([b"Word%d of %d" % (n, n * n) for n in range(5000)], object)


def values(shape, dtype):
    """Inside the domain of nearly every op."""
    if dtype == "string":
        return rng.choice(WORDS, shape)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    numbers = rng.integers(1, 100, shape) if "int" in dtype else rng.uniform(0.1, 0.9, shape)
    return np.asarray(numbers).astype(dtypes.from_name(dtype))


def below(limit, *shape, dtype=np.int32):
    return rng.integers(limit, size=shape, dtype=dtype)


def _cases(names, types, label="", **arguments):
    return [Case(name, label, dtype, arguments) for name in names.split() for dtype in types]


def _elementwise():
    reals = (*REALS, "uint16", "uint32", "uint64")
    numbers = (*reals, "complex64", "complex128")
    partners = {"float32": "complex64", "float64": "complex128"}
    partners |= {whole: part for part, whole in partners.items()}
    for op in map(registry.get, registry.families()):
        if (
            Trait.ELEMENTWISE in op.traits
            and op.name not in ("Cast", "SelectV2")
            and "Xla" not in op.name
        ):
            names = [argument.name for argument in op.signature.inputs]
            types = [name for name in numbers if name in (op.types or ())] or ["bool"]
            arguments = dict.fromkeys(names, X(SIZE))
            if op.name in ("Polygamma", "Zeta"):  # their orders are whole, or above one
                arguments[names[0]] = 2.0
            for dtype in types:
                result = {"Tout": partners[dtype]} if "Tout" in op.signature.attrs else {}
                yield Case(op.name, "", dtype, arguments | result)
    for target in (*numbers, "bool"):
        sources = [source for source in (*numbers, "bool") if source != target]
        yield from _cases("Cast", sources, f"to {target}", x=X(SIZE), DstT=target)
    yield from _cases("SelectV2", WIDTHS, condition=values(SIZE, "bool"), t=X(SIZE), e=X(SIZE))
    yield from _cases("ClipByValue", reals, t=X(SIZE), clip_value_min=X(), clip_value_max=X())
    yield from _cases("AddN", numbers, inputs=[X(SIZE)] * 3)
    yield from _cases("BiasAdd", REALS, value=MATRIX, bias=X(COLUMNS))
    yield from _cases("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad", FLOATS, y=X(SIZE), dy=X(SIZE))
    activations = "ReluGrad Relu6Grad LeakyReluGrad SoftplusGrad SoftsignGrad"
    yield from _cases(activations, FLOATS, gradients=X(SIZE), features=X(SIZE))
    yield from _cases("EluGrad SeluGrad", FLOATS, gradients=X(SIZE), outputs=X(SIZE))
    yield from _cases("CheckNumerics", FLOATS, tensor=X(SIZE), message="")


MATRIX, IMAGES, PHOTOS = X(ROWS, COLUMNS), X(4, 64, 64, 32), X(4, 224, 224, 3)


def _along_axes():
    for label, x, axis in (("rows", MATRIX, 1), ("columns", MATRIX, 0), ("pixels", PHOTOS, [1, 2])):
        yield from _cases("Sum Mean Max Min Prod EuclideanNorm", REALS, label, input=x, axis=axis)
        yield from _cases("All Any", ["bool"], label, input=x, axis=axis)
    for label, axis in (("rows", 1), ("columns", 0)):
        yield from _cases("ArgMax ArgMin", REALS, label, input=MATRIX, dimension=axis)
        yield from _cases("Cumsum Cumprod CumulativeLogsumexp", REALS, label, x=MATRIX, axis=axis)
    for k in (1, 10, COLUMNS):
        yield from _cases("TopKV2", REALS, f"k={k}", input=MATRIX, k=k)
    yield from _cases("NthElement", REALS, input=MATRIX, n=100)
    yield from _cases("InTopKV2", SINGLE, predictions=MATRIX, targets=below(COLUMNS, ROWS), k=5)
    yield from _cases("Unique UniqueWithCounts", (*REALS, "string"), x=X(SIZE // 4))
    yield from _cases("ListDiff", ("int32", "string"), x=X(SIZE // 4), y=X(50))
    steps = np.sort(values((ROWS, 64), "float32"))
    yield from _cases("LowerBound UpperBound", SINGLE, sorted_inputs=steps, values=X(ROWS, 128))
    yield from _cases("Bucketize", REALS, input=MATRIX, boundaries=steps[0].tolist())
    yield from _cases("HistogramFixedWidth", SINGLE, values=MATRIX, value_range=[0.0, 1], nbins=50)
    yield from _cases("Bincount", WIDE, arr=below(999, SIZE), size=999, weights=X(SIZE))
    yield from _cases("Softmax LogSoftmax", FLOATS, logits=MATRIX)
    yield from _cases("L2Loss", FLOATS, t=MATRIX)
    yield from _cases("SoftmaxCrossEntropyWithLogits", FLOATS, features=MATRIX, labels=MATRIX)
    labels = below(COLUMNS, ROWS)
    yield from _cases("SparseSoftmaxCrossEntropyWithLogits", FLOATS, features=MATRIX, labels=labels)


def _moves():
    rows, places = below(ROWS, ROWS), below(COLUMNS, SIZE // 8, 2)
    margins, whole = [[3, 3], [5, 5]], [ROWS, COLUMNS]
    every_other = {"begin": [0, 1], "end": whole, "strides": [1, 2]}
    yield from _cases("Transpose", WIDTHS, x=MATRIX, perm=[1, 0])
    yield from _cases("Transpose", WIDTHS, "planes", x=PHOTOS, perm=[0, 3, 1, 2])
    yield from _cases("ConjugateTranspose", ["complex64"], x=MATRIX, perm=[1, 0])
    yield from _cases("ConcatV2", WIDTHS, values=[MATRIX] * 2, axis=1)
    yield from _cases("Pack", WIDTHS, values=[MATRIX] * 2, axis=2)
    yield from _cases("Unpack", WIDTHS, value=PHOTOS, num=3, axis=3)
    yield from _cases("Split", WIDTHS, axis=1, value=MATRIX, num_split=4)
    yield from _cases("StridedSlice", WIDTHS, input=MATRIX, **every_other)
    yield from _cases("StridedSliceGrad", WIDTHS, shape=whole, dy=X(ROWS, 256), **every_other)
    update = {"input": MATRIX, "value": X(ROWS, 256)}
    yield from _cases("TensorStridedSliceUpdate", WIDTHS, **update, **every_other)
    yield from _cases("Tile", WIDTHS, input=MATRIX, multiples=[2, 2])
    yield from _cases("Pad", WIDTHS, input=MATRIX, paddings=margins)
    mirror = {"input": MATRIX, "paddings": margins, "mode": "REFLECT"}
    yield from _cases("MirrorPad MirrorPadGrad", WIDTHS, **mirror)
    yield from _cases("ReverseV2", WIDTHS, tensor=PHOTOS, axis=[2])
    yield from _cases("Roll", WIDTHS, input=IMAGES, shift=[3, 3], axis=[1, 2])
    lengths = below(64, 256)
    yield from _cases(
        "ReverseSequence", WIDTHS, input=X(256, 64, 32), seq_lengths=lengths, seq_dim=1
    )
    yield from _cases("SpaceToDepth DepthToSpace", WIDTHS, input=IMAGES, block_size=2)
    yield from _cases("OneHot", WIDTHS, indices=rows, depth=ROWS, on_value=X(), off_value=X())
    yield from _cases("Where", ("bool", "float32"), condition=MATRIX)
    yield from _cases("MatrixBandPart", WIDTHS, input=X(8, 256, 256), num_lower=-1, num_upper=0)
    yield from _cases("MatrixDiag", WIDTHS, diagonal=X(128, 64))
    yield from _cases("MatrixSetDiag", WIDTHS, input=X(128, 64, 64), diagonal=X(128, 64))
    yield from _cases("GatherV2", WIDTHS, params=MATRIX, indices=rows, axis=0)
    yield from _cases("GatherV2", WIDTHS, "columns", params=MATRIX, indices=rows // 2, axis=1)
    yield from _cases("GatherNd", WIDTHS, params=MATRIX, indices=places)
    yield from _cases("ResourceGather", SINGLE, resource=V(*whole), indices=rows, dtype="float32")
    scatters = "TensorScatterUpdate TensorScatterAdd TensorScatterMax"
    for label, at, new in (("rows", rows[:, None], MATRIX), ("elements", places, X(len(places)))):
        yield from _cases("ScatterNd", REALS, label, indices=at, updates=new, shape=whole)
        yield from _cases(scatters, REALS, label, tensor=MATRIX, indices=at, updates=new)
        yield from _cases(
            "ResourceScatterNdAdd", WIDE, label, ref=V(*whole), indices=at, updates=new
        )
    scatters = "ResourceScatterUpdate ResourceScatterAdd ResourceScatterMul"
    yield from _cases(scatters, FLOATS, resource=V(*whole), indices=rows, updates=MATRIX)
    yield from _cases("AssignAddVariableOp", FLOATS, resource=V(*whole), value=MATRIX)
    yield from _cases(
        "DynamicPartition", WIDTHS, data=MATRIX, partitions=rows % 4, num_partitions=4
    )
    order = rng.permutation(ROWS).astype(np.int32)
    yield from _cases("DynamicStitch", WIDTHS, indices=[order], data=[MATRIX])
    yield from _cases("InvertPermutation", ["int64"], x=rng.permutation(SIZE))
    yield from _cases("UnravelIndex", ["int32"], indices=below(SIZE, SIZE // 4), dims=whole)
    yield from _cases("Slice", WIDTHS, input=PHOTOS, begin=[0, 9, 9, 0], size=[4, 200, 200, 2])
    yield from _cases("BroadcastTo", WIDTHS, input=X(ROWS, 1), shape=whole)
    yield from _cases("Select", WIDTHS, condition=values(ROWS, "bool"), x=MATRIX, y=MATRIX)
    blocks, none = {"input": IMAGES, "block_shape": [2, 2]}, [[0, 0]] * 2
    yield from _cases("SpaceToBatchND", WIDTHS, **blocks, paddings=none)
    yield from _cases("BatchToSpaceND", WIDTHS, **blocks, crops=none)
    yield from _cases("Diag", SINGLE, diagonal=X(ROWS))
    band = {"input": X(128, 64, 64), "k": [-8, 8], "padding_value": X()}
    yield from _cases("MatrixDiagPartV3", SINGLE, **band)
    band = {"diagonal": X(128, 17, 64), "k": [-8, 8]}
    yield from _cases("MatrixSetDiagV3", SINGLE, input=X(128, 64, 64), **band)
    yield from _cases("MatrixDiagV3", SINGLE, **band, num_rows=-1, num_cols=-1, padding_value=X())
    yield from _cases("Fill", WIDTHS, dims=np.int32(whole), value=X())
    yield from _cases("ZerosLike OnesLike", WIDTHS, x=MATRIX)
    yield from _cases("Range", ["int32"], start=np.array(0, np.int32), limit=SIZE, delta=1)
    yield from _cases("LinSpace", WIDE, start=X(), stop=X(), num=SIZE)
    yield from _cases("InplaceUpdate InplaceAdd", SINGLE, x=MATRIX, i=rows, v=MATRIX)
    yield from _cases("UniqueV2", ["int32"], x=X(SIZE // 16, 2), axis=[0])


def _segments():
    ids = np.sort(below(100, ROWS))
    yield from _cases("SegmentSum SegmentMean SegmentMax", REALS, data=MATRIX, segment_ids=ids)
    unsorted = {"data": MATRIX, "segment_ids": below(100, ROWS), "num_segments": 100}
    yield from _cases("UnsortedSegmentSum UnsortedSegmentMax", REALS, **unsorted)
    gathered = {"indices": below(ROWS, ROWS), "segment_ids": ids}
    yield from _cases("SparseSegmentSum SparseSegmentMean", FLOATS, data=MATRIX, **gathered)
    gradient = {"grad": X(100, COLUMNS), "output_dim0": ROWS}
    yield from _cases("SparseSegmentSumGrad SparseSegmentMeanGrad", WIDE, **gradient, **gathered)
    shape = np.array([ROWS, COLUMNS])
    at = np.argwhere(rng.random(shape) < 0.1).copy()  # in row-major order, as TensorFlow's is

    def sparse(prefix):
        return {f"{prefix}indices": at, f"{prefix}values": X(len(at)), f"{prefix}shape": shape}

    yield from _cases("SparseTensorDenseMatMul", WIDE, **sparse("a_"), b=X(COLUMNS, 64))
    yield from _cases("SparseTensorDenseAdd", SINGLE, **sparse("a_"), b=MATRIX)
    yield from _cases("SparseDenseCwiseMul", SINGLE, **sparse("sp_"), dense=MATRIX)
    yield from _cases("SparseSoftmax", SINGLE, **sparse("sp_"))
    yield from _cases("SparseReorder", SINGLE, **sparse("input_"))
    yield from _cases("SparseReduceSum", SINGLE, **sparse("input_"), reduction_axes=[1])
    yield from _cases("SparseSparseMaximum", SINGLE, **sparse("a_"), **sparse("b_"))
    yield from _cases("SparseSlice", SINGLE, **sparse(""), start=shape // 4, size=shape // 2)
    yield from _cases("SparseSplit", SINGLE, **sparse(""), split_dim=1, num_split=4)
    yield from _cases("SparseAdd", SINGLE, **sparse("a_"), **sparse("b_"), thresh=0.0)
    reductions = "SparseReduceMax SparseReduceSumSparse"
    yield from _cases(reductions, SINGLE, **sparse("input_"), reduction_axes=[0])
    entries = {"indices": at, "values": X(len(at)), "dense_shape": shape, "default_value": X()}
    yield from _cases("SparseFillEmptyRows", SINGLE, **entries)
    entries = {"sparse_indices": at, "sparse_values": X(len(at))}
    yield from _cases("SparseToDense", SINGLE, **entries, output_shape=shape, default_value=X())
    yield from _cases("SerializeManySparse", SINGLE, **entries, sparse_shape=shape)
    flat = {"input_indices": at, "input_shape": shape, "new_shape": shape[::-1].copy()}
    yield from _cases("SparseReshape", ["int64"], **flat)
    yield from _cases("EditDistance", ["int32"], **sparse("hypothesis_"), **sparse("truth_"))
    truth = sparse("truth_") | {"truth_values": below(100, len(at))}
    yield from _cases("EditDistance", ["int32"], "unequal", **sparse("hypothesis_"), **truth)
    yield from _cases("SetSize", ["int32"], **sparse("set_"))
    sets = {"set1": X(ROWS, 32), "set2": X(ROWS, 32), "set_operation": "intersection"}
    yield from _cases("DenseToDenseSetOperation", ("int64", "string"), **sets)
    counted = {"input": below(99, ROWS, COLUMNS), "size": 99, "weights": MATRIX}
    yield from _cases("DenseBincount", SINGLE, **counted)
    pair = {name: [value] * 2 for name, value in sparse("").items()}
    yield from _cases("SparseConcat", SINGLE, shapes=pair.pop("shape"), **pair, concat_dim=1)
    splits = [np.arange(0, SIZE // 4 + 1, 16)]
    ragged = {"rt_nested_splits": splits, "rt_dense_values": X(SIZE // 4)}
    yield from _cases("RaggedTensorToSparse", SINGLE, **ragged)
    ragged = {"params_nested_splits": splits, "params_dense_values": X(SIZE // 4)}
    yield from _cases(
        "RaggedGather", SINGLE, **ragged, indices=below(8192, 8192), OUTPUT_RAGGED_RANK=1
    )
    rows = {"row_partition_tensors": splits, "row_partition_types": ["ROW_SPLITS"]}
    padded = {"shape": [-1, 20], "values": X(SIZE // 4), "default_value": X()}
    yield from _cases("RaggedTensorToTensor", SINGLE, **padded, **rows)
    sets = {**sparse("set1_"), **sparse("set2_"), "set_operation": "union"}
    yield from _cases("SparseToSparseSetOperation", ["int32"], **sets)
    crossed = {"dense_inputs": [X(4096, 4)] * 2, "indices": [], "values": [], "shapes": []}
    yield from _cases("SparseCrossV2", TEXT, **crossed, sep="_X_")
    yield from _cases(
        "SparseFillEmptyRowsGrad", SINGLE, reverse_index_map=np.arange(SIZE), grad_values=X(SIZE)
    )
    both = {"a_indices": at, "b_indices": at[::2].copy(), "sum_indices": at}
    yield from _cases("SparseAddGrad", SINGLE, backprop_val_grad=X(len(at)), **both)
    counted = {"indices": at, "values": below(99, len(at)), "dense_shape": shape, "size": 99}
    yield from _cases("SparseBincount", SINGLE, **counted, weights=X(len(at)))
    yield from _cases("RaggedRange", ["int32"], starts=0, limits=X(4096), deltas=1)


def _layers():
    window = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    pooled, sizes, channels = X(4, 32, 32, 32), list(IMAGES), X(32)
    yield from _cases("MaxPool MaxPoolV2 MaxPoolWithArgmax", REALS, input=IMAGES, **window)
    yield from _cases("AvgPool", FLOATS, value=IMAGES, **window)
    yield from _cases("AvgPoolGrad", FLOATS, orig_input_shape=sizes, grad=pooled, **window)
    forward = {"orig_input": IMAGES, "orig_output": pooled}
    yield from _cases("MaxPoolGrad", FLOATS, **forward, grad=pooled, **window)
    volume = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "SAME"}
    yield from _cases("MaxPool3D AvgPool3D", FLOATS, input=X(1, 32, 32, 32, 16), **volume)
    solid, halved = X(1, 32, 32, 32, 16), X(1, 16, 16, 16, 16)
    yield from _cases("AvgPool3DGrad", SINGLE, orig_input_shape=list(solid), grad=halved, **volume)
    forward = {"orig_input": solid, "orig_output": halved}
    yield from _cases("MaxPool3DGrad", SINGLE, **forward, grad=halved, **volume)
    forward = {"orig_input": IMAGES, "orig_output": pooled}
    yield from _cases("MaxPoolGradGrad", SINGLE, **forward, grad=IMAGES, **window)
    places = {"input": IMAGES, "argmax": below(64 * 64 * 32, *pooled, dtype=np.int64)}
    yield from _cases("MaxPoolGradWithArgmax", SINGLE, **places, grad=pooled, **window)
    cubes = {"ksizes": volume["ksize"], "strides": volume["strides"], "padding": "SAME"}
    yield from _cases("ExtractVolumePatches", SINGLE, input=solid, **cubes)
    edges = dict.fromkeys(["row_pooling_sequence", "col_pooling_sequence"], np.arange(0, 65, 2))
    edges["out_backprop"] = pooled
    images = values(IMAGES, "float32")  # TensorFlow checks the maxima that it is given
    forward = {"orig_input": images, "orig_output": images.reshape(4, 32, 2, 32, 2, 32).max((2, 4))}
    yield from _cases("FractionalMaxPoolGrad", SINGLE, **forward, **edges)
    yield from _cases("FractionalAvgPoolGrad", SINGLE, orig_input_tensor_shape=sizes, **edges)
    ratio = {"value": IMAGES, "pooling_ratio": [1, 1.44, 1.44, 1]}
    yield from _cases("FractionalMaxPool FractionalAvgPool", WIDE, **ratio)
    steps = {"strides": [1] * 4, "padding": "SAME"}
    erosion = {"input": IMAGES, "filter": X(3, 3, 32), "out_backprop": IMAGES, "rates": [1] * 4}
    yield from _cases(
        "Dilation2DBackpropInput Dilation2DBackpropFilter", SINGLE, **erosion, **steps
    )
    yield from _cases("Dilation2D", REALS, input=IMAGES, filter=X(3, 3, 32), rates=[1] * 4, **steps)
    patches = {"ksizes": [1, 3, 3, 1], "rates": [1] * 4}
    yield from _cases("ExtractImagePatches", WIDTHS, images=IMAGES, **patches, **steps)
    yield from _cases("BiasAddGrad", FLOATS, out_backprop=IMAGES)
    yield from _cases("LRN", FLOATS, input=IMAGES)
    yield from _cases(
        "LRNGrad", SINGLE, input_grads=IMAGES, input_image=IMAGES, output_image=IMAGES
    )
    terms = dict.fromkeys(["scale", "offset", "mean", "variance"], values(channels, "float32"))
    yield from _cases("FusedBatchNormV3", FLOATS, "training", x=IMAGES, **terms)
    yield from _cases("FusedBatchNormV3", FLOATS, x=IMAGES, **terms, is_training=False)
    yield from _cases("FakeQuantWithMinMaxArgs", SINGLE, inputs=IMAGES)
    yield from _cases("FakeQuantWithMinMaxVars", SINGLE, inputs=IMAGES, min=0.0, max=1.0)
    yield from _cases("QuantizeAndDequantizeV2", WIDE, input=IMAGES, input_min=X(), input_max=X())
    yield from _cases("QuantizeAndDequantizeV4", WIDE, input=IMAGES, input_min=X(), input_max=X())
    yield from _cases("FakeQuantWithMinMaxArgsGradient", SINGLE, gradients=IMAGES, inputs=IMAGES)
    ends = {"min": 0.2, "max": 0.8}
    yield from _cases(
        "FakeQuantWithMinMaxVarsGradient", SINGLE, gradients=IMAGES, inputs=IMAGES, **ends
    )
    saved = dict.fromkeys(["scale", *(f"reserve_space_{n}" for n in "123")], terms["scale"])
    yield from _cases("FusedBatchNormGradV3", FLOATS, y_backprop=IMAGES, x=IMAGES, **saved)
    yield from _cases("QuantizeV2", SINGLE, input=IMAGES, min_range=0.0, max_range=1.0, T="quint8")


def _products():
    kinds = (*FLOATS, "int32", "int64", "complex64", "complex128")
    yield from _cases("MatMul", kinds, a=X(256, 256), b=X(256, 256))
    yield from _cases("BatchMatMulV2", kinds, x=X(256, 32, 32), y=X(256, 32, 32))
    steps, images = {"strides": [1] * 4, "padding": "SAME"}, X(2, 32, 32, 32)
    for forward, weights in ("Conv2D", X(3, 3, 32, 32)), ("DepthwiseConv2dNative", X(3, 3, 32, 1)):
        yield from _cases(forward, (*FLOATS, "int32"), input=images, filter=weights, **steps)
        back = {"out_backprop": images, **steps}
        to_input = {"input_sizes": list(images), "filter": weights}
        yield from _cases(f"{forward}BackpropInput", FLOATS, **to_input, **back)
        to_filter = {"input": images, "filter_sizes": list(weights)}
        yield from _cases(f"{forward}BackpropFilter", FLOATS, **to_filter, **back)
    volume = {"input": X(1, 16, 16, 16, 16), "filter": X(3, 3, 3, 16, 16), "strides": [1] * 5}
    yield from _cases("Conv3D", FLOATS, **volume, padding="SAME")
    solid, weights = volume.pop("input"), volume.pop("filter")
    back = {"out_backprop": solid, "padding": "SAME", **volume}
    yield from _cases(
        "Conv3DBackpropInputV2", WIDE, input_sizes=list(solid), filter=weights, **back
    )
    yield from _cases(
        "Conv3DBackpropFilterV2", WIDE, input=solid, filter_sizes=list(weights), **back
    )
    for equation in "bij,bjk->bik", "bij,bij->b", "bij,bkj->ik":
        yield from _cases(
            "Einsum", (*WIDE, "int32"), equation, inputs=[X(64, 64, 64)] * 2, equation=equation
        )


def _sequences():
    scores = {"inputs": X(100, 16, 64), "sequence_length": np.full(16, 100, np.int32)}
    yield from _cases("CTCGreedyDecoder", SINGLE, **scores)
    yield from _cases("CTCBeamSearchDecoder", SINGLE, **scores, beam_width=8, top_paths=1)
    labels = {"labels_indices": np.argwhere(np.ones((16, 20))), "labels_values": below(63, 320)}
    yield from _cases("CTCLoss", SINGLE, **scores, **labels)
    spectra = {"spectrogram": X(1, 1000, 257), "sample_rate": 16000}
    yield from _cases("Mfcc", SINGLE, **spectra)
    cell = {"x": X(64, 16, 128), "w": X(256, 512), "b": X(512), "seq_len_max": 64}
    cell |= dict.fromkeys(["cs_prev", "h_prev"], X(16, 128)) | dict.fromkeys(
        ["wci", "wcf", "wco"], X(128)
    )
    yield from _cases("BlockLSTM", SINGLE, **cell)
    yield from _cases("IsotonicRegression", SINGLE, input=X(256, 256))
    sound = tl.raw_ops.EncodeWav(audio=values((SIZE, 1), "float32"), sample_rate=16000)
    yield from _cases("DecodeWav", TEXT, contents=np.array(sound, object))
    yield from _cases("EncodeWav", SINGLE, audio=X(SIZE, 1), sample_rate=16000)


def _images():
    resizes = "ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea"
    yield from _cases(resizes, REALS, images=PHOTOS, size=[160, 300])
    yield from _cases("ResizeBilinearGrad", SINGLE, grads=IMAGES, original_image=X(4, 32, 32, 32))
    affine = {"size": [112, 112], "scale": [0.5, 0.5], "translation": [0.0, 0.0]}
    yield from _cases("ScaleAndTranslate", ("float32", "uint8"), images=PHOTOS, **affine)
    boxes = {"boxes": values((64, 4), "float32"), "box_ind": below(4, 64), "crop_size": [32, 32]}
    yield from _cases("CropAndResize", REALS, image=PHOTOS, **boxes)
    turn = {"transforms": [[0.9, 0.1, 3, -0.1, 0.9, 5, 0, 0]], "output_shape": [224, 224]}
    shrunk = {"grads": X(4, 112, 112, 3), "original_image": PHOTOS, **affine}
    del shrunk["size"]
    yield from _cases("ScaleAndTranslateGrad", SINGLE, **shrunk)
    for method in ("NEAREST", "BILINEAR"):
        warp = {"images": PHOTOS, "fill_value": 0.0, "interpolation": method, **turn}
        yield from _cases("ImageProjectiveTransformV3", ("float32", "uint8"), method, **warp)
    yield from _cases("RGBToHSV HSVToRGB", FLOATS, images=PHOTOS)
    yield from _cases("AdjustHue", SINGLE, images=PHOTOS, delta=0.1)
    yield from _cases("AdjustSaturation", SINGLE, images=PHOTOS, scale=1.1)
    yield from _cases("AdjustContrastv2", SINGLE, images=PHOTOS, contrast_factor=1.1)
    limits = {"max_output_size": 200, "iou_threshold": 0.5, "score_threshold": 0.0}
    yield from _cases("NonMaxSuppressionV3", SINGLE, boxes=X(9000, 4), scores=X(9000), **limits)
    soft = {"boxes": X(2000, 4), "scores": X(2000), "soft_nms_sigma": 0.5}
    yield from _cases("NonMaxSuppressionV5", SINGLE, **soft, **limits)
    limits["max_total_size"] = limits["max_output_size_per_class"] = limits.pop("max_output_size")
    classes = {"boxes": X(2, 1000, 1, 4), "scores": X(2, 1000, 20)}
    yield from _cases("CombinedNonMaxSuppression", SINGLE, **classes, **limits)
    yield from _cases("ResizeNearestNeighborGrad", SINGLE, grads=IMAGES, size=[32, 32])
    yield from _cases("ResizeBicubicGrad", SINGLE, grads=IMAGES, original_image=X(4, 32, 32, 32))
    crops = {"grads": X(64, 32, 32, 3), "boxes": boxes["boxes"], "box_ind": boxes["box_ind"]}
    yield from _cases(
        "CropAndResizeGradImage", SINGLE, **crops, image_size=list(PHOTOS), T="float32"
    )
    yield from _cases("CropAndResizeGradBoxes", SINGLE, **crops, image=PHOTOS)
    yield from _cases("ExtractGlimpseV2", SINGLE, input=PHOTOS, size=[64, 64], offsets=X(4, 2))
    photo = values((512, 512, 3), "uint8")
    for kind in "Jpeg", "Png":
        yield from _cases(f"Encode{kind}", ["uint8"], image=photo)
        encoded = np.array(getattr(tl.raw_ops, f"Encode{kind}")(image=photo), object)
        yield from _cases(f"Decode{kind}", TEXT, contents=encoded)


def _algebra():
    for label, batch, size in (("large", 1, 256), ("small", 1024, 8)):
        square = (values((batch, size, size), "float32") + size * np.eye(size)).astype(np.float32)
        square, rhs = square + square.mT, X(batch, size, size)
        factorings = "Cholesky Lu Qr Svd SelfAdjointEigV2 MatrixInverse MatrixDeterminant"
        yield from _cases(factorings, SINGLE, label, input=square)
        yield from _cases(
            "MatrixSolve MatrixTriangularSolve", SINGLE, label, matrix=square, rhs=rhs
        )
    yield from _cases("Eig", SINGLE, "large", input=X(128, 128), Tout="complex64")
    yield from _cases("Eig", SINGLE, "small", input=X(1024, 8, 8), Tout="complex64")
    yield from _cases("TridiagonalSolve", WIDE, diagonals=X(64, 3, 1024), rhs=X(64, 1024, 2))
    bands = dict.fromkeys(["superdiag", "maindiag", "subdiag"], X(64, 1, 1024))
    yield from _cases("TridiagonalMatMul", WIDE, **bands, rhs=X(64, 1024, 8))
    yield from _cases(
        "MatrixSolveLs", SINGLE, matrix=X(512, 128), rhs=X(512, 8), l2_regularizer=0.1
    )
    yield from _cases("Cross", WIDE, a=PHOTOS, b=PHOTOS)
    yield from _cases("FFT IFFT FFT2D", ("complex64", "complex128"), input=X(256, 512))
    yield from _cases("RFFT", SINGLE, input=MATRIX, fft_length=[COLUMNS])
    yield from _cases(
        "RFFT", ["float64"], input=MATRIX, fft_length=[COLUMNS], Tcomplex="complex128"
    )
    yield from _cases("IRFFT", ["complex64"], input=X(ROWS, 257), fft_length=[COLUMNS])
    yield from _cases("FFT3D", ["complex64"], input=X(32, 64, 64))
    yield from _cases("FFT", ["complex64"], "uneven", input=X(256, 600))
    yield from _cases("RFFT2D", SINGLE, input=X(8, 256, 256), fft_length=[256, 256])
    yield from _cases("IRFFT2D", ["complex64"], input=X(8, 256, 129), fft_length=[256, 256])
    yield from _cases("AudioSpectrogram", SINGLE, input=X(160_000, 1), window_size=400, stride=160)


def _chance():
    for dtype in FLOATS:
        draws = "RandomUniform RandomStandardNormal TruncatedNormal"
        yield from _cases(draws, [dtype], shape=[SIZE], dtype=dtype)
        draws = "StatelessRandomUniform StatelessRandomNormal"
        yield from _cases(
            draws, [dtype], shape=np.int32([SIZE]), seed=np.int32([1, 2]), dtype=dtype
        )
    yield from _cases("RandomUniformInt", ["int32"], shape=[SIZE], minval=0, maxval=99)
    bounds = {"seed": np.int32([1, 2]), "minval": X(), "maxval": 100}
    yield from _cases("StatelessRandomUniformInt", ["int32"], shape=[SIZE], **bounds)
    classes = {"true_classes": below(SIZE, 256, 1, dtype=np.int64), "range_max": SIZE}
    samplers = "UniformCandidateSampler LogUniformCandidateSampler"
    yield from _cases(samplers, ["int64"], **classes, num_true=1, num_sampled=8192, unique=True)
    yield from _cases("RandomShuffle", SINGLE, value=X(SIZE))
    yield from _cases("Multinomial", SINGLE, logits=X(16, 32768), num_samples=1)
    yield from _cases("RandomGamma", SINGLE, shape=[SIZE // 64], alpha=X(8))
    yield from _cases("RandomPoissonV2", SINGLE, shape=[SIZE // 64], rate=X(8))


def _optimizers():
    for op in map(registry.get, registry.families()):
        if op.name.startswith(("ResourceApply", "ResourceSparseApply")):
            large = {"grad": MATRIX, "delta": MATRIX, "indices": rng.permutation(ROWS)}
            large["lr_power"] = -0.5
            arguments = {
                each.name: V(*MATRIX)
                if each.dtype is dtypes.RESOURCE
                else large.get(each.name, X())
                for each in op.signature.inputs
            }
            yield from _cases(op.name, WIDE, **arguments)


def _text():
    words = X(50_000)
    yield from _cases("StringLower StringStrip StringLength EncodeBase64", TEXT, input=words)
    yield from _cases("StringToHashBucketFast", TEXT, input=words, num_buckets=1000)
    yield from _cases("StringSplitV2", TEXT, input=words, sep=" ")
    yield from _cases("StringJoin", TEXT, inputs=[words] * 2)
    yield from _cases("Add Equal", TEXT, x=words, y=words)
    yield from _cases("Substr", TEXT, input=words, pos=1, len=4)
    yield from _cases("UnicodeDecode", TEXT, input=words, input_encoding="UTF-8")
    yield from _cases("AsString", ("int64", "float32"), input=words)
    numerals = values(50_000, "float32").astype(bytes).astype(object)
    yield from _cases("StringToNumber", TEXT, string_tensor=numerals)
    yield from _cases("DecodeCSV", TEXT, records=numerals, record_defaults=[np.float32([0])])
    yield from _cases("DecodeBase64", TEXT, input=np.full(50_000, b"V29yZDEgb2YgMQ", object))
    padded = {"fixed_length": 24, "out_type": "uint8"}
    yield from _cases("DecodePaddedRaw", TEXT, input_bytes=words, **padded)
    yield from _cases("DecodeRaw", TEXT, bytes=np.full(50_000, bytes(16), object), out_type="int32")
    yield from _cases("ReduceJoin", TEXT, inputs=X(5000, 10), reduction_indices=1)
    yield from _cases("Fingerprint", TEXT, data=words, method="farmhash64")
    encodings = {"input_encoding": "UTF-8", "output_encoding": "UTF-16-BE"}
    yield from _cases("UnicodeTranscode", TEXT, input=words, **encodings)
    yield from _cases("StringToHashBucket", TEXT, string_tensor=words, num_buckets=1000)
    yield from _cases("StringToHashBucketStrong", TEXT, input=words, num_buckets=1000, key=[1, 2])
    yield from _cases("StringSplit", TEXT, input=words, delimiter=" ")
    grams = {"separator": " ", "ngram_widths": [2], "left_pad": "", "right_pad": "", "pad_width": 0}
    splits = np.arange(0, 50_001, 10)
    yield from _cases(
        "StringNGrams",
        TEXT,
        data=words,
        data_splits=splits,
        **grams,
        preserve_short_sequences=False,
    )
    ids = {"segment_ids": below(5000, 50_000), "num_segments": 5000}
    yield from _cases("UnsortedSegmentJoin", TEXT, inputs=words, **ids)
    yield from _cases(
        "UnicodeEncode", ["int32"], input_values=words, input_splits=splits, output_encoding="UTF-8"
    )
    yield from _cases("AsString", ["float64"], input=words)
    yield from _cases("UnicodeScript", ["int32"], input=X(SIZE))
    yield from _cases("RegexReplace", TEXT, input=words, pattern=r"(\w+) of", rewrite=r"<\1>")
    for label, pattern in (("class", r"\d+"), ("general", r"([a-z]+)\d+|of$")):
        yield from _cases("StaticRegexFullMatch", TEXT, label, input=words, pattern=pattern)
        yield from _cases(
            "StaticRegexReplace", TEXT, label, input=words, pattern=pattern, rewrite=""
        )


GROUPS = {
    "elementwise": _elementwise, "axes": _along_axes, "moves": _moves, "segments": _segments,
    "layers": _layers, "images": _images, "algebra": _algebra, "chance": _chance,
    "optimizers": _optimizers, "text": _text, "products": _products, "sequences": _sequences,
}  # fmt: skip
