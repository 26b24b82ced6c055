"""A file for each algorithm, with its pseudocode on top. Start reading here."""
