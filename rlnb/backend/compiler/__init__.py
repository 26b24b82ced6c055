"""Tracing, sharing and caching programs: the only code that knows TensorFlow's insides."""
