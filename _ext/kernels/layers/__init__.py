"""Native kernels for `ops.layers`."""
