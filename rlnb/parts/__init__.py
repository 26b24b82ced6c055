"""What an algorithm is built from. `rlnb.core` offers these by name."""
