"""Many agents that differ in seed or settings, trained and steered as one."""
