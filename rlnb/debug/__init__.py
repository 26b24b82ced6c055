"""Finding mistakes: `check` and `diagnose`."""
