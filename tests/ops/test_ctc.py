import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds


def draw(seed):
    rng = np.random.default_rng(seed)
    frames, batch, classes = rng.integers([1, 1, 2], [25, 4, 9])
    logits = 2 * random_array(rng, (frames, batch, classes), rng.choice(["float32", "float64"]))
    return {"inputs": logits, "sequence_length": rng.integers(0, frames + 1, batch, np.int32)}


@given(seeds, st.booleans(), st.integers(-2, 1))
def test_greedy_decoder(seed, merge, blank):
    check_op("CTCGreedyDecoder", merge_repeated=merge, blank_index=blank, **draw(seed))


@given(seeds, st.booleans(), st.sampled_from([1, 3, 10, 100]), st.integers(1, 3))
def test_beam_search_decoder(seed, merge, width, paths):
    attrs = {"beam_width": width, "top_paths": paths, "merge_repeated": merge}
    check_op("CTCBeamSearchDecoder", 1e-4, **draw(seed), **attrs)
