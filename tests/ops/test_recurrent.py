import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds

sizes = st.integers(1, 9)


def arrays(seed, **shapes):
    rng = np.random.default_rng(seed)
    return {name: random_array(rng, shape) for name, shape in shapes.items()}


@given(seeds, sizes, sizes, sizes, st.booleans(), st.sampled_from([-1.0, 0.5, 3.0]))
def test_lstm(seed, batch, width, units, peephole, clip):
    inputs = arrays(
        seed,
        x=(3, batch, width),
        cs_prev=(batch, units),
        h_prev=(batch, units),
        w=(width + units, 4 * units),
        b=4 * units,
        **dict.fromkeys(["wci", "wcf", "wco"], units),
    )
    attrs = {"use_peephole": peephole, "cell_clip": clip, "forget_bias": 0.5}
    check_op("BlockLSTM", seq_len_max=np.int64(3), **inputs, **attrs)
    check_op("LSTMBlockCell", **inputs | {"x": inputs["x"][0]}, **attrs)


@given(seeds, sizes, sizes, sizes)
def test_gru(seed, batch, width, units):
    inputs = arrays(
        seed,
        x=(batch, width),
        h_prev=(batch, units),
        w_ru=(width + units, 2 * units),
        w_c=(width + units, units),
        b_ru=2 * units,
        b_c=units,
    )
    check_op("GRUBlockCell", **inputs)
