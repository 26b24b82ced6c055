"""The dashboard, and playing a task by hand."""
