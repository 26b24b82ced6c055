"""Tables of logged decisions, as pandas holds them, and how they become steps."""
