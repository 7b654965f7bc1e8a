"""Pooling by a ratio that is not whole, in cells of random sizes (Graham, 2014)."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from tensorlet._ext.kernels.layers.cells import Task, pool_between
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops import operands, shapes
from tensorlet.ops.chance.draws import Draws
from tensorlet.ops.chance.streams import Stream
from tensorlet.ops.registry import Effect, NodeName, Scope, Static, op
from tensorlet.ops.symbols import Sizes

_EDGES = "row_pooling_sequence: int64, col_pooling_sequence: int64"
_pooling_op = partial(op, types=dtypes.FLOATS | {"int32", "int64"}, widen=True)


def _edges(size: int, count: int, is_regular: bool, stream: Stream) -> tuple[Array, Stream]:
    """Where the cells start and the last ends, and what is left of the stream."""
    least, larger = divmod(size, count)
    if not is_regular:
        lengths = least + (stream.permutation(count) < larger)
        return np.concatenate([[0], lengths.cumsum()]), stream.skip(-(-count // 4))
    ratio = size / count
    reach = min((least + 2) / ratio - 1, (size + 1 - least) / ratio - (count - 1))
    inner = np.ceil(ratio * (np.arange(1, count) + Draws(stream).fine_fraction() * reach))
    return np.concatenate([[0], inner.astype(np.int64) - 1, [size]]), stream.skip(1)


def _spans(edges: Array, size: int, overlapping: bool) -> Array:
    """The cells along an axis, as `pool_between` takes them."""
    require(edges.ndim == 1 and edges.size > 1, "a pooling sequence must be a vector of edges")
    starts, stops = edges[:-1], np.minimum(edges[1:] + overlapping, size)
    require(((starts >= 0) & (starts < stops)).all(), "a pooling sequence has an empty cell")
    spans = np.zeros((len(starts), 3), np.int64)
    spans[:, 0], spans[:, 1] = starts, stops - starts
    return spans


def _laid_out(array: Array) -> Array:
    return np.require(array, requirements=["C", "A"])


def _pooled_shapes(images: Static) -> Sequence[Sizes]:
    batch, *_, channels = images.shape or (None, None)
    return (batch, None, None, channels), (None,), (None,)


def _pool(
    task: Task,
    images: Array,
    *,
    pooling_ratio: Sequence[float],
    pseudo_random: bool,
    overlapping: bool,
    deterministic: bool,
    seed: int,
    seed2: int,
    scope: Scope,
    node: NodeName,
) -> tuple[Array, Array, Array]:
    require(images.ndim == len(pooling_ratio) == 4, "the input and the ratios must have 4 axes")
    require(all(map(lambda r, size: 1 <= r <= size, pooling_ratio, images.shape)), "bad ratios")
    if pooling_ratio[0] != 1 or pooling_ratio[3] != 1:
        raise UnimplementedError("pooling over the batch or the channels is not supported")
    require(deterministic or not (seed or seed2), "seeds need deterministic=True")
    if not (seed or seed2):
        entropy = os.urandom(16)
        entropy = scope.resource(("cells", node), lambda: entropy) if deterministic else entropy
        seed, seed2 = np.frombuffer(entropy, np.uint64).tolist()
    stream, edges = Stream(seed % 2**64, 0, seed2 % 2**64), []
    for size, ratio in zip(images.shape[1:3], pooling_ratio[1:3], strict=True):
        found, stream = _edges(
            size, int(np.float32(size) / np.float32(ratio)), pseudo_random, stream
        )
        edges.append(found)
    rows, columns = map(_spans, edges, images.shape[1:3], [overlapping] * 2)
    pooled = np.empty((len(images), len(rows), len(columns), images.shape[3]), images.dtype)
    pool_between(_laid_out(images), dtypes.number_of(images.dtype), rows, columns, pooled, task)
    return pooled, edges[0], edges[1]


for _kind, _task in ("Avg", Task.MEAN), ("Max", Task.MAXIMUM):
    _pooling_op(
        f"Fractional{_kind}Pool(value: T; pooling_ratio: list(float), pseudo_random: bool = False, "
        "overlapping: bool = False, deterministic: bool = False, seed: int = 0, seed2: int = 0)"
        f" -> output: T, {_EDGES}",
        shape=_pooled_shapes,
        effect=Effect.READS,
    )(partial(_pool, _task))


def _pass_back(
    task: Task, images: Array, gradient: Array, edges: Sequence[Array], overlapping: bool
) -> Array:
    shape, cells = images.shape, [each.size - 1 for each in edges]
    require(
        len(shape) == 4 and gradient.shape == (shape[0], *cells, shape[3]),
        f"out_backprop of shape {gradient.shape} does not suit the input and the cells",
    )
    rows, columns = map(_spans, edges, shape[1:3], [overlapping] * 2)
    result, number = np.zeros(shape, images.dtype), dtypes.number_of(images.dtype)
    if result.size:
        pool_between(_laid_out(images), number, rows, columns, result, task, _laid_out(gradient))
    return result


@_pooling_op(
    f"FractionalAvgPoolGrad(orig_input_tensor_shape: int64, out_backprop: T, {_EDGES}; "
    "overlapping: bool = False) -> output: T",
    shape=operands.described_shape,
)
def mean_gradient(
    sizes: Array, gradient: Array, rows: Array, columns: Array, *, overlapping: bool
) -> Array:
    gradient = gradient if gradient.dtype.kind == "f" else gradient.astype(np.float64)
    unread = np.empty(operands.sizes(sizes, "the input's shape"), gradient.dtype)
    return _pass_back(Task.MEAN_GRADIENT, unread, gradient, (rows, columns), overlapping)


@_pooling_op(
    f"FractionalMaxPoolGrad(orig_input: T, orig_output: T, out_backprop: T, {_EDGES}; "
    "overlapping: bool = False) -> output: T",
    shape=shapes.same,
)
def maximum_gradient(
    images: Array, _: Array, gradient: Array, rows: Array, columns: Array, *, overlapping: bool
) -> Array:
    """It goes to the first of a cell's greatest elements."""
    return _pass_back(Task.MAXIMUM_GRADIENT, images, gradient, (rows, columns), overlapping)
