import collections
import dataclasses
import enum
import gc
import weakref

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet.core import nest

type_of = tl.trace_type.make_function_signature
Context = tl.trace_type.SignatureContext
Pair = collections.namedtuple("Pair", "a b")
Level = enum.IntEnum("Level", "LOW HIGH")


@dataclasses.dataclass
class Record:
    a: object
    b: object


@attrs.define
class Attributes:
    a: object
    b: object


class Plain:
    def method(self):
        pass


@dataclasses.dataclass(frozen=True)
class AtMost(tl.trace_type.TraceType):
    limit: int

    def is_subtype_of(self, other):
        return isinstance(other, AtMost) and self.limit <= other.limit

    def most_specific_common_supertype(self, others):
        return AtMost(max(each.limit for each in [self, *others]))


class Bounded:
    def __init__(self, limit):
        self.limit = limit

    def __tf_tracing_type__(self, context):
        return AtMost(self.limit)


shapes = st.none() | st.lists(st.sampled_from([None, 1, 2]), max_size=2)
leaf_families = [
    st.builds(tl.TensorSpec, shapes, name=st.sampled_from([None, None, None, "x", "y"])),
    st.builds(tl.TensorSpec, shapes, st.sampled_from([np.int32, np.int32, np.int32, str])),
    st.lists(st.integers(1, 2), max_size=2).map(np.zeros),
    st.builds(tl.SparseTensorSpec, shapes),
    st.builds(Bounded, st.integers(0, 2)),
    st.sampled_from([1, 1, 1, 1, 1, True]),
]
skeletons = st.recursive(
    st.sampled_from(leaf_families),
    lambda items: (
        st.lists(items, max_size=2)
        | st.dictionaries(st.sampled_from("ab"), items)
        | st.builds(Pair, items, items)
    ),
    max_leaves=3,
)


@st.composite
def related_types(draw):
    """Three types of one structure, so that they are often comparable."""
    skeleton = draw(skeletons)
    return [type_of(nest.map_structure(draw, skeleton)) for _ in range(3)]


@settings(max_examples=300)
@given(related_types())
def test_laws(types):
    a, b, c = types
    assert a.is_subtype_of(a)
    assert (a.is_subtype_of(b) and b.is_subtype_of(a)) == (a == b)
    assert a != b or hash(a) == hash(b)
    assert not (a.is_subtype_of(b) and b.is_subtype_of(c)) or a.is_subtype_of(c)
    assert a.most_specific_common_supertype([]) == a
    joined = a.most_specific_common_supertype([b])
    assert joined == b.most_specific_common_supertype([a])
    assert (joined == b) == a.is_subtype_of(b)
    if a.is_subtype_of(c) and b.is_subtype_of(c):
        assert joined.is_subtype_of(c)
    if joined is not None:
        assert a.is_subtype_of(joined) and b.is_subtype_of(joined)
        both = joined.most_specific_common_supertype([c])
        assert both == a.most_specific_common_supertype([b, c])
        assert joined != b or hash(joined) == hash(b)


def distinct_values():
    x = np.zeros(2, np.float32)
    return [
        *(1, True, 1.0, 1 + 0j, Level.LOW, "1", b"1", None, 2**70, 2**71, -1, -2),
        *(0.0, -0.0, complex(0, -0.0), 0j, float("nan")),
        *([1], (1,), {1}, {True}, frozenset({1}), slice(1), slice(2), range(1)),
        *([[1], 2], [[1, 2]], Pair(1, 2), (1, 2), Record(1, 2), Record(1, 3), Attributes(1, 2)),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, collections.OrderedDict(a=1, b=2)),
        *({1: x}, {True: x}, {(0.0,): x}, {(-0.0,): x}, {np.int64(1): x}, {np.int64(2): x}),
        *(x, x[:1], x[None], x.astype(np.float64), np.float32(0), np.array(["a"])),
        *(np.dtype("f4"), np.float32, np.tanh, len, Bounded(1), Bounded(2)),
        *(tl.Variable(x), tl.Variable(x, trainable=False), tl.SparseTensor([[0]], [1.0], [2])),
    ]


def test_values_that_could_behave_differently_have_different_types():
    values, again = distinct_values(), distinct_values()
    for row, first in enumerate(values):
        for column, second in enumerate(again):
            assert (type_of(first) == type_of(second)) == (row == column), (first, second)
    assert len({*map(type_of, values), *map(type_of, again)}) == len(values)


def test_arrays_are_typed_by_dtype_and_shape_alone():
    wanted = type_of(tl.TensorSpec([2], np.int64))
    layouts = [np.arange(4)[::2], np.zeros(2, ">i8"), np.zeros(2, np.longlong), np.ma.arange(2)]
    assert {type_of(array) for array in layouts} == {wanted}
    assert type_of(np.array(["a"])) == type_of(np.array([b"abc"], object))
    assert isinstance(wanted, tl.trace_type.TraceType)


def test_ranks_only():
    context = Context(include_tensor_ranks_only=True)
    assert type_of(np.zeros(2), context) == type_of(np.zeros(3), context)
    assert type_of(np.zeros(2), context) != type_of(np.zeros((2, 1)), context)
    assert type_of(np.zeros(2)) != type_of(np.zeros(3))


def test_variables_by_alias_or_by_identity():
    a, b = tl.Variable(1.0), tl.Variable(2.0)
    assert type_of((a, b)) == type_of((b, a)) != type_of((a, a)) == type_of((b, b))
    context = Context(encode_variables_by_resource_id=True)
    assert type_of((a, b), context) == type_of((a, b), context) != type_of((b, a), context)


def test_objects_are_held_weakly_and_never_match_once_dead():
    value = Plain()
    reference, dead = weakref.ref(value), type_of([value, value.method])
    assert dead == type_of([value, value.method])
    del value
    gc.collect()
    assert reference() is None
    for _ in range(100):
        value = Plain()
        assert type_of([value, value.method]) != dead


def test_unusable_arguments():
    cycle = []
    cycle += [cycle, {"again": cycle}]
    with pytest.raises(ValueError, match="contains itself"):
        type_of(cycle)
    with pytest.raises(TypeError, match="unhashable bytearray"):
        type_of([bytearray()])
    with pytest.raises(TypeError, match="datetime64"):
        type_of(np.zeros(1, "M8[s]"))
    with pytest.raises(TypeError, match="must return a TraceType"):
        type_of(type("Wrong", (), {"__tf_tracing_type__": lambda self, context: 1})())


def test_a_custom_type_dispatches_by_its_subtyping():
    f = tl.function(lambda bounded: bounded.limit)
    assert [f(Bounded(limit)) for limit in (5, 3, 7, 3, 6)] == [5, 5, 7, 5, 7]
