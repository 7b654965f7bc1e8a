"""Compiles functions written in TensorFlow, and checks them against TensorFlow's eager answers."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same

import tensorlet as tl
from tensorlet._ext import executor
from tensorlet._ext.cell import Cell
from tensorlet.core import errors
from tensorlet.engine.confinement import FileAccess
from tensorlet.engine.execution import compile_function
from tensorlet.engine.scope import ModelScope, Settings
from tensorlet.graph.function_importer import ImportingLibrary
from tensorlet.protos import FunctionDef


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def library_of(definitions):
    """With three threads on any machine, so that work is shared out unevenly."""
    return ImportingLibrary(ModelScope(FileAccess(), Settings(threads=3)), definitions)


def observed(call, *arguments):
    """A call's results, and the ops of its steps. A star marks those that ran in Python."""
    steps = []
    executor.observe(lambda site, *_: steps.append(site.node.op.name + "*" * bool(site.kernel)))
    try:
        return call(*arguments), steps
    finally:
        executor.observe(None)


def steps_of(program, *arrays, tolerance=0):
    """Checks a program against NumPy."""
    got, steps = observed(tl.function(program), *arrays)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, program(*arrays), tolerance, tolerance, strict=True)
    return steps


def awkward(seed, shape, dtype):
    """With ties, keys that differ only in their last bits, and the ends of the dtype's range."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        x = rng.normal(size=shape).round(rng.choice([0, 9])).astype(dtype)
        near = 1 + rng.integers(0, 99, shape) * np.finfo(dtype).eps
        odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
    else:
        x, limits = rng.integers(0, rng.choice([3, 100]), shape).astype(dtype), np.iinfo(dtype)
        near = x + limits.max // 2
        odd = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    draws = rng.random(shape)
    x = np.where(draws < rng.choice([0, 0.5]), near, x)
    return np.where(draws < rng.choice([0, 0.002, 0.1]), odd, x).astype(dtype)


class Program:
    """Takes arguments of the examples' dtypes and ranks, and has its own copy of each variable.

    `sizes` are declared for the last axes of every argument, and `is_static` declares them all.
    """

    def __init__(self, body, *examples, sizes=(), is_static=False):
        self.body = body
        specs = [tf.TensorSpec([None] * each.ndim, each.dtype) for each in examples]
        traced = tf.function(lambda *inputs: tf.nest.flatten(body(*inputs)), autograph=False)
        concrete = traced.get_concrete_function(*specs)
        protos = [concrete.function_def, *concrete.graph.as_graph_def().library.function]
        definitions = [FunctionDef.FromString(proto.SerializeToString()) for proto in protos]
        self.cells = {}
        for variable in concrete.variables:
            self.cells[id(variable.handle)] = Cell(np.dtype(variable.dtype.as_numpy_dtype))
            self.cells[id(variable.handle)].store(np.array(variable.numpy()))
        captures = [self.cells.get(id(each)) or np.array(each) for each in concrete.captured_inputs]
        function = library_of(definitions).function(definitions[0].signature.name)
        declared = [
            each.shape if is_static else (*[None] * (each.ndim - len(sizes)), *sizes)
            for each in examples
        ]
        self.plan = compile_function(function, captures, declared)

    def assign(self, variable, value):
        variable.assign(value)
        self.cells[id(variable.handle)].store(np.array(value))

    def value_of(self, variable):
        return self.cells[id(variable.handle)].read()

    def check(self, *arguments, tolerance=None):
        """Both give the same results or both refuse. Returns the steps that ran."""
        return self._compare(partial(observed, self.plan), arguments, tolerance)

    def check_unobserved(self, *arguments, tolerance=None):
        """As `check`, but without the observer, which keeps loops from being replayed."""
        self._compare(lambda *inputs: (self.plan(*inputs), None), arguments, tolerance)

    def _compare(self, call, arguments, tolerance):
        arguments = [np.asarray(argument) for argument in arguments]
        try:
            want = self.body(*map(tf.constant, arguments))
        except tf.errors.InvalidArgumentError:
            with pytest.raises(errors.InvalidArgumentError):
                self.plan(*arguments)
            return None
        got, steps = call(*arguments)
        assert_same(got, want, tolerance)
        return steps


def check(body, *arguments, tolerance=None):
    return Program(body, *arguments).check(*arguments, tolerance=tolerance)


def steady_steps(body, *arguments, **declarations):
    """Checks a function, and lists the steps of a call that has no weights left to prepare."""
    program = Program(body, *arguments, **declarations)
    program.check(*arguments)
    return program.check(*arguments)
