"""The ops that take CropAndResize's gradient back to its images and to its boxes."""

from collections.abc import Sequence

import numpy as np

from tensorlet._ext.kernels.media.uncropping import ForBoxes, ForImages
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands
from tensorlet.ops.media.resampling import neighbours, round_half_away
from tensorlet.ops.media.resizing import crop_positions
from tensorlet.ops.registry import op

_BOXES = "boxes: float32, box_ind: int32"


def _samples(
    gradient: Array, boxes: Array, which: Array, shape: Sequence[int]
) -> tuple[Array, Array, Array]:
    """The gradient of the samples that lie inside their image, and the rows and columns of all."""
    fits = (
        len(shape) == gradient.ndim == 4 and shape[3] == gradient.shape[3] and min(shape[1:3]) > 0
    )
    require(fits, f"grads of shape {gradient.shape} do not suit images of shape {shape}")
    count = len(gradient)
    fits = (boxes.shape, which.shape) == (
        (count, 4),
        (count,),
    ) or count == boxes.size == which.size == 0
    require(
        fits,
        f"expected boxes ({count}, 4) and box_ind ({count},), got {boxes.shape} and {which.shape}",
    )
    require(np.isfinite(boxes).all(), "boxes must be finite")
    operands.check_indices(which, shape[0], "box_ind")
    top, left, bottom, right = boxes.reshape(count, 4).T
    rows = crop_positions(top, bottom, shape[1], gradient.shape[1])[:, :, None]
    columns = crop_positions(left, right, shape[2], gradient.shape[2])[:, None, :]
    inside = (rows >= 0) & (rows <= shape[1] - 1) & (columns >= 0) & (columns <= shape[2] - 1)
    return np.where(inside[..., None], gradient, 0), rows, columns


@op(
    f"CropAndResizeGradImage(grads: float32, {_BOXES}, image_size: int32; "
    "method: string = 'bilinear') -> output: T",
    shape=lambda grads, boxes, which, size: operands.described_shape(size),
    native=lambda *, method, T: None if np.float64 == T else ForImages(method == "nearest"),
    types=dtypes.FLOATS,
    widen=True,
)
def for_images(gradient: Array, boxes: Array, which: Array, size: Array, *, method: str) -> Array:
    shape = operands.sizes(size, "image_size")
    gradient, rows, columns = _samples(gradient, boxes, which, shape)
    if method == "nearest":
        rows, columns = round_half_away(rows), round_half_away(columns)
    top, bottom, down = neighbours(rows, shape[1])
    left, right, across = neighbours(columns, shape[2])
    images = np.zeros(shape, np.float32)
    for row, height in (top, 1 - down), (bottom, down):
        for column, width in (left, 1 - across), (right, across):
            shares = gradient * (height * width)[..., None]
            np.add.at(images, (which.reshape(-1, 1, 1), row, column), shares)
    return images


@op(
    f"CropAndResizeGradBoxes(grads: float32, image: T, {_BOXES}; method: string = 'bilinear') "
    "-> output: float32",
    shape=lambda *_: (None, 4),
    native=ForBoxes,
    native_types=dict.fromkeys(dtypes.REALS - {"float32"}, dtypes.FLOAT32),
    types=dtypes.REALS,
)
def for_boxes(gradient: Array, images: Array, boxes: Array, which: Array) -> Array:
    gradient, rows, columns = _samples(gradient, boxes, which, images.shape)
    *both_rows, down = neighbours(rows, images.shape[1])
    *both_columns, across = neighbours(columns, images.shape[2])
    top_left, top_right, bottom_left, bottom_right = (
        (images[which.reshape(-1, 1, 1), row, column] * gradient).sum(-1)
        for row in both_rows
        for column in both_columns
    )
    by_row = (1 - across) * (bottom_left - top_left) + across * (bottom_right - top_right)
    by_column = (1 - down) * (top_right - top_left) + down * (bottom_right - bottom_left)
    # Positions are linear in the two ends of a box.
    starts, ends = np.eye(2, dtype=np.float32)
    vertical = by_row.sum(2) @ crop_positions(starts, ends, images.shape[1], gradient.shape[1]).T
    level = by_column.sum(1) @ crop_positions(starts, ends, images.shape[2], gradient.shape[2]).T
    return np.stack([vertical, level], -1).reshape(-1, 4)
