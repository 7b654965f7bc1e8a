import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, random_array
from traces import check_traced

import tensorlet as tl

rng = np.random.default_rng(0)
IMAGE, FILTERS = random_array(rng, (2, 7, 6, 3)), random_array(rng, (3, 2, 3, 3))
ACTIVATIONS = [
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "sigmoid", "tanh", "softplus",
    "softsign",
]  # fmt: skip
PADDING = [[0, 0], [1, 0], [1, 1], [0, 0]]

PROGRAMS = {
    "activations": lambda nn, x, w: [getattr(nn, name)(x) for name in ACTIVATIONS],
    "options": lambda nn, x, w: [nn.gelu(x, True), nn.silu(x, 2.0), nn.leaky_relu(x, 0.1)],
    "softmax": lambda nn, x, w: [nn.softmax(x), nn.softmax(x, 1), nn.log_softmax(x, -2)],
    "losses": lambda nn, x, w: [
        nn.softmax_cross_entropy_with_logits(nn.softmax(-x), x),
        nn.sigmoid_cross_entropy_with_logits(nn.sigmoid(-x), x),
        nn.sparse_softmax_cross_entropy_with_logits(np.ones((2, 7, 6), np.int32), x),
    ],
    "normalization": lambda nn, x, w: [
        nn.bias_add(x, w[0, 0, 0]), nn.l2_normalize(x, 1),
        nn.batch_normalization(x, *nn.moments(x, [0, 1, 2]), w[0, 0, 0], w[0, 0, 1], 1e-3),
    ],
    "selection": lambda nn, x, w: [nn.embedding_lookup(w, np.array([[2], [0]])), nn.top_k(x, 2)],
    "convolution": lambda nn, x, w: [
        nn.conv2d(x, w, 2, "SAME"), nn.conv2d(x, w, [1, 2], PADDING),
        nn.conv2d(x, w, 1, "VALID", dilations=2), nn.conv1d(x[0], w[0], 2, "SAME"),
        nn.conv3d(x[None], w[None], [1, 1, 2, 1, 1], "SAME"),
    ],
    "depthwise": lambda nn, x, w: [
        nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "VALID"),
        nn.depthwise_conv2d(x, w, [1, 1, 1, 1], "SAME", dilations=[2, 3]),
        nn.separable_conv2d(x, w[..., :1], w[:1, :1], [1, 1, 1, 1], "SAME"),
    ],
    "transposed": lambda nn, x, w: [
        nn.conv2d_transpose(x, w, [2, 14, 12, 3], 2),
        nn.conv1d_transpose(x[0], w[0], [7, 7, 3], 1, "VALID"),
    ],
    "pooling": lambda nn, x, w: [
        nn.max_pool(x, 2, 2, "SAME"), nn.max_pool2d(x, 3, 1, PADDING),
        nn.avg_pool2d(x, [3, 2], 1, "SAME"), nn.avg_pool1d(x[0], 2, 2, "VALID"),
        nn.max_pool3d(x[None], 2, 1, "VALID"),
    ],
}  # fmt: skip


@pytest.mark.parametrize("name", PROGRAMS)
def test_matches_tensorflow_eagerly_and_traced(name):
    program = PROGRAMS[name]
    assert_same(program(tl.nn, IMAGE, FILTERS), program(tf.nn, IMAGE, FILTERS))
    concrete = check_traced(lambda x, w: program(tl.nn, x, w), IMAGE, FILTERS)
    assert all(None not in spec.shape for spec in concrete.structured_outputs)


def test_channels_first_and_an_unknown_batch():
    def program(x, w):
        planes = tl.nn.conv2d(x.transpose(0, 3, 1, 2), w, [1, 1, 2, 1], "SAME", "NCHW")
        size = [np.shape(x)[0], 7, 6, 3]
        return planes.transpose(0, 2, 3, 1), tl.nn.conv2d_transpose(x, w, size, 1)

    check_traced(program, IMAGE, FILTERS, unknown=True)
    assert_same(program(IMAGE, FILTERS)[0], tf.nn.conv2d(IMAGE, FILTERS, [2, 1], "SAME"))


def test_raw_ops_name_their_outputs():
    def program(x):
        unique = tl.raw_ops.Unique(x=x, out_idx=np.int64)
        return unique.y, unique.idx, tl.raw_ops.AddV2(x=np.shape(x)[0], y=x)

    check_traced(program, np.array([3, 1, 3], np.int32), unknown=True)
    with pytest.raises(AttributeError, match="NoSuchOp"):
        tl.raw_ops.NoSuchOp(x=1)
    with pytest.raises(TypeError, match=r"AddV2: input . should be"):
        tl.function(lambda x: tl.raw_ops.AddV2(x=x, y=x > 0))(IMAGE)
