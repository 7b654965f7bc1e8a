"""TensorFlow's checkpoints, or tensor bundles: an index file and shards of raw tensor data."""
