"""Turns what a user gives as `env` into batches of environments: making, copying and checking."""
