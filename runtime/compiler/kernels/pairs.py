"""The rule that makes one step of a reduction and its term, such as a product or a distance."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet.compiler.patterns import made_by, reduced_axes, same_shape
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.graph.form import Node, Value
from tensorlet.ops import registry
from tensorlet.ops.registry import Op, Static, Trait
from tensorlet.ops.symbols import Size, Sizes

rule = RuleSet()

_TERMS: dict[str, Callable[[Array, Array], Array]] = {
    "PRODUCT": np.multiply,
    "SQUARED_DIFFERENCE": lambda x, y: np.square(x - y),
    "DISTANCE": lambda x, y: np.abs(x - y),
    "GROWTH": lambda x, y: np.exp(x - y),
}
_OF_TWO = {"Mul": "PRODUCT", "SquaredDifference": "SQUARED_DIFFERENCE"}
_OF_A_DIFFERENCE = {"Square": "SQUARED_DIFFERENCE", "Abs": "DISTANCE", "Exp": "GROWTH"}


@functools.cache
def _of_pairs(plain: Op) -> Op:
    def kernel(x: Array, axes: Array, y: Array, *, term: str, keep_dims: bool) -> Array:
        assert plain.kernel is not None
        return np.asarray(plain.kernel(_TERMS[term](x, y), axes, keep_dims=keep_dims))

    def shape(x: Static, axes: Static, _: Static, *, keep_dims: bool) -> Sizes:
        return plain.infer_shapes({"keep_dims": keep_dims}, [x, axes])[0]

    def native(*, term: str, keep_dims: bool) -> Kernel:
        from tensorlet._ext.vector.pairs import ReducePairs, Term

        is_mean, is_max = plain.name == "Mean", plain.name == "Max"
        return ReducePairs(Term[term], is_mean=is_mean, is_max=is_max, keep_dims=keep_dims)

    declaration = "OfPairs(x: T, axes: Tidx, y: T; term: string, keep_dims: bool) -> result: T"
    return Op(plain.name + declaration, kernel, shape=shape, native=native, traits=Trait.REDUCES)


def plain_reduction(reduction: Op) -> Op:
    """The op that combines a reduction's results for parts of its input."""
    return registry.get(reduction.name.removesuffix("OfPairs"))


def _pair_behind(rewriter: Rewriter, terms: Value) -> tuple[str, Value, Value] | None:
    if node := made_by(terms, *_OF_TWO):
        return _OF_TWO[node.op.name], node.inputs[0], node.inputs[1]
    if not (node := made_by(terms, *_OF_A_DIFFERENCE)) or node.inputs[0].dtype != terms.dtype:
        return None
    term, x = _OF_A_DIFFERENCE[node.op.name], node.inputs[0]
    if (difference := made_by(x, "Sub")) and rewriter.has_one_user(x):
        return term, difference.inputs[0], difference.inputs[1]
    return term, x, rewriter.array(0, x.dtype)


def _is_simple_broadcast(shape: Sizes, full: Sequence[Size], axes: Sequence[int]) -> bool:
    """The axes adjoin. The shape has all or none of them, and so too of those on each side."""
    if shape is None or axes[-1] - axes[0] >= len(axes):
        return False
    shape = (1,) * (len(full) - len(shape)) + shape
    groups = slice(axes[0]), slice(axes[0], axes[-1] + 1), slice(axes[-1] + 1, None)
    return all(shape[group] == full[group] or set(shape[group]) == {1} for group in groups)


@rule("Sum", "Mean", "Max")
def reduce_pairs(rewriter: Rewriter, node: Node) -> Value | None:
    terms, axes = node.inputs[0], reduced_axes(node)
    if not axes or terms.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64):
        return None
    if not rewriter.has_one_user(terms) or not (pair := _pair_behind(rewriter, terms)):
        return None
    term, x, y = pair
    if (node.op.name == "Max" and term != "DISTANCE") or (
        term == "GROWTH" and x.dtype.itemsize > 4
    ):
        return None
    if term != "GROWTH" and not same_shape(x, terms):  # The others are symmetric.
        x, y = y, x
    if not same_shape(x, terms) or not _is_simple_broadcast(y.shape, x.shape or (), axes):
        return None
    keep_dims = node.attrs["keep_dims"]
    return rewriter.emit(_of_pairs(node.op), x, node.inputs[1], y, term=term, keep_dims=keep_dims)
