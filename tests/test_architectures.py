"""Whole models of kinds that no recorded case has, exported by TensorFlow and compared with it."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from oracle import assert_same
from programs import normal

import tensorlet as tl


def check_export(folder, function, state, *calls):
    """Saves a function for the first call's ranks, then makes the calls on both runtimes."""
    root = tf.Module()
    specs = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in calls[0]]
    root.state, root.run = state, tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(root, folder, signatures={})
    loaded = tl.load(folder)
    for arguments in calls:
        assert_same(loaded.run(*arguments), root.run(*arguments))


def test_squeeze_and_excite_blocks_with_a_decoder(tmp_path):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    x = images = keras.Input((21, 18, 3))
    x = layers.Conv2D(10, 3, 2, activation="hard_silu")(layers.ZeroPadding2D(((0, 1), (1, 1)))(x))
    for dilation in (1, 2):
        y = layers.DepthwiseConv2D(3, padding="same", dilation_rate=dilation, depth_multiplier=2)(x)
        y = layers.Activation("silu")(layers.BatchNormalization()(y))
        y *= layers.Dense(20, "sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
        x += layers.GroupNormalization(2)(layers.Conv2D(10, 1)(y))
    model = keras.Model(images, layers.Conv2DTranspose(3, 3, 2, activation="softmax")(x))
    for index, weight in enumerate(model.weights):
        weight.assign_add(0.1 * normal(*weight.shape, seed=index))
    state = [weight.value for weight in model.weights]
    check_export(
        tmp_path, lambda x: model(x), state, [normal(1, 21, 18, 3)], [normal(3, 21, 18, 3)]
    )


def test_a_greedy_attention_decoder(tmp_path):
    embedding, mixing = tf.Variable(normal(11, 8)), tf.Variable(normal(16, 8) / 3)

    def decode(memory):
        def step(index, state, tokens):
            attention = tf.nn.softmax(tf.einsum("bd,btd->bt", state, memory))
            context = tf.einsum("bt,btd->bd", attention, memory)
            state = tf.tanh(tf.concat([state, context], 1) @ mixing)
            token = tf.argmax(tf.matmul(state, embedding, transpose_b=True), 1)
            return index + 1, state + tf.gather(embedding, token), tokens.write(index, token)

        def goes_on(index, state, _):
            return (index < 9) & tf.reduce_any(state[:, 0] < 1.5)

        start = 0, -tf.abs(memory[:, 0]), tf.TensorArray(tf.int64, 0, dynamic_size=True)
        _, state, tokens = tf.while_loop(goes_on, step, start)
        return state, tokens.stack()

    check_export(tmp_path, decode, [embedding, mixing], [normal(1, 5, 8)], [normal(4, 5, 8)])


def test_training_a_masked_bidirectional_network(tmp_path):
    tf_keras.utils.set_random_seed(0)
    layers = tf_keras.layers
    recurrent = layers.Bidirectional(layers.SimpleRNN(5))
    model = tf_keras.Sequential(
        [layers.Embedding(7, 4, mask_zero=True), recurrent, layers.Dense(1)]
    )
    model.build([None, 6])
    optimizer = tf_keras.optimizers.RMSprop(0.01, momentum=0.5, global_clipnorm=1.0)
    optimizer.build(model.trainable_variables)

    def train(words, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf_keras.losses.huber(targets, model(words)))
        optimizer.minimize(loss, model.trainable_variables, tape)
        return loss, model(words)

    batch = np.random.default_rng(0).integers(0, 7, (5, 6), np.int32), normal(5, 1)
    check_export(tmp_path, train, [*model.variables, optimizer], *[batch] * 3)


def test_the_sentiment_example(tmp_path, pytestconfig):
    hub = pytest.importorskip("huggingface_hub")
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    try:
        for name in ("vocab.txt", "model.safetensors"):
            hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"the pretrained model cannot be fetched: {error}")
    script = pytestconfig.rootpath / "examples" / "sentiment.py"
    sentences = ["A gripping, funny film.", "Two dull hours that I will never get back."]
    printed = subprocess.check_output([sys.executable, script, tmp_path, *sentences], text=True)
    assert [line.split()[0] for line in printed.splitlines()] == ["Largest", "positive", "negative"]
