"""A run on its way from the caller to TensorFlow: the private graph, stages, the monitor and the fast path."""
