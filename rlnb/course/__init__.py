"""The lessons and their exercises: copying them out, writing more, and marking them."""
