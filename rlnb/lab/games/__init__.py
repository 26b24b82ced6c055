"""A person plays a game for two in a notebook."""
