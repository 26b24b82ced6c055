"""The base class that wires everything together, and a file per algorithm."""
