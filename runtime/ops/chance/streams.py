"""Streams of random bits: how each kind of op chooses one, and the samples that it yields."""

import math
import os
from typing import NamedTuple, Self

import numpy as np

from tensorlet._ext.cell import Cell
from tensorlet._ext.kernels.chance import philox
from tensorlet._ext.kernels.chance.philox import Distribution
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops.halves import converted
from tensorlet.ops.registry import NodeName, Scope

PHILOX, AUTOMATIC = 1, 3
BLOCKS_PER_SAMPLE = 256
"""How far a generator advances for each sample: more than rejection sampling can use."""

_WORD = 1 << 64
_UINT64 = np.dtype(np.uint64)
_SEED_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7}


class Stream(NamedTuple):
    """A Philox key, and the two halves of the 128-bit counter of the next block."""

    key: int
    low: int
    high: int

    @classmethod
    def from_seed(cls, seed: Array) -> Self:
        require(seed.shape == (2,), f"seed must have shape (2,), not {seed.shape}")
        low, high = seed.astype(_UINT64).tolist()
        key, high = cls(_SEED_SCRAMBLING_KEY, low, high).bits((2,), _UINT64).tolist()
        return cls(key, 0, high)

    @classmethod
    def from_key(cls, key: Array, counter: Array, algorithm: Array) -> Self:
        require(algorithm.ndim == 0, f"alg must be a scalar, but has shape {algorithm.shape}")
        if int(algorithm) not in (PHILOX, AUTOMATIC):
            raise UnimplementedError(f"random algorithm {algorithm} is not supported, only Philox")
        require(key.shape == (1,), f"key must have shape (1,), not {key.shape}")
        require(counter.ndim == 1 and counter.size >= 2, "counter must be a vector of 2 or more")
        return cls(int(key[0]), int(counter[0]), int(counter[1]))

    @classmethod
    def reserve(cls, blocks: int, seed: int, seed2: int, scope: Scope, node: NodeName) -> Self:
        """The next blocks of a stateful node's own stream."""
        if seed == seed2 == 0:
            # Fresh entropy for each call leaves no state for forked children to share.
            return cls(*np.frombuffer(os.urandom(24), _UINT64).tolist())
        used = scope.resource(("random", node, seed, seed2), lambda: Cell(_UINT64, node.name))
        with used.lock:
            low = int(used.read()) if used.is_initialized else 0
            used.store(np.array((low + blocks) % _WORD, _UINT64))
        return cls(seed % _WORD, low, seed2 % _WORD)

    def skip(self, blocks: int) -> Self:
        carry, low = divmod(self.low + blocks % _WORD, _WORD)
        return self._replace(low=low, high=(self.high + carry) % _WORD)

    def bits(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Integers of 32 or 64 bits, over their whole range."""
        if dtype.kind not in "iu" or dtype.itemsize < 4:
            raise UnimplementedError(f"random integers of dtype {dtype} are not supported")
        return self._draw(Distribution.BITS, shape, dtype)

    def integers(self, shape: tuple[int, ...], low: Array, high: Array) -> Array:
        require(low.ndim == high.ndim == 0, "minval and maxval must be scalars")
        require(low < high or 0 in shape, f"need minval < maxval, got {low} and {high}")
        bits = self.bits(shape, low.dtype).view(f"u{low.itemsize}")
        bits %= max(int(high) - int(low), 1)
        samples: Array = bits.view(low.dtype) + low
        return samples

    def reals(self, distribution: Distribution, shape: tuple[int, ...], dtype: DType) -> Array:
        name = dtypes.name_of(dtype)
        if name not in dtypes.FLOATS:
            raise UnimplementedError(f"random reals of dtype {name} are not supported")
        if name not in dtypes.HALVES:
            return self._draw(distribution, shape, dtype)
        if distribution != Distribution.UNIFORM:
            return converted(self._draw(distribution, shape, dtypes.FLOAT32), dtype)
        steps, words = 1 << _MANTISSA_BITS[name], self.bits(shape, dtypes.INT32)
        words &= steps - 1
        fractions = words.astype(dtypes.FLOAT32)
        fractions *= 1 / steps
        return converted(fractions, dtype)

    def permutation(self, count: int) -> Array:
        order = np.arange(count, dtype=np.int64)
        philox.shuffle(order, *self)
        return order

    def _draw(self, distribution: Distribution, shape: tuple[int, ...], dtype: DType) -> Array:
        count = math.prod(shape)
        samples = np.empty(count + -count % 4, dtype)
        philox.fill(samples, distribution, *self)
        return samples[:count].reshape(shape)
