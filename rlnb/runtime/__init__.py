"""Running tensor code: loading TensorFlow, compiling, sharing programs, interrupts."""
