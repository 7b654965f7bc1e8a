import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, seeds, shapes


@given(seeds, shapes(2, 3), st.booleans())
def test_colors(seed, shape, coarse):
    rng = np.random.default_rng(seed)
    images = rng.uniform(-0.2, 1.2, (*shape, 3)).astype(np.float32)
    images = images.round() if coarse else images
    amount = np.float32(rng.uniform(-1, 1))
    check_op("RGBToHSV", images=images)
    check_op("HSVToRGB", images=images)
    check_op("HSVToRGB", images=check_op("RGBToHSV", images=np.float64(images).repeat(30, 0)))
    check_op("AdjustHue", images=images, delta=amount)
    check_op("AdjustSaturation", images=images, scale=1 + 2 * amount)
    check_op("AdjustContrastv2", images=images, contrast_factor=2 * amount)


def test_images_need_three_channels():
    assert check_op("AdjustHue", images=np.ones((2, 2, 4), np.float32), delta=0.5) is None
