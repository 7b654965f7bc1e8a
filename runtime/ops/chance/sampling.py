"""Random ops, which give TensorFlow's samples bit for bit.

Each comes in up to three forms that differ only in where the stream starts: at a seed, at a key
and a counter (V2), or where the node's last call left off.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tensorlet._ext.kernels.chance import philox
from tensorlet._ext.kernels.chance.philox import Distribution
from tensorlet._ext.kernels.numeric.ranks import search_shares
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes
from tensorlet.ops.chance.streams import BLOCKS_PER_SAMPLE, PHILOX, Stream
from tensorlet.ops.registry import Effect, NodeName, Scope, Static, op
from tensorlet.ops.state.variables import editing
from tensorlet.ops.symbols import Sizes

_KEYED = "key: uint64, counter: uint64, alg: int32"
_SEEDS = "seed: int = 0, seed2: int = 0"
_FLOAT_OUTPUT = "; dtype: type = float32) -> output: dtype"


def _stateless(*source: Array) -> Stream:
    return Stream.from_seed(*source) if len(source) == 1 else Stream.from_key(*source)


def _stateless_reals(
    distribution: Distribution, shape: Array, *source: Array, dtype: DType
) -> Array:
    return _stateless(*source).reals(distribution, operands.sizes(shape, "shape"), dtype)


def _stateful_reals(
    distribution: Distribution,
    shape: Array,
    *,
    dtype: DType,
    seed: int,
    seed2: int,
    scope: Scope,
    node: NodeName,
) -> Array:
    sizes = operands.sizes(shape, "shape")
    stream = Stream.reserve(math.prod(sizes) * BLOCKS_PER_SAMPLE, seed, seed2, scope, node)
    return stream.reals(distribution, sizes, dtype)


def _native_reals(
    distribution: Distribution, is_keyed: bool, *, dtype: DType, seed: int = 0, seed2: int = 0
) -> philox.Sample | None:
    if seed or seed2 or dtype not in (dtypes.FLOAT32, dtypes.FLOAT64):
        return None
    return philox.Sample(distribution, dtype == dtypes.FLOAT64, is_keyed)


def _declare_reals(distribution: Distribution, seeded: str, keyed: str, stateful: str) -> None:
    declare = partial(op, shape=operands.described_shape)
    stateless_kernel = partial(_stateless_reals, distribution)
    declare(seeded)(stateless_kernel)
    declare(keyed, native=partial(_native_reals, distribution, True))(stateless_kernel)
    declare(stateful, native=partial(_native_reals, distribution, False), effect=Effect.READS)(
        partial(_stateful_reals, distribution)
    )


_declare_reals(
    Distribution.UNIFORM,
    f"StatelessRandomUniform(shape: T, seed: Tseed{_FLOAT_OUTPUT}",
    f"StatelessRandomUniformV2(shape: Tshape, {_KEYED}{_FLOAT_OUTPUT}",
    f"RandomUniform(shape: T; {_SEEDS}) -> output: dtype",
)
_declare_reals(
    Distribution.NORMAL,
    f"StatelessRandomNormal(shape: T, seed: Tseed{_FLOAT_OUTPUT}",
    f"StatelessRandomNormalV2(shape: Tshape, {_KEYED}{_FLOAT_OUTPUT}",
    f"RandomStandardNormal(shape: T; {_SEEDS}) -> output: dtype",
)
_declare_reals(
    Distribution.TRUNCATED_NORMAL,
    f"StatelessTruncatedNormal(shape: T, seed: Tseed{_FLOAT_OUTPUT}",
    f"StatelessTruncatedNormalV2(shape: Tshape, {_KEYED}{_FLOAT_OUTPUT}",
    f"TruncatedNormal(shape: T; {_SEEDS}) -> output: dtype",
)


@op(
    "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype) "
    "-> output: dtype",
    shape=operands.described_shape,
)
@op(
    f"StatelessRandomUniformIntV2(shape: Tshape, {_KEYED}, minval: dtype, maxval: dtype) "
    "-> output: dtype",
    shape=operands.described_shape,
)
def stateless_integers(shape: Array, *inputs: Array) -> Array:
    *source, low, high = inputs
    return _stateless(*source).integers(operands.sizes(shape, "shape"), low, high)


@op(
    f"RandomUniformInt(shape: T, minval: Tout, maxval: Tout; {_SEEDS}) -> output: Tout",
    shape=operands.described_shape,
    effect=Effect.READS,
)
def stateful_integers(
    shape: Array, low: Array, high: Array, *, seed: int, seed2: int, scope: Scope, node: NodeName
) -> Array:
    sizes = operands.sizes(shape, "shape")
    stream = Stream.reserve(math.prod(sizes) * BLOCKS_PER_SAMPLE, seed, seed2, scope, node)
    return stream.integers(sizes, low, high)


@op(
    "StatelessRandomUniformFullInt(shape: T, seed: Tseed; dtype: type = uint64) -> output: dtype",
    shape=operands.described_shape,
)
@op(
    f"StatelessRandomUniformFullIntV2(shape: Tshape, {_KEYED}; dtype: type = uint64) "
    "-> output: dtype",
    shape=operands.described_shape,
)
def stateless_bits(shape: Array, *source: Array, dtype: DType) -> Array:
    return _stateless(*source).bits(operands.sizes(shape, "shape"), dtype)


@op(f"StatelessShuffle(value: T, {_KEYED}) -> output: T", shape=shapes.same)
def stateless_shuffle(value: Array, key: Array, counter: Array, algorithm: Array) -> Array:
    stream = Stream.from_key(key, counter, algorithm)
    return value.take(stream.permutation(len(value)), axis=0) if value.size > 1 else value


@op(f"RandomShuffle(value: T; {_SEEDS}) -> output: T", shape=shapes.same, effect=Effect.READS)
def stateful_shuffle(value: Array, *, seed: int, seed2: int, scope: Scope, node: NodeName) -> Array:
    if value.size <= 1:
        return value
    swaps = len(value) - 1
    stream = Stream.reserve(math.ceil(swaps / 4), seed, seed2, scope, node)
    return value.take(stream.permutation(len(value)), axis=0)


def _multinomial_shape(logits: Static, count: Static, *_: Static) -> Sizes:
    return operands.known_length(logits), operands.known_size(count)


def _multinomial(logits: Array, count: Array, reserve: Callable[[int], Stream]) -> Array:
    """Matches TensorFlow on one thread; its samples from a large batch vary with its threads."""
    require(logits.ndim == 2 and logits.shape[1], f"logits of shape {logits.shape} have no classes")
    require(count.ndim == 0 and count >= 0, f"num_samples must be a count, not {count}")
    rows, columns = len(logits), int(count)
    stream = reserve(rows * (columns + -columns % 4) * 2 * BLOCKS_PER_SAMPLE)
    if not np.isfinite(logits).all():
        logits = np.where(np.isfinite(logits), logits, -np.inf)
    weights = logits.astype(np.float64, order="C")
    weights -= logits.max(axis=1, keepdims=True, initial=np.finfo(logits.dtype).min)
    fractions = stream.reals(Distribution.UNIFORM, (rows, columns), dtypes.FLOAT64)
    return search_shares(np.exp(weights, out=weights), fractions)


@op(
    "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed; output_dtype: type = int64) "
    "-> output: output_dtype",
    shape=_multinomial_shape,
    types=dtypes.FLOATS,
    widen=True,
)
def stateless_multinomial(logits: Array, count: Array, seed: Array) -> Array:
    return _multinomial(logits, count, lambda _: Stream.from_seed(seed))


@op(
    f"Multinomial(logits: T, num_samples: int32; {_SEEDS}, output_dtype: type = int64) "
    "-> output: output_dtype",
    shape=_multinomial_shape,
    types=dtypes.FLOATS,
    widen=True,
    effect=Effect.READS,
)
def stateful_multinomial(
    logits: Array, count: Array, *, seed: int, seed2: int, scope: Scope, node: NodeName
) -> Array:
    return _multinomial(
        logits, count, lambda blocks: Stream.reserve(blocks, seed, seed2, scope, node)
    )


@op(
    "StatelessRandomGetKeyCounter(seed: Tseed) -> key: uint64, counter: uint64",
    shape=lambda _: ((1,), (2,)),
)
def get_key_counter(seed: Array) -> tuple[Array, Array]:
    words = np.array(Stream.from_seed(seed), np.uint64)
    return words[:1], words[1:]


@op("StatelessRandomGetAlg() -> alg: int32", shape=shapes.scalar)
def get_algorithm() -> int:
    return PHILOX


@op(f"StatelessRandomGetKeyCounterAlg(seed: Tseed) -> {_KEYED}", shape=lambda _: ((1,), (2,), ()))
def get_key_counter_algorithm(seed: Array) -> tuple[Array, Array, int]:
    return *get_key_counter(seed), PHILOX


@op(
    "RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> value: int64",
    shape=lambda *_: (3,),
    effect=Effect.WRITES,
)
def read_and_skip(handle: object, algorithm: Array, delta: Array) -> Array:
    """Advances a `tf.random.Generator`, whose state is its counter and then its key."""
    require(delta.ndim == 0, f"delta must be a scalar, but has shape {delta.shape}")
    with editing(handle, dtypes.INT64) as state:
        require(state.ndim == 1 and state.size >= 3, "the state must be a vector of 3 or more")
        before = state[:3].copy()
        words = state.view(np.uint64)
        stream = Stream.from_key(words[2:3], words[:2], algorithm)
        _, words[0], words[1] = stream.skip(int(delta) * BLOCKS_PER_SAMPLE)
    return before
