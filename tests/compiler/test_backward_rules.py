"""Rules for backward passes give the gradient that the plain ops do in float64."""

import numpy as np
import pytest
from programs import normal, observed

import tensorlet as tl

ops = tl.raw_ops
KINDS = {
    "plain": (ops.Conv2D, (3, 3, 6, 20)),
    "pointwise": (ops.Conv2D, (1, 1, 6, 20)),
    "grouped": (ops.Conv2D, (2, 2, 3, 20)),
    "depthwise": (ops.DepthwiseConv2dNative, (3, 3, 6, 1)),
    "multiplied": (ops.DepthwiseConv2dNative, (3, 3, 6, 2)),
}


def compare(loss, arguments, positions=None):
    """Returns the steps. Weights are given once as arguments, and once as variables."""
    positions = positions or range(len(arguments))
    gradient = tl.grad(loss, positions)
    wanted = gradient(*map(np.float64, arguments))
    x, variables = arguments[0], list(map(tl.Variable, arguments[1:]))

    @tl.function
    def by_variables(x):
        return tl.gradients(loss(x, *variables), [[x, *variables][each] for each in positions])

    by_variables(x)
    found, steps = observed(by_variables, x)
    for results in found, gradient(*arguments):
        for each, expected in zip(results, wanted, strict=True):
            assert each.shape == expected.shape
            np.testing.assert_allclose(each, expected, atol=2e-5 * np.abs(expected).max())
    return steps


def block(kind, stride, activation=lambda y: ops.Relu6(features=y)):
    convolve, shape = KINDS[kind]
    channels = shape[3] * (shape[2] if convolve is ops.DepthwiseConv2dNative else 1)

    def loss(x, filters, bias, scale, shift):
        x = ops.Pad(input=x, paddings=[[0, 0], [1, 2], [0, 1], [0, 0]])
        y = convolve(input=x, filter=filters, strides=[1, stride, stride, 1], padding="VALID")
        return np.sum(np.sin(activation(ops.BiasAdd(value=y, bias=bias) * scale + shift)))

    vectors = [normal(channels, seed=seed) for seed in range(3)]
    vectors[1][0] = 0  # the scale is never divided out
    return loss, [normal(2, 13, 12, 6), normal(*shape), *vectors]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_scaled_convolution_is_differentiated_at_its_filters(kind, stride):
    steps = compare(*block(kind, stride))
    assert "FusedClampGradient" in steps
    assert not {"Pad", "Slice", "BiasAddGrad"} & set(steps)
    assert sum("BackpropFilter" in step for step in steps) == 1


def test_a_scale_alone_does_not_need_the_gradient_of_the_filters():
    assert "Conv2DBackpropFilter" not in compare(*block("plain", 1), positions=[3])


def test_filters_that_are_larger_than_the_images():
    loss, (x, *weights) = block("plain", 2, np.tanh)
    assert compare(loss, [x[:1, :3, :4], *weights])


def test_a_result_that_is_used_twice():
    def loss(x, filters, scale):
        y = ops.Conv2D(input=x, filter=filters, strides=[1] * 4, padding="SAME")
        return np.sum(np.sin(y * scale) + np.cos(y))

    assert compare(loss, [normal(2, 9, 9, 4), normal(3, 3, 4, 5), normal(5)])


@pytest.mark.parametrize("shape", [(1, 1), (300, 37), (3, 50, 2100)])
@pytest.mark.parametrize("name", ["Relu", "Relu6"])
def test_a_clamp_stops_even_an_infinite_gradient(name, shape):
    x, dy = np.round(4 * normal(*shape)), normal(*shape, seed=1)
    passes = (x > 0) & ((x < 6) | (name == "Relu"))
    x[x == -1], dy[~passes] = np.nan, np.inf

    @tl.function
    def gradient(x, bias, dy):
        return tl.gradients(getattr(ops, name)(features=x + bias), [x, bias], dy)

    given = dy.copy()
    (dx, of_bias), steps = observed(gradient, x, np.zeros(shape[-1], np.float32), given)
    assert "FusedClampGradient" in steps or shape == (1, 1)
    np.testing.assert_array_equal(given, dy)
    np.testing.assert_array_equal(dx, np.where(passes, dy, 0))
    np.testing.assert_allclose(of_bias, dx.reshape(-1, shape[-1]).sum(0), atol=1e-4)


def recur(h, turns, weights):
    def turn(index, h):
        return index + 1, np.tanh(h @ weights)

    return tl.while_loop(lambda index, _: index < turns, turn, (np.int32(0), h))[1]


def recur_twice(h, turns, weights):
    return recur(recur(h, turns, weights), turns, weights)


def recur_within(h, turns, weights):
    def turn(index, h):
        return index + 1, recur(h, index, weights)

    return tl.while_loop(lambda index, _: index < turns, turn, (np.int32(0), h))[1]


@pytest.mark.parametrize("network", [recur, recur_twice, recur_within])
@pytest.mark.parametrize("declared", [3, None])
def test_a_loop_multiplies_for_its_weights_gradient_when_it_has_ended(network, declared):
    def loss(h, turns, weights):
        return np.sum(np.sin(network(h, turns, weights)))

    h, weights = normal(3, 130), normal(130, 130) / 12
    specs = tl.TensorSpec([declared, 130]), tl.TensorSpec([], np.int32), tl.TensorSpec([130, 130])
    exact = tl.grad(loss, 2)
    gradient = tl.function(lambda *arguments: exact(*arguments), specs)
    _, steps = observed(gradient, h, np.int32(4), weights)
    assert "TensorListConcatV2" in steps or network is recur_within  # whose rows' shape is lost
    for turns in np.int32([0, 1, 4]):
        wanted = exact(np.float64(h), turns, np.float64(weights))
        np.testing.assert_allclose(gradient(h, turns, weights), wanted, atol=2e-5)


def test_a_loop_is_differentiated_within_a_loop():
    @tl.function
    def descend(h, weights):
        def turn(index, weights):
            loss = np.sum(np.sin(recur(h, index, weights)))
            return index + 1, weights - 0.01 * tl.gradients(loss, [weights])[0]

        return tl.while_loop(lambda index, _: index < 4, turn, (np.int32(0), weights))[1]

    h, weights = normal(3, 20), normal(20, 20) / 4
    found, steps = observed(descend, h, weights)
    assert "TensorListConcatV2" in " ".join(steps)
    np.testing.assert_allclose(found, descend(np.float64(h), np.float64(weights)), atol=1e-5)
