"""Native loops made from NumPy kernels, and kernels that compute in another dtype."""

import itertools

import numpy as np
import pytest
from array_checks import with_specials
from oracle import check_op, random_array
from twin_checks import assert_alike

import tensorlet as tl
from tensorlet._ext.kernels.numeric.formulas import Map
from tensorlet.core import dtypes
from tensorlet.engine.eager import call_op, execute
from tensorlet.ops import loops, registry
from tensorlet.ops.registry import NodeName, Op, Trait

REALS = sorted(dtypes.REALS)
ELEMENTWISE = [
    op
    for op in map(registry.get, registry.families())
    if Trait.ELEMENTWISE in op.traits and op.types and "T" in op.signature.attrs
]
LENGTH = 2600  # several blocks, and a part of one


def run_loop(loop, inputs, output):
    """On an op that has no other kernel, so that nothing else can answer."""
    arguments = ", ".join(f"x{at}: {dtypes.name_of(x.dtype)}" for at, x in enumerate(inputs))
    kernel = Map(loop, len(inputs), dtypes.number_of(output))
    op = Op(f"Loop({arguments}) -> y: {dtypes.name_of(output)}", native=lambda: kernel)
    return execute(op, inputs, {})[0]


@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_loops_agree_with_their_kernels(op):
    rng, arity = np.random.default_rng(0), len(op.signature.inputs)
    defaults = {name: attr.default for name, attr in op.signature.attrs.items()}
    for name in sorted(op.types - {"string"}):
        dtype = dtypes.from_name(name)
        attrs = defaults | {"T": dtype}
        if op.name == "Complex":
            attrs["Tout"] = np.result_type(dtype, np.complex64)
        elif "Tout" in attrs:
            attrs["Tout"] = np.zeros((), dtype).real.dtype
        (output,) = op.signature.output_dtypes(attrs)
        loop = loops.element_loop(op, dtype, arity, output)
        if loop is None:
            continue
        inputs = [with_specials(rng, random_array(rng, LENGTH, dtype)) for _ in range(arity)]
        if dtype.kind in "iu" and op.refuses:
            inputs[-1][op.refuses(inputs[-1])] = 1
        with np.errstate(all="ignore"):
            (want,) = op.python_kernel(attrs, None, NodeName("test", op.name))(*inputs)
            assert_alike(run_loop(loop, inputs, output), want, f"{op.name} {name}")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("name", ["AddV2", "Erf", "Elu", "Xlogy", "FloorDiv", "Sigmoid", "Less"])
def test_floats_of_every_width_have_loops(name, dtype):
    op, dtype = registry.get(name), dtypes.from_name(dtype)
    (output,) = op.signature.output_dtypes({"T": dtype})
    assert loops.element_loop(op, dtype, len(op.signature.inputs), output)


def test_casts_between_all_dtypes():
    rng, cast = np.random.default_rng(0), registry.get("Cast")
    for source, target in itertools.permutations(map(dtypes.from_name, [*REALS, "bool"]), 2):
        low = -70000 if target.kind != "u" or target.itemsize < 4 else 0
        x = np.float32(rng.uniform(low, 70000, LENGTH) ** rng.integers(2, size=LENGTH))
        x = (x / 2).astype(np.int32 if source.kind in "iub" else x.dtype).astype(source)
        loop = loops.element_loop(cast, source, 1, target)
        with np.errstate(all="ignore"):
            want = cast.kernel(x, SrcT=source, DstT=target, Truncate=False)
        assert run_loop(loop, [x], target).tobytes() == want.tobytes(), (source, target)


def test_every_bfloat16_and_every_tie_is_rounded_as_ml_dtypes_does():
    half, cast = dtypes.from_name("bfloat16"), registry.get("Cast")
    tails = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001])
    x = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | tails).view(np.float32)
    got = run_loop(loops.element_loop(cast, x.dtype, 1, half), [x], half)
    with np.errstate(all="ignore"):
        assert got.tobytes() == x.astype(half).tobytes()


@pytest.mark.parametrize("source", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("target", ["uint8", "int8", "uint16", "int16"])
def test_floats_saturate_in_narrow_integers(source, target):
    # TensorFlow wraps the few elements that do not fill its last vector.
    x = np.resize([260, -3, -200, 127.9, 30000, -30000, 0.5, 255.5], 256)
    got = check_op("Cast", x=x.astype(dtypes.from_name(source)), DstT=dtypes.from_name(target))
    assert got[0] == min(260, np.iinfo(target).max)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "uint8", "int8", "int64"])
def test_kernels_that_compute_in_another_dtype(dtype):
    rng = np.random.default_rng(0)
    images = random_array(rng, (2, 40, 50, 3), dtype)
    rows, tolerance = images.reshape(20, -1), {"float16": 0.2, "bfloat16": 1.5}.get(dtype)
    for name, (x, axis) in itertools.product(
        ["Max", "Min", "Mean"], [(images, [1, 2]), (rows, 1), (rows, 0)]
    ):
        check_op(name, input=x, axis=axis)
    check_op("Sum", tolerance, input=rows, axis=0)
    check_op("Cumsum", tolerance, x=rows, axis=0)
    check_op("ArgMax", input=rows, dimension=0)
    check_op("UniqueWithCounts", x=images.ravel())
    assert np.array_equal(call_op("Where", {"condition": rows}), np.argwhere(rows))
    check_op("ResizeBilinear", images=images, size=[7, 60])
    check_op("ResizeNearestNeighbor", images=images, size=[7, 60])
    check_op("MaxPool", input=images, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
    ids = np.arange(20) % 3 * 2
    check_op("UnsortedSegmentMax", data=rows, segment_ids=ids, num_segments=6)
    for k in (1, 5):
        check_op("TopKV2", input=rows, k=k)


def test_distinct_values_of_every_kind():
    rng = np.random.default_rng(0)
    numbers = rng.integers(3000, size=9000)
    floats = np.where(numbers % 7, numbers * (-1.0) ** numbers // 9, np.nan)
    for x in numbers, floats, np.float32([0, -0.0]), numbers.astype("S").astype(object):
        check_op("UniqueWithCounts", x=x)
        check_op("UniqueV2", x=x, axis=np.int32([0]))


def test_nan_is_never_on_top():
    check_op("TopKV2", input=np.float32([[1, np.nan, 3], [np.nan, 1, 3]]), k=1)
    check_op("TopKV2", input=np.float32([[np.nan, -np.inf], [np.nan, np.nan]]), k=1)
    x = np.where(np.arange(100) % 9 == 8, np.nan, np.arange(100.0))
    check_op("TopKV2", input=x, k=4)
    _, order = call_op("TopKV2", {"input": np.float32([np.nan, -np.inf, 2, np.nan]), "k": 4})
    assert order.tolist() == [2, 1, 0, 3]


@pytest.mark.parametrize("name", ["LowerBound", "UpperBound"])
def test_searches_with_nan(name):
    rows = np.float32([[1, 2, 2, 3, 4], [1, 2, 3, np.nan, np.nan]])
    check_op(name, sorted_inputs=rows, values=np.float32([[np.nan, 0, 2, 3, 5]] * 2))


def test_polygamma_has_only_whole_orders():
    check_op("Polygamma", a=np.float32([1.5, -1, 0, 2]), x=np.ones(4, np.float32))


@pytest.mark.parametrize("name", ["I0", "I0e", "I1", "I1e", "K0", "K0e", "K1", "K1e"])
def test_bessel_functions_are_accurate_over_their_range(name):
    x = np.geomspace(1e-20, 1e20 if name.endswith("e") else 80, 4000, dtype=np.float32)
    x = np.concatenate([x, -x, np.linspace(0, 9, 1000, dtype=np.float32)])
    got, want = (call_op(f"Bessel{name}", {"x": each}) for each in (x, x.astype(np.float64)))
    np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_triangular_systems_wider_than_a_strip(dtype):
    rng = np.random.default_rng(0)
    matrices = random_array(rng, (2, 70, 70), dtype)
    check_op("Lu", 1e-3, input=matrices)
    check_op("Lu", input=np.ones((2, 2), dtype))
    matrices += 20 * np.eye(70, dtype=dtype)
    for lower, adjoint, width in itertools.product([False, True], [False, True], [1, 65, 150]):
        rhs = random_array(rng, (2, 70, width), dtype)
        check_op("MatrixTriangularSolve", matrix=matrices, rhs=rhs, lower=lower, adjoint=adjoint)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [0.5, 1.5])
def test_powers_of_special_values(dtype, exponent):
    x = dtype([-np.inf, -1, -0.0, 0, 1e-40, 2, np.inf, np.nan] * 5)
    got = tl.function(tl.raw_ops.Pow)(x=x, y=np.array(exponent, dtype))
    with np.errstate(all="ignore"):
        want = np.power(x, np.full_like(x, exponent))
    np.testing.assert_allclose(got, want, 1e-6)
    assert not np.signbit(got[x == 0]).any()
