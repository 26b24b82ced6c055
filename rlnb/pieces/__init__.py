"""The networks and the collector, for a training loop that has no agent."""
