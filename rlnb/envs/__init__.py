"""The tasks that come with rlnb, a file for each, and the interface of a task."""
