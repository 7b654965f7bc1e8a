"""The native half: argument encoder, node index, executor, thread pool and kernels."""
