"""The models of the comparison, written with TensorFlow. Their weights are random."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras import layers

random = np.random.default_rng(0)
VOCABULARY = [f"t{number}en" for number in range(20_000)]


@dataclass
class Model:
    function: Callable[..., tf.Tensor]
    inputs: dict[str, Callable[[], np.ndarray]]  # each draws a new value for its argument
    tables: Sequence[Any] = ()
    tolerance: float = 1e-4  # as a fraction of the largest answer
    has_free_batch: bool = True


def normal(*shape: int) -> Callable[[], np.ndarray]:
    return lambda: random.standard_normal(shape, np.float32)


def strings(count: int, draw: Callable[[], bytes]) -> Callable[[], np.ndarray]:
    return lambda: np.array([draw() for _ in range(count)], object)


def word() -> bytes:
    return VOCABULARY[random.integers(len(VOCABULARY))].encode()


def sentence() -> bytes:
    return b", ".join(word().title() for _ in range(40)) + b"."


def network(stack: list[Any], *shape: int, library: Any = keras) -> Model:
    return Model(library.Sequential(stack), {"x": normal(*shape)})


# Small models and dense networks


def affine() -> Model:
    slope = tf.Variable(0.5)
    return Model(lambda x: x * slope + 2.0, {"x": normal(1, 4)})


def pendulum() -> Model:
    def advance(step, angle, speed):
        speed -= 0.01 * tf.sin(angle)
        return step + 1, angle + 0.01 * speed, speed

    def swing(x):
        _, angle, _ = tf.while_loop(lambda step, *_: step < 500, advance, (0, x, tf.zeros_like(x)))
        return angle

    return Model(swing, {"x": normal(1, 8)})


def perceptron(batch: int, width: int) -> Model:
    stack = [layers.Dense(width, activation="relu") for _ in range(3)]
    return network([*stack, layers.Dense(10, activation="softmax")], batch, 64)


def keras2_lstm() -> Model:
    stack = [tf_keras.layers.LSTM(64), tf_keras.layers.Dense(8)]
    return network(stack, 1, 50, 32, library=tf_keras)


def gru() -> Model:
    return network([layers.GRU(64), layers.Dense(8)], 1, 50, 32)


def bidirectional_rnn() -> Model:
    both_ways = layers.Bidirectional(layers.SimpleRNN(48, return_sequences=True))
    return network([both_ways, layers.Dense(9, activation="softmax")], 1, 30, 20)


def digit_classifier() -> Model:
    stack = []
    for channels in (16, 32):
        stack += [layers.Conv2D(channels, 3, activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Flatten(), layers.Dense(10, activation="softmax")]
    return network(stack, 1, 28, 28, 1)


def dilated_convolutions() -> Model:
    stack = [
        layers.Conv1D(channels, 3, dilation_rate=2**level, padding="causal", activation="relu")
        for level, channels in enumerate((13, 19, 23, 27))
    ]
    return network([*stack, layers.GlobalMaxPooling1D(), layers.Dense(5)], 1, 100, 7)


def calibrated(model: keras.Model, tolerance: float = 1e-4) -> Model:
    """Fits the batch norms to one batch: without that, random weights fade or overflow."""
    image_shape = model.input_shape[1:]
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(normal(4, *image_shape)(), training=True)
    return Model(model, {"x": normal(1, *image_shape)}, tolerance=tolerance)


def image_classifier(name: str, tolerance: float = 1e-4) -> Model:
    architecture = getattr(keras.applications, name)
    return calibrated(architecture(weights=None, classifier_activation=None), tolerance)


def unet() -> Model:
    def block(x, channels):
        for _ in range(2):
            x = layers.Conv2D(channels, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input((128, 128, 3))
    skipped = []
    for channels in (24, 48, 96):
        skipped.append(block(x, channels))
        x = layers.MaxPooling2D()(skipped[-1])
    x = block(x, 192)
    for skip in reversed(skipped):
        channels = skip.shape[-1]
        x = layers.Conv2DTranspose(channels, 3, strides=2, padding="same")(x)
        x = block(layers.Concatenate()([x, skip]), channels)
    return calibrated(keras.Model(image, layers.Conv2D(3, 1)(x)))


def transformer(width: int = 384, heads: int = 12) -> Model:
    def gelu(x):  # the spelling that ONNX Runtime fuses
        return 0.5 * x * (1.0 + tf.math.erf(x / 2**0.5))

    tokens = keras.Input((None,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(8000, width)(tokens))
    for _ in range(6):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x)
        x = layers.LayerNormalization()(x + attended)
        widened = layers.Dense(4 * width, activation=gelu)(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(widened))
    encoder = keras.Model(tokens, layers.GlobalAveragePooling1D()(x))
    return Model(encoder, {"x": lambda: random.integers(8000, size=(1, 128), dtype=np.int32)})


# Strings


def click_head() -> keras.Model:
    stack = [layers.Dense(width, activation="relu") for width in (128, 64)]
    return keras.Sequential([*stack, layers.Dense(1, activation="sigmoid")])


def tabular(batch: int) -> Model:
    lookups = [layers.StringLookup(vocabulary=VOCABULARY[:5000]) for _ in range(4)]
    indexers = lookups + [layers.Hashing(5001) for _ in range(4)]
    columns = {
        f"column{number}": (indexer, layers.Embedding(5001, 16))
        for number, indexer in enumerate(indexers)
    }
    head = click_head()

    def predict(numbers, **words):
        vectors = [embed(index(words[name])) for name, (index, embed) in columns.items()]
        return head(tf.concat([numbers, *vectors], axis=1))

    inputs = {"numbers": normal(batch, 13), **dict.fromkeys(columns, strings(batch, word))}
    return Model(predict, inputs, [lookup.lookup_table for lookup in lookups])


def text_classifier(batch: int) -> Model:
    tokenize = layers.TextVectorization(vocabulary=VOCABULARY, output_sequence_length=64)
    embed = layers.Embedding(tokenize.vocabulary_size(), 32)
    average, classify = layers.GlobalAveragePooling1D(), layers.Dense(4, activation="softmax")
    return Model(
        lambda x: classify(average(embed(tokenize(x)))),
        {"x": strings(batch, sentence)},
        [tokenize._lookup_layer.lookup_table],
    )


def example_scorer() -> Model:
    schema = {
        "measures": tf.io.FixedLenFeature([12], tf.float32),
        "visits": tf.io.FixedLenFeature([1], tf.int64, default_value=[0]),
        "city": tf.io.FixedLenFeature([], tf.string),
        "tags": tf.io.VarLenFeature(tf.string),
    }
    cities = layers.StringLookup(vocabulary=VOCABULARY)
    embed_city = layers.Embedding(cities.vocabulary_size(), 16)
    tag_vectors = tf.Variable(normal(4096, 16)())
    head = click_head()

    def record() -> bytes:
        example = tf.train.Example()
        fields = example.features.feature
        fields["measures"].float_list.value.extend(normal(12)())
        fields["visits"].int64_list.value.append(random.integers(100))
        fields["city"].bytes_list.value.append(word())
        fields["tags"].bytes_list.value.extend(word() for _ in range(random.integers(2, 8)))
        return example.SerializeToString(deterministic=True)

    def predict(x):
        fields = tf.io.parse_example(x, schema)
        tags = tf.sparse.map_values(tf.strings.to_hash_bucket_fast, fields["tags"], 4096)
        features = [
            fields["measures"],
            tf.math.log1p(tf.cast(fields["visits"], tf.float32)),
            embed_city(cities(fields["city"])),
            tf.nn.safe_embedding_lookup_sparse(tag_vectors, tags),
        ]
        return head(tf.concat(features, axis=1))

    return Model(predict, {"x": strings(1, record)}, [cities.lookup_table])


def bag_of_ngrams() -> Model:
    buckets = 50_000
    vectors = tf.Variable(normal(buckets, 24)())
    classify = layers.Dense(6, activation="softmax")

    def predict(x):
        words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(x), "[^a-z0-9 ]", ""))
        rows = tf.strings.to_hash_bucket_fast(tf.strings.ngrams(words, [1, 2, 3]), buckets)
        return classify(tf.reduce_mean(tf.gather(vectors, rows), axis=1))

    return Model(predict, {"x": strings(256, sentence)})


# Elementwise formulas, each with a million results


def black_scholes() -> Model:
    def normal_cdf(z):
        return 0.5 + 0.5 * tf.math.erf(z * 0.5**0.5)

    def call_price(x, rate=0.05, volatility=0.3):
        price = tf.exp(0.2 * x)
        years = 0.5 + tf.sigmoid(x)
        deviation = volatility * tf.sqrt(years)
        d1 = (tf.math.log(price) + (rate + volatility**2 / 2) * years) / deviation
        return price * normal_cdf(d1) - tf.exp(-rate * years) * normal_cdf(d1 - deviation)

    return Model(call_price, {"x": normal(250_000, 4)})


def haversine() -> Model:
    """The distance from each point to each landmark, by broadcasting."""
    landmark_latitude, landmark_longitude = 0.3 * normal(2, 500)()

    def kilometres(x):
        latitude, longitude = tf.split(0.3 * x, 2, axis=1)
        north = tf.square(tf.sin((latitude - landmark_latitude) / 2))
        east = tf.square(tf.sin((longitude - landmark_longitude) / 2))
        chord = north + tf.cos(latitude) * np.cos(landmark_latitude) * east
        return 2 * 6371 * tf.atan2(tf.sqrt(chord), tf.sqrt(1 - chord))

    return Model(kilometres, {"x": normal(2000, 2)})


def focal_loss() -> Model:
    def loss(logits, margins):
        positive = margins > 0
        signed = tf.where(positive, logits, -logits)
        weight = tf.where(positive, 0.25, 0.75) * (1 - tf.sigmoid(signed)) ** 1.5
        return tf.minimum(weight * tf.nn.softplus(-signed), 10.0)

    return Model(loss, {"logits": normal(12_500, 80), "margins": normal(12_500, 80)})


def distances() -> Model:
    centres = random.standard_normal((512, 64), np.float32)
    return Model(
        lambda x: tf.sqrt(tf.reduce_sum((x[:, None] - centres) ** 2, -1)), {"x": normal(512, 64)}
    )


MODELS: dict[str, Callable[[], Model]] = {
    "small-affine": affine,
    "small-mlp": partial(perceptron, batch=1, width=128),
    "small-loop": pendulum,
    "small-lstm": keras2_lstm,
    "small-gru": gru,
    "small-cnn": digit_classifier,
    "small-birnn": bidirectional_rnn,
    "small-dilated": dilated_convolutions,
    "small-tabular": partial(tabular, batch=1),
    "small-text": partial(text_classifier, batch=1),
    "small-example": example_scorer,
    "batch-tabular": partial(tabular, batch=512),
    "batch-text": partial(text_classifier, batch=256),
    "batch-ngrams": bag_of_ngrams,
    "batch-formula": black_scholes,
    "batch-haversine": haversine,
    "batch-focal": focal_loss,
    "batch-distances": distances,
    "dense-mlp": partial(perceptron, batch=512, width=512),
    "dense-mobilenetv2": partial(image_classifier, "MobileNetV2"),
    "dense-resnet50": partial(image_classifier, "ResNet50", tolerance=1e-3),
    "dense-transformer": transformer,
    "dense-efficientnetb0": partial(image_classifier, "EfficientNetB0", tolerance=1e-3),
    "dense-unet": unet,
}
