"""A small model with the parts that a server's threads and processes share."""

import numpy as np

import tensorlet as tl

WIDTH = 96


class Served(tl.Module):
    def __init__(self):
        self.weights = tl.Variable(np.eye(WIDTH, dtype=np.float32))
        self.count = tl.Variable(0)

    @tl.function(input_signature=[tl.TensorSpec([None, WIDTH])])
    def __call__(self, x):
        """Twice its argument, at first. A large batch goes to the thread pool."""
        return tl.nn.relu(x @ self.weights) + x @ self.weights

    @tl.function(input_signature=[])
    def tick(self):
        self.count.assign_add(1)

    @tl.function(input_signature=[tl.TensorSpec([None]), tl.TensorSpec([None], np.int32)])
    def pick(self, x, indices):
        """Fails midway if an index is out of range."""
        return tl.nn.embedding_lookup(np.exp(x), indices) + x.sum()

    @tl.function(input_signature=[tl.TensorSpec([None], str)])
    def parse(self, texts):
        return tl.raw_ops.StringToNumber(string_tensor=tl.raw_ops.StringStrip(input=texts))

    @tl.function(input_signature=[tl.TensorSpec([])])
    def halve(self, x):
        """Never ends for infinity."""
        return tl.while_loop(lambda x: x > 1, lambda x: [x / 2], [x])[0]

    @tl.function(input_signature=[tl.TensorSpec([], np.int32)])
    def fill(self, size):
        return tl.raw_ops.Fill(dims=size[None], value=np.float32(1))


def batch(rows, value=1):
    return np.full((rows, WIDTH), value, np.float32)


def save(folder):
    model = Served()
    tl.save(model, folder, model.__call__)
    return folder
