"""First-person tasks: one renderer, the kitchen and the maze."""
