"""Valid calls of the kernels that work out where to read: windows, warps, crops and automata."""

import math

import numpy as np

from fuzz import hostile

CHANNELS = [1, 2, 3, 8, 17, 63, 64, 65, 130]
ATOMS = ["a", "b", "é", ".", r"\w", r"\pL", "[^a]", "[a-ж]", "^", "$", r"\b", r"\B", "(?m:^)", ""]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{0,3}"]
PIECES = [b"a", b"b", b"ab", b" ", b"\n", "é".encode(), "😀".encode(), b"\xc3", b"\x80", b"\xff"]


def draw(rng):
    """An op, its inputs and its attributes."""
    return rng.choice([_window, _window, _cells, _warp, _crops, _spectrum, _regex, _regex])(rng)


def _values(rng, shape, dtype):
    return np.random.default_rng(rng.getrandbits(32)).integers(-9, 9, shape).astype(dtype)


def _images(rng, dtypes=("float32", "float64", "float16", "int32", "int64", "uint8")):
    shape = rng.randint(1, 3), rng.randint(1, 12), rng.randint(1, 12), rng.choice(CHANNELS)
    return _values(rng, shape, rng.choice(dtypes))


def _window(rng):
    images = _images(rng)
    batch, height, width, depth = sizes = np.int32(images.shape)
    taps, strides, rates = (rng.choices([1, 1, 2, 3, 5, 14], k=2) for _ in range(3))
    steps = math.ceil(height / strides[0]), math.ceil(width / strides[1])
    pooled = _values(rng, (batch, *steps, depth), images.dtype)
    filters = _values(rng, (*taps, depth), images.dtype)
    common = {"strides": (1, *strides, 1), "padding": "SAME"}
    pool = common | {"ksize": (1, *taps, 1)}
    dilation, depthwise = (common | {name: (1, *rates, 1)} for name in ("rates", "dilations"))
    margins = {
        "padding": "EXPLICIT",
        "explicit_paddings": (0, 0, *rng.choices(range(6), k=4), 0, 0),
    }
    return rng.choice(
        [
            (rng.choice(["MaxPool", "AvgPool", "MaxPoolWithArgmax"]), [images], pool),
            ("MaxPool", [images], pool | margins),
            ("MaxPoolGrad", [images, pooled, pooled], pool),
            ("MaxPoolGradGrad", [images, pooled, images], pool),
            (
                "DepthwiseConv2dNativeBackpropFilter",
                [images, np.int32([*taps, depth, 1]), pooled],
                depthwise,
            ),
            ("AvgPoolGrad", [sizes, pooled], pool),
            ("Dilation2D", [images, filters], dilation),
            ("Dilation2DBackpropInput", [images, filters, pooled], dilation),
            ("Dilation2DBackpropFilter", [images, filters, pooled], dilation),
            ("DepthwiseConv2dNative", [images, filters[..., None]], depthwise | margins),
            ("DepthwiseConv2dNativeBackpropInput", [sizes, filters[..., None], pooled], depthwise),
        ]
    )


def _cells(rng):
    images = _images(rng)
    attrs = {"overlapping": rng.random() < 0.5}
    if rng.random() < 0.5:
        edges = [np.unique([0, rng.randrange(size), size]) for size in images.shape[1:3]]
        pooled = images[:, : len(edges[0]) - 1, : len(edges[1]) - 1].copy()
        if rng.random() < 0.5:
            return "FractionalMaxPoolGrad", [images, pooled, pooled, *edges], attrs
        return "FractionalAvgPoolGrad", [np.array(images.shape), pooled, *edges], attrs
    attrs["pseudo_random"] = rng.random() < 0.5
    attrs["pooling_ratio"] = (1.0, *(rng.uniform(1, size) for size in images.shape[1:3]), 1.0)
    return rng.choice(["FractionalMaxPool", "FractionalAvgPool"]), [images], attrs


def _reals(rng, count):
    draws = [hostile.real(rng) if rng.random() < 0.1 else rng.gauss(0.5, 1) for _ in range(count)]
    return np.float32(draws)


def _warp(rng):
    size, fill = np.int32(rng.choices(range(1, 20), k=2)), np.array(255, np.float32)
    attrs = {
        "interpolation": rng.choice(["NEAREST", "BILINEAR"]),
        "fill_mode": rng.choice(["CONSTANT", "NEAREST", "REFLECT", "WRAP"]),
    }
    return "ImageProjectiveTransformV3", [_images(rng), _reals(rng, 8)[None], size, fill], attrs


def _crops(rng):
    images, count = _images(rng, ["float32"]), rng.randint(1, 3)
    boxes = _reals(rng, 4 * count).reshape(count, 4)
    which = np.int32(rng.choices(range(len(images)), k=count))
    crops = _values(rng, (count, *rng.choices([1, 2, 9], k=2), images.shape[3]), np.float32)
    if rng.random() < 0.5:
        return "CropAndResizeGradBoxes", [crops, images, boxes, which], {}
    attrs = {"T": images.dtype, "method": rng.choice(["nearest", "bilinear"])}
    return "CropAndResizeGradImage", [crops, boxes, which, np.int32(images.shape)], attrs


def _spectrum(rng):
    x, (suffix, rank) = _images(rng, ["complex64", "complex128"]), rng.choice([("", 1), ("3D", 3)])
    if rng.random() < 0.5:
        return f"FFT{suffix}", [x], {}
    return f"RFFT{suffix}", [x.real.copy(), np.int32(x.shape[-rank:])], {"Tcomplex": x.dtype}


def _pattern(rng, depth=0):
    def item():
        is_group = depth < 3 and rng.random() < 0.3
        return f"({_pattern(rng, depth + 1)})" if is_group else f"(?:{rng.choice(ATOMS)})"

    def row():
        return "".join(item() + rng.choice(REPEATS) for _ in range(rng.randint(1, 3)))

    return "|".join(row() for _ in range(rng.choice([1, 1, 2, 3])))


def _regex(rng):
    pieces = PIECES[: rng.choice([5, 7, None])]
    texts = np.array([b"".join(rng.choices(pieces, k=size)) for size in (0, 1, 3, 9, 70)], object)
    attrs = {"pattern": _pattern(rng).encode()}
    if rng.random() < 0.3:
        return "StaticRegexFullMatch", [texts], attrs
    rewrite = rng.choice([b"", rb"<\0>", rb"\1\\", rb"\2\1" * 40, rb"\9", b"\\"])
    return "StaticRegexReplace", [texts], attrs | {"rewrite": rewrite}
