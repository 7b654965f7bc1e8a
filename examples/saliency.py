"""Draws what an image classifier looked at, over the image.

    python examples/saliency.py MODEL IMAGE MAP.png [--layer NAME] [--range LOW HIGH]

MODEL is a SavedModel whose signature takes a batch of RGB images, with the channels first or last,
and gives a score for each class. The map is the size of the best score's gradient at each pixel, or
with --layer the Grad-CAM of that tensor, whose channels must be last. Reading images needs the
`image` extra.
"""

import argparse
from pathlib import Path

import numpy as np

import tensorlet as tl

DEFAULT_SIDE = 224


def best_score(function, x):
    (scores,) = function(x).values()
    return scores.max()


def pixel_saliency(signature, images, channel_axis):
    gradient = tl.grad(lambda x: best_score(signature, x))(images)
    return np.abs(gradient).max(axis=channel_axis)[..., None]


def grad_cam(signature, images, layer):
    """The layer's channels, weighted by how much the score depends on each."""
    features = signature.prune(signature.argument_keywords, layer)(images)
    head = signature.prune(layer, {"scores": signature.tensor_names[-1]})
    weights = tl.grad(lambda x: best_score(head, x))(features).mean(axis=(1, 2), keepdims=True)
    return np.maximum((features * weights).sum(axis=-1, keepdims=True), 0)


def resized(images, size):
    return tl.raw_ops.ResizeBilinear(images=images, size=np.int32(size), half_pixel_centers=True)


def main():
    parser = argparse.ArgumentParser(description="Draws a saliency map.")
    parser.add_argument("model", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("map", type=Path, help="the PNG file to write")
    parser.add_argument("--layer", help="the end of one of the signature's tensor_names")
    parser.add_argument(
        "--range", nargs=2, type=float, default=(0, 1), help="of the model's pixels"
    )
    options = parser.parse_args()

    signature = tl.load(options.model).signatures["serving_default"]
    (spec,) = signature.input_specs
    photo = tl.raw_ops.DecodeImage(
        contents=options.image.read_bytes(), channels=3, expand_animations=False
    )
    channel_axis = 1 if spec.shape[1] == 3 else 3
    size = [spec.shape[axis] or DEFAULT_SIDE for axis in (1, 2, 3) if axis != channel_axis]
    pixels = resized(photo[None], size) / 255
    low, high = options.range
    images = np.moveaxis(pixels * (high - low) + low, 3, channel_axis)

    heat = (
        resized(grad_cam(signature, images, options.layer), size)
        if options.layer
        else pixel_saliency(signature, images, channel_axis)
    )
    heat = np.minimum(heat / (np.percentile(heat, 99) or 1), 1)
    picture = (1 - heat) * pixels.mean(axis=-1, keepdims=True) / 2 + heat * [1, 0.3, 0]
    options.map.write_bytes(tl.raw_ops.EncodePng(image=np.uint8(255 * picture[0])).item())
    print(f"Wrote {options.map}.")


if __name__ == "__main__":
    main()
