"""TensorFlow's function runtime without TensorFlow."""
