import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, seeds

counts = st.sampled_from([0, 1, 5, 40, 200])


@given(seeds, counts, st.integers(0, 30), st.booleans(), st.booleans())
def test_non_max_suppression(seed, count, limit, pad, coarse):
    """Coarse values bring empty boxes, equal scores and overlaps that equal the threshold."""
    rng = np.random.default_rng(seed)
    boxes, scores = rng.random((count, 4), np.float32), rng.random(count, np.float32)
    if coarse:
        boxes, scores = (4 * boxes).round(), (4 * scores).round() / 4
    given = {"scores": scores, "max_output_size": np.int32(limit)}
    iou, floor = np.float32(rng.choice([0, 0.25, 0.5, 1], 2))
    overlaps = {"overlaps": rng.random((count, count), np.float32), "overlap_threshold": iou}
    check_op("NonMaxSuppressionWithOverlaps", score_threshold=floor, **overlaps, **given)
    given["boxes"] = boxes
    check_op("NonMaxSuppression", iou_threshold=float(iou), **given)
    given["iou_threshold"] = iou
    check_op("NonMaxSuppressionV2", **given)
    given["score_threshold"] = floor
    check_op("NonMaxSuppressionV3", **given)
    given["pad_to_max_output_size"] = pad
    check_op("NonMaxSuppressionV4", **given)
    for sigma in np.float32([0, 0.3]):
        check_op("NonMaxSuppressionV5", soft_nms_sigma=sigma, **given)


@pytest.mark.parametrize(
    ("boxes", "scores", "iou"), [((3, 4), 2, 0.5), ((3, 5), 3, 0.5), (4, 1, 0.5), ((3, 4), 3, 1.5)]
)
def test_bad_suppression(boxes, scores, iou):
    arrays = {"boxes": np.ones(boxes, np.float32), "scores": np.ones(scores, np.float32)}
    assert check_op("NonMaxSuppression", max_output_size=2, iou_threshold=iou, **arrays) is None


@given(seeds, counts, st.integers(1, 4), st.booleans(), st.booleans(), st.booleans())
def test_combined_suppression(seed, count, classes, shared, pad, clip):
    rng = np.random.default_rng(seed)
    check_op(
        "CombinedNonMaxSuppression",
        boxes=np.float32(rng.uniform(-0.2, 1.2, (2, count, 1 if shared else classes, 4))),
        scores=rng.random((2, count, classes), np.float32),
        max_output_size_per_class=rng.integers(1, 9, dtype=np.int32),
        max_total_size=rng.integers(1, 20, dtype=np.int32),
        iou_threshold=np.float32(rng.random()),
        score_threshold=np.float32(rng.random()),
        pad_per_class=pad,
        clip_boxes=clip,
    )
