"""The lessons: copying them out, and marking their exercises."""
