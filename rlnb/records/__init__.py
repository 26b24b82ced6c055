"""What is kept of a run: its history and its checkpoints."""
