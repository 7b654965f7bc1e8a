import numpy as np
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds, shapes


@given(seeds, shapes(2, 3), st.booleans())
def test_colors(seed, shape, coarse):
    rng = np.random.default_rng(seed)
    images = rng.uniform(-0.2, 1.2, (*shape, 3)).astype(np.float32)
    images = images.round() if coarse else images
    amount = np.float32(rng.uniform(-1, 1))
    check("RGBToHSV", images=images)
    check("HSVToRGB", images=images)
    check("AdjustHue", images=images, delta=amount)
    check("AdjustSaturation", images=images, scale=1 + 2 * amount)
    check("AdjustContrastv2", images=images, contrast_factor=2 * amount)


def test_images_need_three_channels():
    assert check("AdjustHue", images=np.ones((2, 2, 4), np.float32), delta=0.5) is None
