"""The loops that move data between an algorithm and its environments."""
