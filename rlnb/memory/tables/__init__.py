"""The columns of a user's table: how they are read, and how they are held as numbers."""
