"""The error for an environment that breaks the rules. Nothing here loads TensorFlow."""


class BrokenContract(TypeError, ValueError):
    """The environment gave something of the wrong kind, or outside its space."""
