"""Pure functions on batched, time-major tensors."""
