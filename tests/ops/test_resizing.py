import numpy as np
import pytest
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_array, seeds

from tensorlet.core import errors
from tensorlet.engine.eager import call_op

conventions = st.sampled_from([{}, {"align_corners": True}, {"half_pixel_centers": True}])
pixel_types = st.sampled_from(["float32", "float32", "uint8", "int32", "float16", "float64"])
KERNELS = ["box", "triangle", "gaussian", "keyscubic", "mitchellcubic", "lanczos1", "lanczos5"]


def draw(seed, dtype="float32"):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 3), *rng.integers(1, 14, 2), rng.choice([1, 2, 3, 4, 19]))
    return rng, random_array(rng, shape, dtype), rng.integers(1, 20, 2, np.int32)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("ResizeBilinear", 0), ("ResizeNearestNeighbor", 0), ("ResizeBicubic", None)],
)
@given(seed=seeds, attrs=conventions, dtype=pixel_types)
def test_resize(name, tolerance, seed, attrs, dtype):
    rng, images, size = draw(seed, dtype)
    resized = check(name, tolerance, images=images, size=size, **attrs)
    check(name, images=images[:0], size=size, **attrs)
    check(name, images=images, size=size * np.int32([1, 0]), **attrs)
    gradient = random_array(rng, resized.shape)
    if name == "ResizeNearestNeighbor":
        check(f"{name}Grad", grads=gradient, size=np.int32(images.shape[1:3]), **attrs)
    else:
        check(f"{name}Grad", grads=gradient, original_image=np.float32(images), **attrs)


@given(seeds, st.booleans(), pixel_types)
def test_resize_area(seed, align_corners, dtype):
    _, images, size = draw(seed, dtype)
    check("ResizeArea", images=images, size=size, align_corners=align_corners)


@pytest.mark.parametrize("kernel", KERNELS)
@given(seed=seeds, antialias=st.booleans(), shifted=st.booleans())
def test_scale_and_translate(kernel, seed, antialias, shifted):
    rng, images, size = draw(seed)
    check(
        "ScaleAndTranslate",
        images=images,
        size=size,
        scale=np.float32(size / images.shape[1:3]),
        translation=np.float32(rng.uniform(-3, 3, 2) * shifted),
        kernel_type=kernel,
        antialias=antialias,
    )


@given(seeds, st.sampled_from(["bilinear", "nearest"]), pixel_types, st.integers(0, 6))
def test_crop_and_resize(seed, method, dtype, count):
    rng, images, size = draw(seed, dtype)
    boxes = np.float32(rng.uniform(-0.2, 1.2, (count, 4)))
    boxes[:1] = [0, 0, 1, 1]
    which = rng.integers(0, len(images), count, np.int32)
    attrs = {"method": method, "extrapolation_value": -1.5}
    check("CropAndResize", 0, image=images, boxes=boxes, box_ind=which, crop_size=size, **attrs)


@pytest.mark.parametrize("index", [-1, 1])
def test_crop_of_an_absent_image(index):
    arguments = {"image": np.ones((1, 2, 2, 1), np.float32), "boxes": [[0.0, 0, 1, 1]]}
    with pytest.raises(errors.OutOfRangeError, match="box_ind"):
        call_op("CropAndResize", arguments | {"box_ind": [index], "crop_size": [2, 2]})


@pytest.mark.parametrize("fill_mode", ["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
@given(seed=seeds, interpolation=st.sampled_from(["NEAREST", "BILINEAR"]), dtype=pixel_types)
def test_projective_transform(fill_mode, seed, interpolation, dtype):
    rng, images, size = draw(seed, dtype)
    spread = [1, 1, 8, 1, 1, 8, 0.01, 0.01]
    transforms = np.float32(rng.standard_normal((rng.choice([1, len(images)]), 8)) * spread)
    arguments = {"images": images, "transforms": transforms, "output_shape": size}
    attrs = {"interpolation": interpolation, "fill_mode": fill_mode}
    check("ImageProjectiveTransformV2", **arguments, **attrs)
    check("ImageProjectiveTransformV3", fill_value=np.float32(2.5), **arguments, **attrs)


@pytest.mark.parametrize("name", ["ResizeBilinear", "ResizeNearestNeighbor"])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_work_that_threads_share(name, dtype):
    images = random_array(np.random.default_rng(0), (2, 90, 130, 3), dtype)
    check(name, 0, images=images, size=np.int32([201, 97]), half_pixel_centers=True)


@pytest.mark.parametrize("size", [(77, 91), (17, 21)])
def test_bicubic_results_are_exact(size):
    images = np.random.default_rng(0).integers(0, 256, (2, 40, 50, 3), np.uint8)
    check("ResizeBicubic", 0, images=images, size=np.int32(size))
