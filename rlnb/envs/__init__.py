"""Tasks: the tensor-environment interface, the Gymnasium adapter, a file per task."""
