"""Running tensor code: loading TensorFlow, variables, control flow, interrupts and workers."""
