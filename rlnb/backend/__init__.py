"""Loading TensorFlow, compiling and caching programs, variables, interrupts and workers."""
