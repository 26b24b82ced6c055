"""The sources of the lessons' diagrams: a file for each lesson, and a function for each diagram."""
