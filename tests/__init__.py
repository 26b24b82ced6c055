"""A package, so that workers import these tests, and not the `tests` that IPython 7 has."""
