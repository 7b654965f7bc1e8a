import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds, shapes

any_dtype = st.sampled_from(["float32", "int64", "string", "bool", "float16"])
numbers = st.sampled_from(["float32", "float64", "int32"])
floats = st.sampled_from(["float32", "float64"])


def dense_shapes(min_rank=1, max_rank=3, min_size=1):
    return shapes(min_rank, max_rank, st.integers(min_size, 5))


def random_sparse(rng, shape, dtype, names, shuffled=False):
    """The parts of a sparse tensor, under the three names that an op has for them."""
    indices = np.argwhere(rng.random(shape) < rng.choice([0, 0.3, 0.3, 0.8]))
    if shuffled:
        indices = rng.permutation(indices)
    parts = indices, random_array(rng, len(indices), dtype), np.array(shape)
    if " " not in names:
        names = f"{names}indices {names}values {names}shape"
    return dict(zip(names.split(), parts, strict=True))


@given(seeds, dense_shapes(min_size=0), any_dtype, st.booleans(), st.booleans(), st.booleans())
def test_to_dense(seed, shape, dtype, shuffled, validate, one_value):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, dtype, "sparse_indices sparse_values output_shape", shuffled)
    if one_value:
        parts["sparse_values"] = random_array(rng, (), dtype)
    default = random_array(rng, (), dtype)
    check_op("SparseToDense", **parts, default_value=default, validate_indices=validate)


@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize("indices", [2, [0, 3], [[1], [1]], [[4]], [[-1]], [[0, 0]]])
def test_to_dense_reads_indices_as_tensorflow_does(indices, validate):
    values = {"sparse_values": 1.0, "default_value": 0.0, "validate_indices": validate}
    check_op("SparseToDense", sparse_indices=indices, output_shape=[4], **values)


@given(seeds, dense_shapes(min_size=0), st.data())
def test_reshape(seed, shape, data):
    parts = random_sparse(np.random.default_rng(seed), shape, "bool", "input_")
    del parts["input_values"]
    choices = [
        shape,
        shape[::-1],
        (-1,),
        (-1, 2),
        (1, shape[0], -1),
        (math.prod(shape), 1),
        (-1, -1),
    ]
    check_op("SparseReshape", **parts, new_shape=np.array(data.draw(st.sampled_from(choices))))


@given(seeds, dense_shapes(min_size=0), any_dtype, st.booleans())
def test_fill_empty_rows(seed, shape, dtype, shuffled):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, dtype, "indices values dense_shape", shuffled)
    default = random_array(rng, (), dtype)
    check_op("SparseFillEmptyRows", **parts, default_value=default)
    ragged = {"value_rowids": parts["indices"][:, 0], "values": parts["values"], "nrows": shape[0]}
    if shape[0]:  # without rows, TensorFlow returns its row ids as a matrix
        check_op("RaggedFillEmptyRows", **ragged, default_value=default)


def test_fill_empty_rows_gradient():
    check_op("SparseFillEmptyRowsGrad", reverse_index_map=[2, 0], grad_values=[1.0, 2.0, 4.0, 8.0])


@given(seeds, dense_shapes(), any_dtype)
def test_reorder(seed, shape, dtype):
    parts = random_sparse(np.random.default_rng(seed), shape, dtype, "input_", shuffled=True)
    check_op("SparseReorder", **parts)


def test_reorder_a_shape_too_large_to_flatten():
    indices = np.array([[2**40, 1], [5, 2**40], [5, 7]])
    check_op(
        "SparseReorder", input_indices=indices, input_values=[1, 2, 3], input_shape=[2**41] * 2
    )


@given(seeds, dense_shapes(), any_dtype, st.integers(-1, 1))
def test_concat(seed, shape, dtype, axis):
    rng = np.random.default_rng(seed)
    parts = [random_sparse(rng, shape, dtype, "indices values shapes") for _ in range(3)]
    lists = {name: [part[name] for part in parts] for name in parts[0]}
    check_op("SparseConcat", **lists, concat_dim=axis)


@given(seeds, dense_shapes(), any_dtype, st.integers(-1, 0), st.integers(1, 4))
def test_slice_and_split(seed, shape, dtype, axis, count):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, dtype, "")
    start, size = rng.integers(0, 4, (2, len(shape)))
    check_op("SparseSlice", **parts, start=start, size=size)
    check_op("SparseSplit", **parts, split_dim=axis, num_split=count)


@given(seeds, dense_shapes(), numbers)
def test_two_sparse_operands(seed, shape, dtype):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, dtype, "a_") | random_sparse(rng, shape, dtype, "b_")
    check_op("SparseAdd", **parts, thresh=np.array(rng.integers(2), dtype))
    check_op("SparseSparseMaximum", **parts)
    check_op("SparseSparseMinimum", **parts)


@pytest.mark.parametrize("name", ["Sum", "Max", "SumSparse", "MaxSparse"])
@given(seeds, dense_shapes(), numbers, st.booleans())
def test_reductions(name, seed, shape, dtype, keep_dims):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, dtype, "input_", shuffled=True)
    axes = np.flatnonzero(rng.random(len(shape)) < 0.5) - len(shape) * rng.integers(2)
    check_op(f"SparseReduce{name}", **parts, reduction_axes=axes.tolist(), keep_dims=keep_dims)


@given(seeds, dense_shapes(), floats, st.booleans())
def test_softmax(seed, shape, dtype, shuffled):
    parts = random_sparse(np.random.default_rng(seed), shape, dtype, "sp_", shuffled)
    check_op("SparseSoftmax", **parts)


@given(seeds, dense_shapes(), numbers)
def test_with_a_dense_operand(seed, shape, dtype):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, dtype, "sp_")
    dense = np.asarray(random_array(rng, shape[rng.integers(len(shape)) :], dtype) * 2 + 1)
    for name in "Add", "Mul", "Div":
        check_op(f"SparseDenseCwise{name}", **parts, dense=dense)
    parts = random_sparse(rng, shape, dtype, "a_")
    check_op("SparseTensorDenseAdd", **parts, b=random_array(rng, shape, dtype))


@given(seeds, dense_shapes(3, 3), floats | st.just("complex64"), st.booleans(), st.booleans())
def test_matmul(seed, sizes, dtype, adjoint_a, adjoint_b):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, sizes[1::-1] if adjoint_a else sizes[:2], dtype, "a_", True)
    b = random_array(rng, sizes[:0:-1] if adjoint_b else sizes[1:], dtype)
    check_op("SparseTensorDenseMatMul", **parts, b=b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)


@given(seeds, dense_shapes(1, 2), numbers, st.booleans(), st.booleans())
def test_bincount(seed, shape, dtype, weighted, binary):
    rng = np.random.default_rng(seed)
    parts = random_sparse(rng, shape, "int32", "indices values dense_shape")
    parts["values"] %= 6
    weights = random_array(rng, len(parts["values"]) * weighted, dtype)
    check_op("SparseBincount", **parts, size=5, weights=weights, binary_output=binary)


members = st.sampled_from(["uint8", "int8", "int64", "string"])


@given(seeds, dense_shapes(2), members, st.sampled_from(["a-b", "b-a", "intersection", "union"]))
def test_sets(seed, shape, dtype, operation):
    rng = np.random.default_rng(seed)
    a, b = random_array(rng, shape, dtype), random_array(rng, (*shape[:-1], 4), dtype)
    sparse_a, sparse_b = (random_sparse(rng, shape, dtype, name) for name in ("set1_", "set2_"))
    check_op("DenseToDenseSetOperation", set1=a, set2=b, set_operation=operation)
    check_op("DenseToSparseSetOperation", set1=a, **sparse_b, set_operation=operation)
    check_op("SparseToSparseSetOperation", **sparse_a, **sparse_b, set_operation=operation)
    check_op("SetSize", **random_sparse(rng, shape, dtype, "set_"))


@given(seeds, dense_shapes(2), members, st.booleans())
def test_edit_distance(seed, shape, dtype, normalize):
    rng = np.random.default_rng(seed)
    hypothesis = random_sparse(rng, shape, dtype, "hypothesis_")
    truth = random_sparse(rng, (*shape[:-1], 6), dtype, "truth_")
    check_op("EditDistance", **hypothesis, **truth, normalize=normalize)
