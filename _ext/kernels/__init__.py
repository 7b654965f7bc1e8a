"""Native kernels that need no particular instruction set."""
