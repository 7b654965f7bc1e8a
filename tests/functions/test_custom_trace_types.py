import dataclasses

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.trace_type import TraceType, make_function_signature

X = np.array([1, 2], np.float32)


@dataclasses.dataclass(frozen=True)
class WaveType(TraceType):
    samples: tl.TensorSpec
    gain: int

    def flatten(self):
        return [self.samples]

    def to_tensors(self, wave):
        return [wave.samples]

    def placeholder_value(self, context):
        return Wave(self.samples.placeholder_value(context), self.gain)


class Wave:
    def __init__(self, samples, gain=2):
        self.samples, self.gain = samples, gain

    def __tf_tracing_type__(self, context):
        return WaveType(tl.TensorSpec.from_tensor(self.samples), self.gain)


def mix(before, wave, after):
    return before - wave.samples * wave.gain + 10 * after


def test_each_call_passes_its_own_tensors():
    traced = tl.function(mix)
    for arguments in [(X, Wave(X + step), X * step) for step in range(3)]:
        np.testing.assert_array_equal(traced(*arguments), mix(*arguments))
    assert traced.tracing_count == 1
    np.testing.assert_array_equal(traced(X, Wave(X, 3), X), mix(X, Wave(X, 3), X))
    assert traced.tracing_count == 2


def test_concrete_and_nested_calls_pass_them_too():
    traced = tl.function(mix)
    concrete = traced.get_concrete_function(X, Wave(X), X)
    np.testing.assert_array_equal(concrete(X, Wave(-X), X), mix(X, Wave(-X), X))
    outer = tl.function(lambda x: traced(x, Wave(x + 1), x))
    np.testing.assert_array_equal(outer(X), mix(X, Wave(X + 1), X))


@pytest.mark.parametrize("held", [X, tl.Variable(X)])
def test_tensors_that_a_call_could_not_pass_are_refused(held):
    class Holder:
        def __tf_tracing_type__(self, context):
            return make_function_signature([held], context)

    with pytest.raises(TypeError, match="could not pass their values"):
        tl.function(lambda holder: held * 2)(Holder())


def test_types_of_one_object_stop_matching_when_it_dies():
    class Thing:
        pass

    thing = Thing()
    first, second = make_function_signature(thing), make_function_signature(thing)
    assert first == second
    del thing
    assert first != second
    assert not first.is_subtype_of(second)
    assert first.most_specific_common_supertype([second]) is None
