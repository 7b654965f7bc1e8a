import collections
import dataclasses
import pickle

import attrs
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tensorlet.core import nest
from tensorlet.core.composites import RaggedTensor, SparseTensor
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.specs import OpaqueSpec, RaggedTensorSpec, SparseTensorSpec, TensorSpec

Pair = collections.namedtuple("Pair", "second first")


@attrs.frozen
class Point:
    y: object
    x: object


def containers(items):
    mappings = st.dictionaries(st.text("abZ", max_size=2), items, max_size=3)
    return st.one_of(
        st.lists(items, max_size=3),
        st.lists(items, max_size=3).map(tuple),
        mappings,
        mappings.map(collections.OrderedDict),
        st.builds(Pair, items, items),
        st.builds(Point, items, items),
    )


structures = st.recursive(st.none() | st.integers(), containers, max_leaves=10)
ragged_rows = st.lists(st.lists(st.lists(st.integers(0, 9), min_size=1), min_size=1), min_size=1)


@given(structures)
def test_flattens_and_packs_as_tensorflow_does(structure):
    flat = nest.flatten(structure)
    assert flat == tf.nest.flatten(structure)
    numbers = list(range(len(flat)))
    packed = nest.pack_sequence_as(structure, numbers)
    assert repr(packed) == repr(tf.nest.pack_sequence_as(structure, numbers))


def test_a_dataclass_is_rebuilt_without_its_constructor():
    @dataclasses.dataclass
    class Positive:
        value: int

        def __post_init__(self):
            assert self.value > 0
            self.double = 2 * self.value

    assert vars(nest.map_structure(lambda x: -x, Positive(2))) == {"value": -2, "double": -4}


def test_mismatches_are_errors():
    with pytest.raises(ValueError, match="more leaves"):
        nest.pack_sequence_as([0, 0], [1])
    with pytest.raises(ValueError, match="fewer leaves"):
        nest.pack_sequence_as([0], [1, 2])
    with pytest.raises(ValueError, match=r"differ at \['a'\]"):
        nest.map_structure(max, {"a": [1]}, {"a": [1, 2]})


@given(ragged_rows)
def test_ragged_tensors_match_tensorflow(rows):
    ours, theirs = RaggedTensor.from_list(rows), tf.ragged.constant(rows)
    components = nest.flatten(ours, expand_composites=True)
    for got, want in zip(components, tf.nest.flatten(theirs, expand_composites=True), strict=True):
        np.testing.assert_array_equal(got, want.numpy(), strict=True)
    np.testing.assert_array_equal(ours.to_tensor(), theirs.to_tensor())
    np.testing.assert_array_equal(ours.value_rowids(), theirs.value_rowids())
    assert ours.shape == tuple(theirs.shape)
    assert ours[-1].to_list() == rows[-1]
    assert nest.pack_sequence_as(ours.spec, components, expand_composites=True).to_list() == rows


@pytest.mark.parametrize("shape", [(2, None, None), (None, None, 3)])
def test_component_specs_match_tensorflow(shape):
    pairs = [
        (RaggedTensorSpec(shape, np.int32, 1), tf.RaggedTensorSpec(shape, tf.int32, 1)),
        (SparseTensorSpec(shape), tf.SparseTensorSpec(shape)),
    ]
    for ours, theirs in pairs:
        expected = tf.nest.flatten(theirs, expand_composites=True)
        assert ours.component_specs == [
            TensorSpec(spec.shape.as_list(), spec.dtype.name) for spec in expected
        ]


def test_sparse_tensor():
    sparse = SparseTensor([[0, 1], [1, 0]], ["a", "b"], [2, 2])
    assert sparse.to_dense().tolist() == [[b"", b"a"], [b"b", b""]]
    assert sparse.spec == SparseTensorSpec((2, 2), str)


def test_inconsistent_composites_are_refused():
    with pytest.raises(ValueError, match="indices of shape"):
        SparseTensor([[0, 1]], [1.0, 2.0], [2, 2])
    with pytest.raises(ValueError, match="row_splits"):
        RaggedTensor.from_row_splits([1, 2, 3], [0, 2])


def test_specs_are_values():
    spec = TensorSpec([None, 3], "float64", name="x")
    assert pickle.loads(pickle.dumps(spec)) == spec != TensorSpec([None, 3], np.float64)
    assert spec.is_compatible_with(np.zeros((2, 3)))
    assert not spec.is_compatible_with(np.zeros((2, 4)))
    with pytest.raises(ValueError, match="negative"):
        TensorSpec([-1])


def test_an_unknown_spec_fails_only_when_expanded():
    structure = [OpaqueSpec("Distribution")]
    assert nest.flatten(structure) == structure
    with pytest.raises(UnimplementedError, match="Distribution"):
        nest.flatten(structure, expand_composites=True)
